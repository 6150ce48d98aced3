import pytest
import torch
from support import tried

from trueport.errors import InputError


def data(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def softmax(x):
    return x.softmax(-1)


def leaks(x):
    result = x.softmax(-1)
    result[5, -1] += 0.01 * x[2, 0]
    return result


@pytest.mark.parametrize("reference", [None, softmax])
def test_the_finding_names_both_rows(reference):
    seen = tried(leaks, reference, data(9, 20), batched=("x",))
    assert seen.codes() == {"rows-interact"}
    assert "other data in row 2 of x affects row 5" in seen.the("rows-interact").message


@pytest.mark.parametrize(
    ("kernel", "given"),
    [
        (lambda x: (x * 127 / x.abs().max()).round().char(), data(6, 40)),
        (lambda x: x - x.mean(0), data(2, 40).bfloat16()),
        (lambda x: x.flatten().cumsum(0).view(x.shape), torch.arange(24).view(4, 6)),
    ],
)
def test_rows_may_interact_unless_it_is_stated_that_they_do_not(kernel, given):
    assert not tried(kernel, None, given).codes()
    assert tried(kernel, None, given, batched=("x",)).codes() == {"rows-interact"}


@pytest.mark.parametrize("has_reference", [False, True])
def test_another_row_may_change_the_rounding(has_reference):
    def one_maximum(x):
        powers = (x - x.max()).exp()
        return powers / powers.sum(-1, keepdim=True)

    reference = softmax if has_reference else None
    assert not tried(one_maximum, reference, data(9, 20), batched=("x",)).codes("error")


def test_what_is_not_batched_may_reach_every_row():
    def kernel(x, weight, lengths):
        return (x @ weight) / lengths[:, None], x.sum()

    args = data(8, 8), data(8, 8), torch.arange(1, 9)
    assert not tried(kernel, None, *args, batched=("x", "lengths")).codes()


def test_a_statement_that_cannot_be_tried_is_no_silent_pass():
    seen = tried(lambda x: x.sum(0), None, data(3, 5), batched=("x",))
    assert seen.codes("warning") == {"unsupported"}
    with pytest.raises(InputError, match=r"^batched: the kernel has no parameter 'y'"):
        tried(softmax, None, data(3, 5), batched=("y",))
