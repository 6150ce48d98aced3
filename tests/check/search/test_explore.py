"""For each way to vary an input: a kernel that only it breaks, and the same kernel mended."""

from functools import partial, wraps

import pytest
import torch
from exploring import coverage, errors, randn, search, the_error
from torch import nn

X, Y = randn(4, 8), randn(4, 8, seed=1)
CASES = {}
_tables = {}


def case(reference, args, code, sentence, budget=25):
    def register(make):
        CASES[make.__name__] = make, reference, args, code, sentence, budget
        return make

    return register


def plain(function):
    """Of a function whose first argument says whether it is mended."""
    return wraps(function)(lambda is_mended: partial(function, is_mended))


@case(
    lambda a, b: a @ b,
    (X, randn(8, 6)),
    "wrong-values",
    "wrong whenever `a.shape[1]` is not a multiple of 8; right for 8, 16 and",
)
@plain
def sizes(is_mended, a, b):
    end = None if is_mended else len(b) // 8 * 8
    return a[..., :end] @ b[:end]


@case(lambda x: x.softmax(-1), (X,), "wrong-values", "wrong when `x` is scaled by")
@plain
def values(is_mended, x):
    powers = (x - x.amax(-1, keepdim=True) if is_mended else x).exp()
    return powers / powers.sum(-1, keepdim=True)


@case(
    lambda x, index: x.new_zeros(len(x)).index_add(0, index, x[index]),
    (randn(12), torch.tensor([7, 2, 11])),
    "wrong-values",
    "`index` repeats an index",
)
@plain
def integers(is_mended, x, index):
    return x.new_zeros(len(x)).index_put((index,), x[index], accumulate=is_mended)


@case(
    lambda x, mask: (x * mask).sum(-1) / mask.sum(-1).clamp(min=1),
    (X, torch.arange(8) < torch.tensor([[8], [3], [5], [1]])),
    "wrong-values",
    "wrong when `mask` is False throughout a row",
    40,
)
@plain
def masks(is_mended, x, mask):
    return (x * mask).sum(-1) / mask.sum(-1).clamp(min=int(is_mended))


@case(lambda x, power=1.0: x * power**2, (X,), "wrong-values", "wrong when `power` is ")
@plain
def scalars(is_mended, x, power=1.0):
    return x * power * (power if is_mended else 1)


@case(
    lambda x, bias=None: 2 * (x if bias is None else x + bias),
    (X,),
    "wrong-values",
    "wrong when `bias` is passed",
)
@plain
def optionals(is_mended, x, bias=None):
    return 2 * x if bias is None else 2 * x + (1 + is_mended) * bias


@case(lambda x: x * 2, (X,), "wrong-metadata", "wrong when `x` is bf16")
@plain
def dtypes(is_mended, x):
    return (x if is_mended else x.float()) * 2


@case(lambda x: x.cumsum(-1), (X,), "wrong-values", "wrong when `x` has rank 3")
@plain
def ranks(is_mended, x):
    return x.cumsum(-1 if is_mended else 1)


@case(
    lambda x, out: out.copy_(x * 2),
    (X, torch.zeros(4, 8)),
    "wrong-when-aliased",
    "wrong when `out` is `x`",
)
@plain
def aliases(is_mended, x, out):
    return out.copy_(x + x) if is_mended else out.zero_().add_(x, alpha=2)


@case(lambda x: x * 2, (X,), "layout-dependent", "with x gapped between rows")
@plain
def layouts(is_mended, x):
    return 2 * (x if is_mended else x.as_strided(x.shape, torch.empty(x.shape).stride()))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context, a, b, is_mended):
        context.save_for_backward(b, a if is_mended else b)
        return a * b

    @staticmethod
    def backward(context, incoming):
        for_a, for_b = context.saved_tensors
        return incoming * for_a, incoming * for_b, None


@case(
    lambda a, b: a * b,
    (X.clone().requires_grad_(), Y),
    "wrong-gradient",
    "the gradient is wrong when ",
)
@plain
def gradients(is_mended, a, b):
    return _Product.apply(a, b, is_mended)


class _Shift(nn.Module):
    def __init__(self, is_mended=True):
        super().__init__()
        self.bias, self.is_mended = nn.Parameter(torch.zeros(8)), is_mended

    def forward(self, x):
        return x + (self.bias if self.is_mended else self.bias - self.bias.detach())


@case(_Shift(), (X,), "wrong-values", "wrong when `bias` is not as it was initialised")
def weights(is_mended):
    return _Shift(is_mended)


@case(
    lambda x, start=3: x + torch.arange(x.shape[-1]) + start,
    (X,),
    "stateful",
    "right in a fresh process, but wrong after a call with another `start`",
)
@plain
def sequences(is_mended, x, start=3):
    key = x.shape[-1], is_mended and start
    return x + _tables.setdefault(key, torch.arange(x.shape[-1]) + start)


@pytest.mark.parametrize("way", CASES)
def test_the_fault_is_found_and_explained(way):
    make, reference, args, code, sentence, budget = CASES[way]
    report = search(make(False), reference, *args, budget=budget)
    found = [(each.code, each.message) for each in errors(report)]
    assert [each for each in found if each[0] == code and sentence in each[1]], report.findings


@pytest.mark.parametrize("way", CASES)
def test_the_fix_passes(way):
    make, reference, args, *_, budget = CASES[way]
    report = search(make(True), reference, *args, budget=budget)
    assert errors(report) == []
    assert "other inputs judged" in coverage(report)


def test_a_bound_on_all_the_elements_is_not_put_down_to_the_axis_that_first_met_it():
    def kernel(x):
        return x * (2 + (x.numel() > 32_768))

    error = the_error(search(kernel, lambda x: x * 2, X, budget=40))
    assert "whenever the number of elements of `x` is over 32,768" in error.message


def test_odd_values_that_many_short_rows_hold_by_chance_are_no_second_cause():
    def variance(x):
        return x.square().mean(-1, keepdim=True) - x.mean(-1, keepdim=True).square()

    def kernel(x):
        return (x - x.mean(-1, keepdim=True)) * (variance(x).clamp(min=0) + 1e-9).rsqrt()

    report = search(
        kernel, lambda x: nn.functional.layer_norm(x, x.shape[-1:], eps=1e-9), X, budget=60
    )
    assert "Also when" in the_error(report).message


def test_with_no_reference_a_read_past_a_table_that_was_cut_short_is_doubtful():
    def kernel(table):
        return table.as_strided([2], [1]).nan_to_num().clamp(-9, 9) + table.sum()

    report = search(kernel, None, randn(4))
    assert errors(report) == []
    assert "doubtful-input" in [each.code for each in report.findings]


def test_a_loss_may_stay_in_fp32_but_an_activation_may_not():
    def loss(x):
        return x.float().square().mean(-1)

    assert errors(search(loss, lambda x: loss(x).to(x.dtype), X, budget=60)) == []
    report = search(lambda x: x.float() * 2, lambda x: x * 2, X, budget=60)
    assert the_error(report).code == "wrong-metadata"


def test_tensors_that_never_meet_keep_one_batch():
    def kernel(q, k):
        assert q.dim() == k.dim() == 3
        return q * 2, k * (2 if len(k) == len(q) else 3)

    q, k = randn(2, 4, 8), randn(2, 3, 8)
    assert errors(search(kernel, lambda q, k: (q * 2, k * 2), q, k, budget=60)) == []


def test_an_axis_whose_surplus_only_gives_zeros_is_not_free():
    def reference(gate, v):
        result = torch.zeros_like(v)
        result[: len(gate)] = gate[:, None] * v[: len(gate)]
        return result

    def kernel(gate, v):
        return gate[torch.arange(len(v)) % len(gate), None] * v

    assert errors(search(kernel, reference, randn(4), X, budget=60)) == []


def test_a_gradient_that_vanishes_by_cancellation_convicts_nobody():
    def reference(x, gate):
        """The first row has no past for its gate to act on."""
        return x + gate.sigmoid() * (x.cumsum(0) - x)

    def kernel(x, gate):
        residue = x.detach() * 2**-22 * (len(x) == 1)
        return reference(x, gate) + (gate - gate.detach()) * residue * 4

    x, gate = X.clone().requires_grad_(), Y.clone().requires_grad_()
    assert errors(search(kernel, reference, x, gate, budget=60)) == []


def test_a_batch_of_one_grows_in_a_gate_too():
    def kernel(x, gate):
        return x * gate[..., None] * (1 if len(x) == len(gate) else 2)

    x, gate = randn(1, 4, 8), randn(1, 4)
    report = search(kernel, lambda x, gate: x * gate[..., None], x, gate, budget=40)
    assert errors(report) == []
