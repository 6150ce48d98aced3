"""What is particular to `install`. Its kernels are tested beside the C++ ones."""

import gc
import itertools

import pytest
import torch
from layer_support import codes
from torch.testing._internal.two_tensor import TwoTensor

from trueport.errors import InputError
from trueport.layer import install

numbers = itertools.count()


def raw_double(x, *_, **__):
    x.detach().numpy()[...] *= 2


@pytest.fixture
def library():
    library = torch.library.Library(f"installed_{next(numbers)}", "DEF")
    library.define("double(Tensor! x) -> ()")
    library.impl("double", raw_double, "CPU")
    yield library
    library._destroy()


def moves(library, name="double"):
    x = torch.ones(2)
    getattr(getattr(torch.ops, library.ns), name)(x)
    assert x.tolist() == [2, 2]
    return x._version > 0


def test_it_lasts_without_a_reference_and_can_be_undone(library):
    assert not moves(library)
    with install(library.ns) as first:
        assert first.operators == (f"{library.ns}::double",)
        with install(library.ns) as second:
            assert second.operators == ()
        assert moves(library)
    assert not moves(library)
    first.uninstall()
    install(library.ns)
    gc.collect()
    assert moves(library)


def test_a_composite_kernel_is_warned_of_and_can_fall_through(library):
    library.define("composite(Tensor! x) -> ()")
    library.impl("composite", raw_double, "CompositeImplicitAutograd")
    with pytest.warns(UserWarning, match="composite-bypass.*::composite"):
        installation = install(library.ns)
    assert codes(installation.report) == [("composite-bypass", f"{library.ns}::composite")]
    assert not moves(library, "composite")
    installation.uninstall()
    with install(library.ns, options={"*": "fallthrough"}):
        assert moves(library, "composite")
    assert not moves(library, "composite")


def test_the_warning_about_hidden_writes_is_true(library):
    library.define("sneaky(Tensor! x, Tensor y) -> ()")
    library.impl("sneaky", lambda x, y: (y.mul_(2), None)[1], "CPU")
    y = torch.ones(2)
    with pytest.warns(UserWarning, match="hidden-write.*sneaky"), install(library.ns):
        getattr(torch.ops, library.ns).sneaky(torch.ones(2), y)
    assert (y[0].item(), y._version) == (2, 0)


def test_pytorchs_stock_kernel_is_replaced_and_custom_op_is_kept(library):
    library.m.register_ad_inplace_or_view_fallback("double")
    kept = torch.library.custom_op(
        f"{library.ns}::kept", raw_double, mutates_args=["x"], schema="(Tensor(a!) x) -> ()"
    )
    assert not moves(library)
    with install(library.ns) as installation:
        assert installation.operators == (f"{library.ns}::double",)
        assert moves(library)
        assert moves(library, kept._name)
    assert not moves(library)


def test_a_kernel_in_python_with_its_own_derivative(library):
    library.define("tail(Tensor(a) x, *, int keys=1) -> Tensor(a)")
    library.impl("tail", lambda x, keys=1: x[keys:], "CPU")
    tail = getattr(torch.ops, library.ns).tail

    class Tail(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            with torch._C._AutoDispatchBelowAutograd():
                return tail(x, keys=1)

        @staticmethod
        def backward(ctx, gradient):
            return torch.cat([gradient.new_full((1,), 7), gradient])

    library.impl("tail", lambda x, keys=1: Tail.apply(x), "Autograd")
    w = torch.ones(3, requires_grad=True)
    with install(library.ns):
        view = tail(w)
    view.sum().backward()
    assert (view._base is w, w.grad.tolist()) == (True, [7, 1, 1])


def test_subclasses_and_the_compiler_still_work(library):
    library.define("tail(Tensor(a) x) -> Tensor(a)")
    library.impl("tail", lambda x: x[1:], "CompositeExplicitAutograd")
    library.impl("double", lambda x: None, "Meta")
    ops = getattr(torch.ops, library.ns)
    with install(library.ns):
        pair = TwoTensor(torch.ones(2), torch.ones(2))
        ops.double(pair)
        assert (pair._version > 0, ops.tail(pair).b.tolist()) == (True, [2])
        assert ops.tail(torch.ones(2, device="meta"))._is_view()
        x = torch.ones(2)
        compiled = torch.compile(
            lambda x: (ops.double(x), x + 1)[1], backend="aot_eager", fullgraph=True
        )
        assert (compiled(x).tolist(), x.tolist()) == ([3, 3], [2, 2])


def test_it_closes_the_gaps_of_aten():
    def gradient():
        p = torch.nn.Parameter(torch.tensor([3.0]))
        p.grad, y = torch.ones(1), (p * p).sum()
        torch.optim.SGD([p], lr=1.0, fused=True).step()
        p.grad = None
        y.backward()
        return p.grad.item()

    with install("aten"):
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            gradient()
        noise = torch.zeros(2)
        torch.ops.aten.rrelu_with_noise_(-torch.ones(2), noise, 0.1, 0.3, True)
        assert noise._version > 0
    assert gradient() == 4  # the truth is 6


def test_refusals(library):
    with pytest.raises(InputError, match="load its library first"):
        install("never_loaded")
    with pytest.raises(InputError, match="matches no operator"):
        install(library.ns, exclude=["triple"])
    assert not moves(library)
