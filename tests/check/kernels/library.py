"""A library of operators for `sweep`. Those in `sweepable` have one fault each."""

import ctypes

import torch

libraries = {name: torch.library.Library(name, "FRAGMENT") for name in ("sound", "sweepable")}


def define(qualified_schema, key="CPU"):
    namespace, _, schema = qualified_schema.partition("::")

    def register(kernel):
        libraries[namespace].define(schema)
        libraries[namespace].impl(schema.partition("(")[0], kernel, key)

    return register


def raw(tensor, count):
    memory = (ctypes.c_char * (count * tensor.itemsize)).from_address(tensor.data_ptr())
    return torch.frombuffer(memory, dtype=tensor.dtype)


@define("sound::scale_(Tensor(a!) x, float factor) -> ()")
def _(x, factor):
    x.mul_(factor)


@define("sound::gated(Tensor(a!) out, Tensor input) -> ()")
def _(out, input):
    """It does not check that `out` is half as wide as `input`."""
    half = input.shape[-1] // 2
    out[..., :half] = input[..., :half].sigmoid() * input[..., half : 2 * half]


@define("sound::accumulate(Tensor(a!) out, Tensor x) -> ()")
def _(out, x):
    out.add_(x)


@define("sound::segment_sums(Tensor values, Tensor offsets) -> Tensor")
def _(values, offsets):
    return torch.segment_reduce(values, "sum", offsets=offsets)


@define("sound::first_row(Tensor(a) x) -> Tensor(a)")
def _(x):
    return x[0]


@define("sound::dies_on_a_wrong_size(Tensor x, int width) -> Tensor")
def _(x, width):
    if width != x.shape[-1]:
        ctypes.string_at(0)
    return x * 2


@define("sweepable::unbumped_(Tensor(a!) x) -> ()")
def _(x):
    x.data.mul_(2)


@define(
    "sweepable::writes_when_asked(Tensor x, bool in_place=False) -> Tensor",
    "CompositeImplicitAutograd",
)
def _(x, in_place=False):
    return x.relu_().clone() if in_place else x.relu()


@define("sweepable::hands_back(Tensor x, Tensor offsets) -> (Tensor, Tensor)")
def _(x, offsets):
    return x + 1, offsets


@define("sweepable::hidden_view(Tensor(a) x) -> Tensor(a)")
def _(x):
    return x.data[0]


@define("sweepable::assumes_dense(Tensor x) -> Tensor")
def _(x):
    return raw(x, x.numel()).view(x.shape) * 2


@define("sweepable::rounds_up(Tensor(a!) x) -> ()")
def _(x):
    if not x.is_contiguous():
        raise ValueError("x must be contiguous")
    raw(x, -(-x.numel() // 8) * 8).zero_()
    torch.autograd.graph.increment_version(x)


@define("sweepable::rounds_down(Tensor x) -> Tensor")
def _(x):
    result, count = x.new_empty(x.shape), x.shape[-1] // 8 * 8
    result[..., :count] = x[..., :count]
    return result


@define("sweepable::rounds_down_into(Tensor(a!) out, Tensor x) -> ()")
def _(out, x):
    count = x.shape[-1] // 8 * 8
    out[..., :count] = x[..., :count]


@define("sweepable::twice(Tensor x) -> Tensor")
def _(x):
    return x * 2


@define("sweepable::twice.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)")
def _(x, *, out):
    return out.copy_(x * 2.01)


@define("sweepable::reuses_its_result(Tensor x) -> Tensor")
def _(x, results={}):  # noqa: B006
    return torch.mul(x, 2, out=results.setdefault((x.shape, x.dtype), x.new_empty(x.shape)))


@define("sweepable::dies(Tensor x) -> Tensor")
def _(x):
    ctypes.string_at(0)


@define("sweepable::needs_a_password(Tensor x, str word) -> Tensor", "CompositeImplicitAutograd")
def _(x, word):
    if word != "sesame":
        raise ValueError("wrong word")
    return x
