import pytest
from kernels import faulty, sound
from support import examine

WARNINGS = {"special-values", "unsupported", "loose-standard"}


@pytest.mark.parametrize("sample", faulty.FAULTY, ids=str)
def test_a_fault_is_named(sample):
    faulty.kept.clear()
    seen = examine(sample.case, sample.kernel, sample.reference)
    if sample.code in WARNINGS:
        assert seen.codes("warning") == {sample.code}
        assert not seen.codes("error")
    else:
        assert sample.code in seen.codes("error")
        # Ignoring strides both writes outside a view and leaves the view wrong.
        assert seen.codes("error") - {sample.code} <= {"layout-dependent", "out-of-bounds-write"}


@pytest.mark.parametrize("sample", sound.SOUND, ids=str)
def test_a_sound_kernel_raises_no_error(sample):
    seen = examine(sample.case, sample.kernel, sample.reference)
    assert [each for each in seen.observations if each.severity == "error"] == []
    assert not seen.skipped
