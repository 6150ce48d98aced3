"""A real C++ extension: wrong without the layer, and right with each back end."""

import re

import pytest
import torch
from layer_support import CHOICES, EXTENSION, build, write

from trueport.backports import ignoring_warnings
from trueport.layer import generate, install

pytestmark = pytest.mark.filterwarnings("ignore:.*an autograd kernel was not registered")

MODIFIED = "modified by an inplace operation"
Tag = torch._C._autograd.CreationMeta
tag_of = torch._C._autograd._get_creation_meta


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extension")
    includes, layers = set(), ""
    for name in ("boxed", "typed"):
        path = folder / f"{name}.cpp"
        generate(EXTENSION, path, namespace=f"kinds_{name}", typed=name == "typed", **CHOICES)
        includes |= set(re.findall("#include.*\n", path.read_text()))
        layers += f'namespace {name} {{\n#include "{path}"\n}}\n'
    drifted = write(folder, "kinds_plain::excluded_(int n, Tensor(a!) x) -> Tensor(a!)")
    generate(drifted, folder / "drifted.cpp")
    layers += f'namespace drifted {{\n#include "{folder / "drifted.cpp"}"\n}}\n'
    # One translation unit, since the headers take most of the time.
    text = f'{"".join(sorted(includes))}#include "{EXTENSION}"\n{layers}'
    torch.ops.load_library(build(write(folder, text, "all.cpp")))
    with ignoring_warnings(), install("kinds_python", **CHOICES):
        yield


@pytest.fixture
def plain(loaded):
    return torch.ops.kinds_plain


@pytest.fixture(params=["boxed", "typed", "python"])
def ops(loaded, request):
    return getattr(torch.ops, f"kinds_{request.param}")


def other():
    return torch.ones(4)


WRITES = {
    "in-place": lambda ops, x: ops.in_place_(x),
    "in-place, not returned": lambda ops, x: ops.both_(other(), x),
    "out": lambda ops, x: ops.fill.out(other(), out=x),
    "first out": lambda ops, x: ops.fill.two(other(), a=x, b=other()),
    "second out": lambda ops, x: ops.fill.two(other(), a=other(), b=x),
    "list": lambda ops, x: ops.listed([other(), x]),
    "list with holes": lambda ops, x: ops.holes([other(), None, x]),
    "optional": lambda ops, x: ops.maybe(other(), x),
    "no result": lambda ops, x: ops.nothing(1, other(), x),
    "fresh result": lambda ops, x: ops.fresh(x),
    "composite": lambda ops, x: ops.composite(x),
    "through a view": lambda ops, x: ops.tail(0, x).mul_(2),
    "through from_blob": lambda ops, x: ops.blob(x).mul_(2),
    "through one of a list": lambda ops, x: ops.halves(x)[1].mul_(2),
    "through one of a tuple": lambda ops, x: ops.ends(x)[2].mul_(2),
    "through a non-differentiable view": lambda ops, x: ops.frozen(x).mul_(2),
    "through bits": lambda ops, x: ops.bits(x).add_(1 << 23),
    "through another dtype": lambda ops, x: ops.pairs(x).mul_(2),
    "through either": lambda ops, x: ops.either(other(), x, True).mul_(2),
    "through a listed base": lambda ops, x: ops.pick([other(), x], 1).mul_(2),
}
VIEWS = {
    "raw": lambda ops, x: ops.tail(0, x),
    "raw with a start": lambda ops, x: ops.tail(0, x[1:], 1),
    "by ATen": lambda ops, x: ops.by_aten(x, [2, 4]),
    "from_blob": lambda ops, x: ops.blob(x),
    "complex": lambda ops, x: torch.view_as_real(ops.pairs(x))[1],
    "either": lambda ops, x: ops.either(other(), x, True),
    "listed base": lambda ops, x: ops.pick([other(), x], 1),
}
each_write = pytest.mark.parametrize("change", WRITES.values(), ids=WRITES)
each_view = pytest.mark.parametrize("last_two", VIEWS.values(), ids=VIEWS)


def gradient_after(change, ops):
    """The gradient of w * x by w is x as it was: 3."""
    w, x = torch.ones(4, requires_grad=True), torch.full((4,), 3.0)
    y = (w * x).sum()
    change(ops, x)
    y.backward()
    return w.grad[-1].item()


@each_write
def test_without_the_layer_the_gradient_is_silently_wrong(plain, change):
    assert gradient_after(change, plain) == 6


@each_write
def test_with_the_layer_backward_refuses(ops, change):
    with pytest.raises(RuntimeError, match=MODIFIED):
        gradient_after(change, ops)


def gradient_through(last_two, ops):
    w = torch.ones(4, requires_grad=True)
    x = w.clone()
    last_two(ops, x).mul_(5)
    x.sum().backward()
    return w.grad.tolist()


def test_without_the_layer_a_write_through_a_view_misses_the_gradient(plain):
    assert gradient_through(VIEWS["raw"], plain) == [1, 1, 1, 1]


@each_view
@pytest.mark.parametrize("replay", [False, True])
def test_a_write_through_a_view_reaches_the_gradient(ops, last_two, replay):
    with torch.autograd._force_original_view_tracking(replay):
        assert gradient_through(last_two, ops) == [1, 1, 5, 5]


@each_view
@pytest.mark.parametrize("replay", [False, True])
@pytest.mark.parametrize("factor", [None, 3])
def test_a_gradient_flows_from_a_view_to_its_base(ops, last_two, replay, factor):
    w = torch.ones(4, requires_grad=True)
    x = w.clone()
    with torch.autograd._force_original_view_tracking(replay):
        view = last_two(ops, x)
    if factor:
        x.mul_(factor)
    view.sum().backward()
    assert view._base is x
    assert w.grad.tolist() == [0, 0, factor or 1, factor or 1]


def test_replay_and_its_reverse(ops):
    x, y = torch.arange(4.0), torch.arange(4.0) + 10
    with torch.autograd._force_original_view_tracking(True):
        second, view = ops.halves(x)[1], ops.tail(0, x)
    assert second._view_func(y).tolist() == view._view_func(y).tolist() == [12, 13]
    assert view._rev_view_func_unsafe(y[2:]).tolist() == y.tolist()
    assert ops.pairs(x)._view_func(y).tolist() == [10 + 11j, 12 + 13j]


def test_only_written_arguments_move_and_results_are_the_arguments(ops):
    x, a, b = other(), other(), other()
    first, second = ops.fill.two(x, a=a, b=b)
    assert (first is a, second is b, ops.in_place_(a) is a) == (True, True, True)
    ops.maybe(x)
    ops.maybe(x, None)
    ops.tail(0, x)
    ops.excluded_(x)
    assert x._version == ops.fresh(a)._version == 0


def test_a_write_that_only_an_option_declares(ops):
    y = other()
    ops.undeclared(other(), y)
    assert y._version > 0


def test_an_in_place_view_is_bumped_and_is_no_view(plain, ops):
    assert plain.shorten_(other())._version == 0
    x = other()
    assert ops.shorten_(x) is x
    assert (x.shape, x._version > 0, x._is_view()) == ((3,), True, False)


def test_creation_tags(ops):
    x = torch.ones(4, requires_grad=True).clone()
    assert tag_of(ops.tail(0, x)) == Tag.DEFAULT
    assert {tag_of(view) for view in (*ops.halves(x), *ops.ends(x)[::2])} == {Tag.MULTI_OUTPUT_NODE}
    assert tag_of(ops.tail(0, ops.halves(x)[0], 1)) == Tag.MULTI_OUTPUT_NODE
    assert not ops.ends(x)[1]._is_view()
    with pytest.raises(RuntimeError, match="multiple views"):
        ops.halves(x)[0].mul_(2)
    for mode, tag in [
        (torch.no_grad, Tag.NO_GRAD_MODE),
        (torch.inference_mode, Tag.INFERENCE_MODE),
    ]:
        with mode():
            views = ops.tail(0, x), ops.halves(x)[0], ops.blob(x)
        assert {tag_of(view) for view in views} == {tag}


@pytest.mark.parametrize("name", ["frozen", "bits"])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_non_differentiable_view_shares_only_the_counter(ops, name, mode):
    x = other()
    with mode():
        view = getattr(ops, name)(x)
    assert (view._base, view._is_view(), x._version) == (None, False, 0)
    x.zero_()
    assert view._version > 0
    assert not view.any()


def test_a_result_that_is_the_argument_or_a_copy_is_left_alone(ops):
    x = other()
    assert ops.perhaps(x, False) is x
    copy = ops.perhaps(x, True).mul_(2)
    assert (copy._is_view(), x._version, x[0].item()) == (False, 0, 1)


def test_inference_mode(ops):
    normal = other()
    with torch.inference_mode():
        inference = other()
        ops.both_(inference, normal)
        assert ops.tail(0, inference).is_inference()
    assert normal._version > 0
    assert not ops.tail(0, inference)._is_view()
    with pytest.raises(RuntimeError, match="outside InferenceMode"):
        ops.in_place_(inference)


def test_a_boxed_kernel_for_another_schema_raises_and_does_not_abort(plain):
    with pytest.raises(RuntimeError, match="generated for another schema"):
        plain.excluded_(other())
