import pytest

from trueport.check.known_faults import KNOWN_FAULTS, with_known_faults
from trueport.check.messages import Observation, Outcome, Task
from trueport.torch_private import operator_names


def excused(subject, code, backend="cpu", version="2.13.0+cpu"):
    outcome = Outcome(Task(""), subject, [Observation.of(code, "seen")])
    (observation,) = with_known_faults(outcome, backend, version).observations
    return observation


def test_an_excuse_states_its_reason_and_its_versions():
    note = excused("aten::gelu.out", "layout-dependent")
    assert note.severity == "note"
    assert note.message.endswith("in torch 2.11 and 2.13, it mishandles a strided destination")


@pytest.mark.parametrize("version", ["2.1.3", "2.12.1", "2.130.0", "2.14.0a0+git1"])
def test_on_another_torch_it_stays_an_error_with_a_hint(version):
    error = excused("aten::gelu.out", "layout-dependent", version=version)
    assert error.severity == "error"
    assert "may be PyTorch's own fault: in torch 2.11 and 2.13" in error.message


@pytest.mark.parametrize(
    ("subject", "code", "backend", "severity"),
    [
        ("aten::native_batch_norm", "undeclared-write", "cuda", "note"),
        ("aten::gelu.out", "layout-dependent", "cuda", "error"),
        ("aten::gelu.out", "wrong-values", "cpu", "error"),
        ("mine::gelu.out", "layout-dependent", "cpu", "error"),
    ],
)
def test_an_excuse_covers_its_operator_code_and_backend_only(subject, code, backend, severity):
    assert excused(subject, code, backend).severity == severity


def test_every_excused_operator_exists():
    names = {f"aten::{name}" for each in KNOWN_FAULTS for name in each.operators.split()}
    assert names <= set(operator_names())
