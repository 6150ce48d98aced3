"""What a finding says, and the faults of stock PyTorch."""

import gc

import pytest
import torch
from kernels import faulty, sound
from support import case, examine, tensor

from trueport.check.trial.patterns import describe_pattern


def test_gelu_into_a_gapped_destination_is_wrong_in_stock_torch():
    written = case("torch.nn.functional.gelu", tensor([3, 4]))
    assert not examine(written).codes()
    assert not examine(written, "aten::gelu.out", probes=("values",)).codes()
    seen = examine(written, "aten::gelu.out")
    assert seen.subject == "aten::gelu.out"
    assert "with out gapped" in seen.the("layout-dependent").message


def test_batch_norm_writes_its_statistics_undeclared_in_stock_torch():
    flags = [{"type": "attr", "dtype": "bool", "range_values": True}]
    flags += [{"type": "attr", "dtype": "fp64", "range_values": 0.1}] * 2
    written = case(
        "torch.native_batch_norm", tensor([4, 3]), *[tensor([3], values=(1, 2))] * 4, *flags
    )
    assert "running_mean" in examine(written).the("undeclared-write").message


def test_a_wrong_value_comes_with_its_place():
    written = faulty.unary("torch.exp", [1000, 1000], values=(-1, 1))
    found = examine(written, faulty.one_wrong_in_a_million, probes=("values",)).the("wrong-values")
    assert found.message.startswith("1 of 1,000,000 elements")
    assert found.index == (617, 380)
    assert float(found.actual) == pytest.approx(1.25 * float(found.expected))


def test_an_overrun_is_counted_in_bytes():
    found = examine(faulty.ZERO, faulty.zero_overruns_the_tail).the("out-of-bounds-write")
    assert found.message == "wrote 20 bytes past the end of self (fp32 [7, 13])"


def zero_in_numpy(x):
    x.numpy().fill(0)
    return x


def test_a_missing_bump_is_only_a_warning_for_a_plain_function():
    seen = examine(faulty.ZERO, zero_in_numpy)
    assert (seen.codes("warning"), seen.codes("error")) == ({"missing-version-bump"}, set())


def test_a_refused_layout_is_a_note():
    seen = examine(faulty.RELU, sound.refuses_what_is_not_dense)
    assert seen.the("unsupported").severity == "note"
    assert "must be contiguous" in seen.the("unsupported").message


@pytest.mark.parametrize(
    ("probe", "kernel"),
    [
        ("memory", faulty.overruns_its_own_result),
        ("layout", faulty.assumes_alignment),
        ("contract", faulty.reshapes_its_input),
        ("state", faulty.reuses_its_result),
        ("special", faulty.relu_by_multiplying),
    ],
)
def test_a_probe_works_alone_and_only_when_chosen(probe, kernel):
    assert examine(faulty.RELU, kernel, probes=(probe,)).codes()
    assert not examine(faulty.RELU, kernel, probes=("values",)).codes()


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ((..., slice(10, None)), "the last 3 of every row"),
        ((..., 0), "the first of every row"),
        ((slice(5, None),), "the last 2 of the 7 rows"),
        ((..., slice(1, None, 4)), "one in every 4, from position 1, of every row"),
        ((...,), "every element"),
    ],
)
def test_patterns(where, words):
    expected = torch.arange(1.0, 92).view(7, 13)
    actual = expected.clone()
    actual[where] *= 2
    assert describe_pattern(actual != expected, actual, expected) == (
        f"{words}; they are 2 times the right values"
    )


@pytest.mark.parametrize(
    "kernel", [None, sound.softmax_by_powers_of_two, faulty.zeros_for_a_wide_softmax]
)
def test_no_tensor_outlives_its_case(kernel):
    """A reference cycle would hold each case's memory until the collector happened to run."""
    written = faulty.along_rows("torch.softmax", [11, 47], backward=True)
    gc.collect()
    gc.disable()
    try:
        examine(written, kernel)
        left = [each for each in gc.get_objects() if type(each) is torch.Tensor]
    finally:
        gc.enable()
    assert [each for each in left if each.shape == (11, 47)] == []


def gelu_by_erfc(x):
    return 0.5 * x * torch.erfc(-x / 2**0.5)


def test_infinity_that_stays_infinite_is_no_warning():
    assert not examine(case("torch.nn.functional.gelu", tensor([7, 13])), gelu_by_erfc).codes()


def rougher_when_strided(x):
    return x.exp() * (1 if x.is_contiguous() else 1 + 2e-5)


def test_a_small_loss_in_one_layout_is_a_warning():
    seen = examine(case("torch.exp", tensor([7, 13])), rougher_when_strided)
    assert (seen.codes("error"), seen.codes("warning")) == (set(), {"layout-dependent"})


def transposes_behind_autograds_back(x):
    return x.data.t()


def test_a_view_that_autograd_does_not_know_of():
    seen = examine(case("torch.t", tensor([7, 13])), transposes_behind_autograds_back)
    assert seen.codes("warning") == {"untracked-view"}


def stays_in_fp32(x):
    return torch.from_numpy(x.numpy().astype("float32") * 2)


def triples(x):
    return x * 3


def depends_on_the_dtype(x):
    return x * x.itemsize


def test_a_reference_that_returns_fp32_in_the_fp64_run_excuses_nothing():
    seen = examine(case("torch.relu", tensor([7, 13])), triples, stays_in_fp32)
    assert seen.codes() == {"wrong-values"}


def test_a_reference_far_from_its_fp64_run_is_doubted():
    seen = examine(case("torch.relu", tensor([7, 13])), triples, depends_on_the_dtype)
    assert "rough-reference" in seen.codes()
