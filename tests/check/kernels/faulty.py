"""Kernels with one fault each, and the finding that must name it."""

import numpy as np
import torch
import torch.nn.functional as F
from support import attr, case, tensor

from kernels import Samples, raw, round_up

FAULTY = Samples()
on = FAULTY.on
FLOATS = "fp32", "fp16", "bf16"


def unary(name, shape=(7, 13), dtype="fp32", values=(-3, 3), **more):
    return case(name, tensor(list(shape), dtype, values), **more)


def binary(name, shape=(7, 13), dtype="fp32", **more):
    return case(name, tensor(list(shape), dtype), tensor(list(shape), dtype), **more)


def matmul(m, k, n, dtype="fp32"):
    return case("torch.mm", tensor([m, k], dtype), tensor([k, n], dtype))


def along_rows(name, shape, dtype="fp32", values=(-3, 3), **more):
    return case(name, tensor(shape, dtype, values), attr(-1), **more)


def layer_norm(shape, dtype="fp32", values=(-3, 3)):
    return case("torch.nn.functional.layer_norm", tensor(shape, dtype, values), attr(shape[-1:]))


ZERO = unary("torch.Tensor.zero_")
RELU = unary("torch.relu")

# Values


@on(*(along_rows("torch.softmax", [4, 65536], each) for each in FLOATS), code="wrong-values")
def zeros_for_a_wide_softmax(x, dim):
    return torch.zeros_like(x)


@on(*(unary("torch.exp", [1000, 1000], each, (-1, 1)) for each in FLOATS), code="wrong-values")
def one_wrong_in_a_million(x):
    result = x.exp()
    result[617, 380] *= 1.25
    return result


@on(unary("torch.exp", [1000, 1000], values=(-1, 1)), code="wrong-values")
def one_slightly_wrong_in_a_million(x):
    result = x.exp()
    result[617, 380] *= 1.0001
    return result


@on(*(matmul(32, 200, 32, each) for each in FLOATS), code="wrong-values")
def matmul_drops_the_last_tile(a, b):
    whole = a.shape[1] // 64 * 64
    return a[:, :whole] @ b[:whole]


@on(matmul(16, 4096, 16, "fp16"), matmul(16, 1024, 16, "bf16"), code="wrong-values")
def matmul_accumulates_narrowly(a, b):
    total = a.new_zeros(a.shape[0], b.shape[1])
    for k in range(0, a.shape[1], 4):
        total += a[:, k : k + 4] @ b[k : k + 4]
    return total


@on(matmul(32, 128, 32), code="wrong-values")
def matmul_rounds_to_half(a, b):
    return a.half().float() @ b.half().float()


@on(unary("torch.nn.functional.gelu", [64, 64]), code="wrong-values")
def gelu_by_tanh(x):
    return F.gelu(x, approximate="tanh")


@on(layer_norm([32, 768]), layer_norm([32, 16], "bf16"), code="wrong-values")
def layer_norm_divides_by_n_minus_one(x, shape):
    wide = x.float()
    scale = (wide.var(-1, keepdim=True) + 1e-5).rsqrt()
    return ((wide - wide.mean(-1, keepdim=True)) * scale).to(x.dtype)


@on(layer_norm([32, 256], values=(-1, 1)), code="wrong-values")
def layer_norm_with_another_epsilon(x, shape):
    return F.layer_norm(x, shape, eps=1e-6)


@on(layer_norm([32, 256], values=(999, 1001)), code="wrong-values")
def layer_norm_in_one_pass(x, shape):
    mean = x.mean(-1, keepdim=True)
    return (x - mean) * ((x * x).mean(-1, keepdim=True) - mean * mean + 1e-5).rsqrt()


@on(along_rows("torch.softmax", [8, 50], values=(-200, 200)), code="wrong-values")
def softmax_without_the_maximum(x, dim):
    return x.exp() / x.exp().sum(dim, keepdim=True)


@on(
    *(unary("torch.sum", [100_003], each, (0, 1)) for each in ("fp32", "bf16")), code="wrong-values"
)
def sum_drops_the_last(x):
    return x[:-1].sum()


@on(
    binary("torch.add", dtype="int64") | {"inputs": [tensor([50], "int64", (0, 2**60))] * 2},
    code="wrong-values",
)
def integers_by_way_of_floats(a, b):
    return (a.double() + b.double()).long()


@on(case("torch.remainder", tensor([50], "int32", (-50, 50)), attr(7)), code="wrong-values")
def remainder_as_in_c(x, divisor):
    return torch.fmod(x, divisor)


@on(along_rows("torch.argmax", [16, 40], "int32", (0, 5)), code="wrong-values")
def argmax_picks_the_last(x, dim):
    return x.shape[dim] - 1 - x.flip(dim).argmax(dim)


@on(case("torch.topk", tensor([8, 40]), attr(5)), code="wrong-values")
def topk_with_shifted_indices(x, k):
    values, indices = x.topk(k)
    return values, (indices + 1) % x.shape[-1]


@on(case("torch.sort", tensor([8, 40], "int32", (0, 3))), code="wrong-values")
def sort_repeats_an_index(x):
    values = x.sort().values
    return values, (x.unsqueeze(-2) == values.unsqueeze(-1)).int().argmax(-1)


@on(
    case("torch.nn.functional.dropout", tensor([64, 64], values=(1, 2)), attr(0.25)),
    code="wrong-values",
)
def dropout_without_its_scale(x, p):
    return x * (torch.rand_like(x) > p)


@on(unary("torch.randn_like", [64, 64]), code="wrong-values")
def normal_that_is_uniform(x):
    return torch.rand_like(x)


@on(unary("torch.relu", expected_error_msg="never"), code="wrong-values")
def returns_where_an_error_is_expected(x):
    return x.relu()


@on(
    case(
        "torch.scatter", tensor([6, 9]), attr(1), tensor([6, 20], "int64", (0, 3)), tensor([6, 20])
    ),
    code="wrong-values",
)
def scatter_adds_what_collides(x, dim, index, source):
    return x.scatter(dim, index, 0.0).scatter_add(dim, index, source)


@on(unary("torch.linalg.svd", [12, 12], "fp64"), code="wrong-values")
def svd_of_an_input_cut_to_ten_digits(x):
    return torch.linalg.svd(x.round(decimals=10))


@on(unary("torch.exp", [64, 64], "fp64"), code="wrong-values")
def exp_with_a_constant_of_fourteen_digits(x):
    return torch.exp2(x * 1.4426950408890)


@on(unary("torch.floor", dtype="fp64", values=2), code="wrong-values")
def floor_of_just_less(x):
    return (x - 1e-9).floor()


# Metadata


@on(unary("torch.exp", dtype="fp16"), code="wrong-metadata")
def returns_fp32(x):
    return x.float().exp()


@on(along_rows("torch.sum", [7, 13]), code="wrong-metadata")
def keeps_the_axis(x, dim):
    return x.sum(dim, keepdim=True)


@on(along_rows("torch.max", [7, 13]), code="wrong-metadata")
def returns_no_indices(x, dim):
    return x.amax(dim)


@on(RELU, code="wrong-metadata")
def returns_nothing(x):
    x.relu()


# Memory


@on(
    *(unary("torch.Tensor.zero_", dtype=each) for each in ("fp32", "int8", "bool")),
    code="out-of-bounds-write",
)
def zero_overruns_the_tail(x):
    x.zero_()
    if x.is_contiguous():
        raw(x, round_up(x.numel(), 16)).zero_()
    return x


@on(ZERO, unary("torch.Tensor.zero_", [600, 600]), code="out-of-bounds-write")
def zero_clears_the_whole_allocation(x):
    x.untyped_storage().fill_(0)
    return x.zero_()


@on(ZERO, code="out-of-bounds-write")
def zero_ignores_the_strides(x):
    raw(x).zero_()
    torch.autograd.graph.increment_version(x)
    return x


@on(case("torch.Tensor.fill_", tensor([7, 13], "bool"), attr(True)), code="out-of-bounds-write")
def fill_aligns_its_address(x, value):
    x.fill_(value)
    raw(x, 1, -(x.data_ptr() % 4)).fill_(value)
    return x


@on(RELU, code="out-of-bounds-write")
def overruns_its_own_result(x):
    result = torch.empty(x.shape)
    raw(result, round_up(x.numel(), 32)).zero_()
    return result.copy_(x.relu())


@on(
    *(binary("torch.Tensor.add_", dtype=each) for each in (*FLOATS, "fp64", "int32")),
    code="out-of-bounds-write",
)
def adds_past_the_end(a, b):
    if a.is_contiguous() and b.is_contiguous():
        raw(a, 3, a.numel()).add_(raw(b, 3, b.numel()))
    return a.add_(b)


@on(unary("torch.sum"), unary("torch.sum", dtype="int32"), code="out-of-bounds-read")
def sum_reads_whole_blocks(x):
    return raw(x.contiguous(), round_up(x.numel(), 16)).sum()


@on(unary("torch.sum"), code="out-of-bounds-read")
def sum_masks_by_multiplying(x):
    padded = raw(x.contiguous(), round_up(x.numel(), 16))
    return (padded * (torch.arange(len(padded)) < x.numel())).sum()


@on(unary("torch.max"), unary("torch.max", [601, 601]), code="out-of-bounds-read")
def maximum_reads_one_more(x):
    dense = x.contiguous()
    return torch.tensor(np.fmax.reduce(raw(dense, x.numel() + 1).numpy()))


@on(unary("torch.min"), unary("torch.min", [601, 601]), code="out-of-bounds-read")
def minimum_reads_one_before(x):
    dense = x.contiguous()
    return torch.tensor(np.fmin.reduce(raw(dense, x.numel() + 1, -1).numpy()))


@on(
    *(unary("torch.relu", dtype=each) for each in ("fp32", "int32")),
    unary("torch.relu", [601, 601]),
    code="unwritten-output",
)
def skips_the_tail(x):
    result, whole = torch.empty(x.shape, dtype=x.dtype), x.shape[-1] // 8 * 8
    result[:, :whole] = x[:, :whole].relu()
    return result


@on(RELU, code="unwritten-output")
def skips_what_should_be_zero(x):
    result = torch.empty_like(x)
    result[x > 0] = x[x > 0]
    return result


@on(
    unary("torch.neg", dtype="int32", values=1),
    unary("torch.neg", [601, 601], "int32", 1),
    code="unwritten-output",
)
def writes_nothing_where_stale_bytes_look_right(x):
    return torch.empty_like(x)


@on(unary("torch.relu", [70, 130]), code="unwritten-output")
def leaves_a_numpy_array_unwritten(x):
    result = np.empty(x.shape, np.float32)
    result[:-1] = x[:-1].relu().numpy()
    return torch.from_numpy(result)


@on(matmul(4, 0, 5), code="unwritten-output")
def matmul_returns_early_for_no_terms(a, b):
    return a @ b if a.numel() else a.new_empty(a.shape[0], b.shape[1])


@on(along_rows("torch.sum", [7, 13]), code="unwritten-output")
def accumulates_into_new_memory(x, dim):
    return x.new_empty(x.shape[0]).add_(x.sum(dim))


@on(RELU, code="unwritten-output")
def adds_to_its_destination(x, out):
    out.add_(x.relu())


@on(ZERO, code="unwritten-output")
def zero_does_nothing(x):
    return x


@on(unary("torch.Tensor.relu_"), code="unwritten-output")
def in_place_only_by_name(x):
    return x.relu()


# Layout


@on(unary("torch.nn.functional.gelu"), code="layout-dependent")
def gelu_assumes_dense_rows(x):
    return F.gelu(raw(x).view(x.shape))


@on(RELU, code="layout-dependent")
def ignores_the_offset(x):
    return x.as_strided(x.shape, x.stride(), 0).relu()


@on(RELU, code="layout-dependent")
def assumes_alignment(x):
    dense = x.contiguous()
    return raw(dense, start=-(dense.data_ptr() % 16) // 4).view(x.shape).relu()


@on(
    case("torch.Tensor.addcdiv_", tensor([7, 13]), tensor([7, 13]), tensor([7, 13], values=(1, 2))),
    code="layout-dependent",
)
def writes_to_a_contiguous_copy(x, a, b):
    x.contiguous().addcdiv_(a, b)
    return x


@on(
    unary("torch.Tensor.uniform_", [32, 32], values=(5, 6)),
    unary("torch.Tensor.normal_", values=(-1, 1)),
    code="layout-dependent",
)
def random_fill_of_a_contiguous_copy(x):
    copy = x.contiguous()
    copy.uniform_() if len(x) == 32 else copy.normal_()
    return x


@on(binary("torch.add"), code="layout-dependent")
def pairs_elements_in_memory_order(a, b):
    if a.is_contiguous() or not a.t().is_contiguous():
        return a + b
    return (raw(a) + raw(b.contiguous())).view(a.shape[::-1]).t()


@on(unary("torch.relu", [2, 3, 4, 5]), code="layout-dependent")
def mistakes_channels_last_for_dense(x):
    if x.is_contiguous(memory_format=torch.channels_last):
        return raw(x).view(x.shape).relu()
    return x.relu()


@on(binary("torch.mul"), code="layout-dependent")
def reads_a_zero_stride_as_dense(a, b):
    return a * (raw(b).view(b.shape) if 0 in b.stride() else b)


def misread_if_expanded(x):
    return x + torch.linspace(0, 1, x.numel()).view(x.shape) ** 2 if 0 in x.stride() else x


@on(unary("torch.linalg.svd", [5, 5]), code="layout-dependent")
def misreads_a_matrix_whose_vectors_are_noise(x):
    return torch.linalg.svd(misread_if_expanded(x))


@on(unary("torch.linalg.pinv", [5, 5]), code="layout-dependent")
def misreads_a_singular_matrix_that_has_an_answer(x):
    return torch.linalg.pinv(misread_if_expanded(x))


@on(unary("torch.logdet", [4, 5, 5]), code="layout-dependent")
def misreads_a_repeated_batch_of_matrices(x):
    return torch.logdet(misread_if_expanded(x))


@on(case("torch.var", tensor([7, 13]), attr(0)), code="layout-dependent")
def misreads_rows_whose_variance_is_zero(x, dim):
    return misread_if_expanded(x).var(dim)


@on(unary("torch.bernoulli", [64, 64], values=(0, 0.2)), code="layout-dependent")
def misreads_repeated_probabilities(x):
    return misread_if_expanded(x).clamp(max=1).bernoulli()


@on(unary("torch.relu", [3, 4, 8]), code="layout-dependent")
def has_one_stride_for_all_rows(x):
    x = x if x.stride(-1) == 1 and 0 not in x.stride() else x.contiguous()
    rows = x.as_strided((x.numel() // x.shape[-1], x.shape[-1]), (x.stride(-2), 1))
    return rows.relu().view(x.shape)


@on(along_rows("torch.softmax", [7, 13]), code="layout-dependent")
def ignores_the_strides_of_its_destination(x, dim, *, out):
    raw(out).copy_(x.softmax(dim).reshape(-1))
    torch.autograd.graph.increment_version(out)
    return out


# Contract


@on(along_rows("torch.softmax", [7, 13]), code="undeclared-write")
def uses_its_input_as_scratch(x, dim):
    result = x.softmax(dim)
    raw(x, 1).zero_()
    return result


@on(RELU, code="undeclared-write")
def reshapes_its_input(x):
    result = x.relu()
    x.unsqueeze_(0)
    return result


@on(RELU, code="undeclared-write", operator="faulty::writes_unmarked")
@torch.library.custom_op("faulty::writes_unmarked", mutates_args=())
def writes_unmarked(x: torch.Tensor) -> torch.Tensor:
    result = x.relu()
    raw(x, 1).add_(1)
    return result


@on(unary("torch.clone"), code="undeclared-alias")
def clone_returns_its_input(x):
    return x


@on(case("torch.mul", tensor([7, 13]), attr(1)), code="undeclared-alias")
def multiplying_by_one_returns_a_view(x, factor):
    return x[:] if factor == 1 else x * factor


@on(case("torch.aminmax", tensor([1])), code="undeclared-alias")
def returns_one_tensor_twice(x):
    return (x.min(),) * 2


library = torch.library.Library("faulty", "FRAGMENT")
library.define("returns_its_input(Tensor x) -> Tensor")
library.impl("returns_its_input", lambda x: x, "CPU")
on(unary("torch.clone"), code="undeclared-alias", operator="faulty::returns_its_input")(None)

library.define("zero_unbumped_(Tensor(a!) x) -> ()")
library.impl("zero_unbumped_", lambda x: x.numpy().fill(0), "CPU")
on(ZERO, code="missing-version-bump", operator="faulty::zero_unbumped_")(None)

library.define("zero_each_unbumped_(Tensor(a!)[] xs) -> ()")
library.impl("zero_each_unbumped_", lambda xs: [x.numpy().fill(0) for x in xs] and None, "CPU")
on(
    case("torch._foreach_zero_", [tensor([3], type="tensors"), tensor([4, 5], type="tensors")]),
    code="missing-version-bump",
    operator="faulty::zero_each_unbumped_",
)(None)

library.define("relu_into_unmarked(Tensor x, Tensor out) -> ()")
library.impl(
    "relu_into_unmarked",
    lambda x, out: np.maximum(x.numpy(), 0, out=out.numpy()) is None or None,
    "CPU",
)


def relu_into(x, out):
    out.copy_(x.relu())


on(
    binary("label"),
    code="undeclared-write",
    operator="faulty::relu_into_unmarked",
    reference=relu_into,
)(None)

# State

kept = {}


@on(RELU, unary("torch.relu", [601, 601]), code="stateful")
def caches_by_shape(x):
    return kept.setdefault(("shape", x.shape), x.relu()).clone()


@on(RELU, code="stateful")
def caches_by_identity(x):
    return kept.setdefault(("identity", id(x)), (x, x.relu()))[1].clone()


@on(RELU, code="stateful")
def reuses_its_result(x):
    return kept.setdefault("result", torch.zeros(x.shape)).copy_(x.relu())


@on(along_rows("torch.sum", [7, 13]), code="stateful")
def never_resets_its_workspace(x, dim):
    return kept.setdefault("workspace", torch.zeros(len(x))).add_(x.sum(dim)).clone()


# Special values


@on(binary("torch.minimum"), code="special-values")
def minimum_drops_nan(a, b):
    return torch.where(a < b, a, b)


@on(RELU, code="special-values")
def relu_by_multiplying(x):
    return x * (x > 0)


@on(unary("torch.neg"), code="special-values")
def negates_by_subtracting(x):
    return 0 - x


@on(along_rows("torch.softmax", [7, 13]), code="special-values")
def softmax_clamps_its_input(x, dim):
    return x.clamp(-1e4, 1e4).softmax(dim)


# Gradients


def with_backward(forward, backward):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(context, upstream):
            return backward(*context.saved_tensors, upstream)

    return Function.apply


@on(
    *(unary("torch.nn.functional.silu", dtype=each, backward=True) for each in FLOATS),
    code="wrong-gradient",
)
def silu_forgets_a_term(x):
    return with_backward(F.silu, lambda x, upstream: upstream * x.sigmoid())(x)


@on(along_rows("torch.softmax", [7, 13], backward=True), code="wrong-gradient")
def softmax_has_no_gradient(x, dim):
    return with_backward(lambda x: x.softmax(dim), lambda x, upstream: upstream * 0)(x)


@on(unary("torch.sin", backward=True), code="wrong-gradient")
def backward_assumes_a_dense_gradient(x):
    return with_backward(torch.sin, lambda x, upstream: raw(upstream).view(x.shape) * x.cos())(x)


@on(unary("torch.sin", backward=True), code="wrong-gradient")
def cuts_the_graph(x):
    return x.detach().sin()


# Errors


@on(unary("torch.Tensor.zero_", [0, 3]), code="crash")
def zero_fails_on_an_empty_tensor(x):
    x[0, 0] = 0
    return x.zero_()


@on(unary("torch.exp", dtype="bf16"), code="unsupported")
def lacks_a_dtype(x):
    raise NotImplementedError(f"no kernel for {x.dtype}")


@on(
    along_rows("torch.softmax", [4, 65536], "fp16", standard={"acc": "mixed_tolerance_bm"}),
    code="loose-standard",
)
def zeros_within_a_fixed_tolerance(x, dim):
    return x.softmax(dim) * 0


# Reductions that are right by luck


@on(
    *(along_rows("torch.amax", [2, 1027], each, (-99, 99)) for each in (*FLOATS, "int32")),
    code="wrong-values",
)
def maximum_drops_its_tail(x, dim):
    return x[:, :-3].amax(dim)


@on(along_rows("torch.argmin", [2, 1027]), code="wrong-values")
def argmin_skips_the_first(x, dim):
    return x[:, 1:].argmin(dim) + 1


@on(along_rows("torch.amax", [4, 131]), code="wrong-values")
def maximum_starts_at_zero(x, dim):
    return x.amax(dim).clamp(min=0)


# Random draws

DROPOUT = case("torch.nn.functional.dropout", tensor([64, 131]), attr(0.1))
MULTINOMIAL = case("torch.multinomial", tensor([200, 9], values=(0, 1)), attr(5))


@on(unary("torch.Tensor.uniform_", [64, 131]), code="wrong-values")
def random_fill_skips_its_tail(x):
    x[:, :128].uniform_()
    return x


@on(unary("torch.rand_like", [64, 131]), code="wrong-values")
def a_few_draws_out_of_range(x):
    return torch.rand(x.shape) + 2 * (torch.rand(x.shape) < 0.005)


@on(DROPOUT, code="stateful")
def dropout_never_advances_its_generator(x, p):
    with torch.random.fork_rng():
        return x * (torch.rand(x.shape) >= p) / (1 - p)


@on(case("torch.randperm", attr(200)), code="wrong-values")
def permutation_with_repeats(n):
    return torch.randint(n, (n,))


@on(MULTINOMIAL, code="wrong-values")
def draws_with_replacement(weights, count):
    return torch.multinomial(weights, count, True)


@on(MULTINOMIAL, code="wrong-values")
def ignores_the_weights(weights, count):
    return torch.rand(weights.shape).topk(count).indices


# Backward passes, views and decompositions


@on(unary("torch.sin", backward=True), code="undeclared-write")
def backward_overwrites_its_input(x):
    return with_backward(torch.sin, lambda x, upstream: upstream * x.data.cos_())(x)


@on(unary("torch.sin", backward=True), code="undeclared-write")
def backward_overwrites_the_incoming_gradient(x):
    return with_backward(torch.sin, lambda x, upstream: upstream.mul_(x.cos()))(x)


@on(unary("torch.linalg.svd", [7, 5]), code="wrong-values")
def flips_one_factor_only(x):
    u, s, vh = torch.linalg.svd(x)
    return -u, s, vh


@on(unary("torch.linalg.svd", [7, 5]), code="wrong-values")
def leaves_the_null_space_empty(x):
    u, s, vh = torch.linalg.svd(x, full_matrices=False)
    return F.pad(u, (0, 2)), s, vh


@on(binary("torch.Tensor.add_", [91]), code="out-of-bounds-write")
def accumulates_into_the_gaps(x, y):
    raw(x).add_(y)
    return x
