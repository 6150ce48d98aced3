"""Right kernels, written another way than the reference is."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from support import attr, case, tensor

from kernels import Samples, raw
from kernels.faulty import (
    FLOATS,
    MULTINOMIAL,
    along_rows,
    binary,
    layer_norm,
    matmul,
    unary,
    with_backward,
)

SOUND = Samples()
on = SOUND.on


def in_fp32(function):
    def kernel(*args, **kwargs):
        wide = [each.float() if torch.is_tensor(each) else each for each in args]
        return function(*wide, **kwargs).to(args[0].dtype)

    kernel.__name__, kernel.__module__ = function.__name__, function.__module__
    return kernel


@on(
    *(
        unary("torch.sum", [size], "fp32", values)
        for size in (17, 1000, 1_000_000)
        for values in ((0, 1), (-1, 1))
    ),
    unary("torch.sum", [5000], values=0.1),
    unary("torch.sum", [4096], "fp16"),
    unary("torch.sum", [4096], "bf16"),
)
@in_fp32
def sum_by_a_plain_loop(x):
    return torch.tensor(np.cumsum(x.reshape(-1).numpy(), dtype=np.float32)[-1])


@on(*(along_rows("torch.mean", [64, 4099], each, (0, 2)) for each in FLOATS))
@in_fp32
def mean_from_the_back(x, dim):
    return torch.from_numpy(
        np.cumsum(x.flip(dim).numpy(), dim)[:, -1] * np.float32(1 / x.shape[dim])
    )


@on(*(matmul(33, 1000, 17, each) for each in FLOATS), matmul(1, 4096, 1), matmul(4, 0, 5))
@in_fp32
def matmul_by_split_k(a, b):
    parts = (a[:, k : k + 64] @ b[k : k + 64] for k in range(0, a.shape[1], 64))
    return sum(parts, a.new_zeros(len(a), b.shape[1]))


@on(matmul(16, 2048, 16))
def matmul_by_outer_products(a, b):
    total = a.new_zeros(len(a), b.shape[1])
    for k in range(a.shape[1]):
        total.addcmul_(a[:, k, None], b[k])
    return total


@on(
    *(along_rows("torch.softmax", [4, 5000], each) for each in FLOATS),
    along_rows("torch.softmax", [64, 50], values=(-100, 100)),
    along_rows("torch.softmax", [16, 33], backward=True),
)
@in_fp32
def softmax_by_powers_of_two(x, dim):
    powers = ((x - x.amax(dim, keepdim=True)) * math.log2(math.e)).exp2()
    return powers * powers.sum(dim, keepdim=True).reciprocal()


@on(*(along_rows("torch.log_softmax", [16, 1000], each, (-20, 20)) for each in FLOATS))
@in_fp32
def log_softmax_in_two_steps(x, dim):
    shifted = x - x.amax(dim, keepdim=True)
    return shifted - shifted.exp().sum(dim, keepdim=True).log()


@on(
    *(layer_norm([32, 768], each) for each in FLOATS),
    layer_norm([32, 256], values=(999, 1001)),
    layer_norm([8, 100]) | {"backward": True},
)
@in_fp32
def layer_norm_in_two_passes(x, shape):
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt()


@on(along_rows("torch.var", [16, 300]), along_rows("torch.var", [16, 300], values=(100, 101)))
def variance_by_welford(x, dim):
    mean, squares = torch.zeros(len(x)), torch.zeros(len(x))
    for count, column in enumerate(x.unbind(dim), 1):
        step = column - mean
        mean = mean + step / count
        squares = squares + step * (column - mean)
    return squares / (count - 1)


@on(*(unary("torch.nn.functional.gelu", [64, 64], each, (-8, 8)) for each in FLOATS))
@in_fp32
def gelu_by_erf(x):
    return 0.5 * x * (1 + torch.erf(x / math.sqrt(2)))


@on(*(unary("torch.nn.functional.silu", [64, 64], each, (-10, 10)) for each in ("fp16", "bf16")))
def silu_rounded_twice(x):
    return x * x.sigmoid()


@on(unary("torch.sigmoid", [64, 64], values=(-20, 20)))
def sigmoid_by_tanh(x):
    return 0.5 * (0.5 * x).tanh() + 0.5


@on(unary("torch.tanh", [64, 64]))
def tanh_by_exp(x):
    return 1 - 2 / ((2 * x).exp() + 1)


@on(*(unary("torch.exp", [64, 64], each, (-10, 10)) for each in FLOATS))
def exp_in_numpy(x):
    return torch.from_numpy(np.exp(x.double().numpy())).to(x.dtype)


@on(case("torch.div", tensor([64, 64]), tensor([64, 64], values=(1, 2))))
def divides_by_the_reciprocal(a, b):
    return a * b.reciprocal()


@on(along_rows("torch.cumsum", [8, 1024]), along_rows("torch.cumsum", [8, 1024], "fp16", (0, 1)))
@in_fp32
def cumsum_by_doubling(x, dim):
    for step in (2**power for power in range(x.shape[dim].bit_length())):
        x = x + F.pad(x, (step, 0))[..., : x.shape[dim]]
    return x


@on(
    *(
        case("torch.nn.functional.conv2d", tensor([2, 8, 12, 12], each), tensor([4, 8, 3, 3], each))
        for each in FLOATS
    )
)
@in_fp32
def convolution_by_unfolding(x, weight):
    return (weight.flatten(1) @ F.unfold(x, 3)).unflatten(-1, (10, 10))


@on(
    *(
        case(
            "torch.nn.functional.scaled_dot_product_attention",
            *[tensor([2, 2, 40, 32], each, (-1, 1))] * 3,
        )
        for each in FLOATS
    )
)
def attention_with_rounded_weights(q, k, v):
    weights = (q.float() @ k.float().mT / math.sqrt(q.shape[-1])).softmax(-1)
    return (weights.to(v.dtype).float() @ v.float()).to(v.dtype)


@on(
    case("torch.sort", tensor([8, 40], "int32", (0, 3))),
    case("torch.sort", tensor([8, 400], "bf16")),
)
def sort_with_ties_reversed(x):
    values, indices = x.flip(-1).sort(stable=True)
    return values, x.shape[-1] - 1 - indices


@on(
    case("torch.topk", tensor([8, 400], "bf16"), attr(20)),
    case("torch.topk", tensor([8, 40], "int8", (0, 3)), attr(5)),
)
def topk_by_sorting(x, k):
    values, indices = x.flip(-1).sort(descending=True, stable=True)
    return values[..., :k], x.shape[-1] - 1 - indices[..., :k]


@on(*(case("torch.nn.functional.dropout", tensor(shape), attr(0.25)) for shape in ([64, 64], [5])))
def dropout_from_another_generator(x, p):
    return x * torch.from_numpy(np.random.default_rng().random(x.shape) > p) / (1 - p)


@on(unary("torch.randn_like", [64, 64]), unary("torch.randn_like", [3]))
def normal_by_box_and_muller(x):
    first, second = 1 - torch.rand(2, *x.shape)
    return (-2 * first.log()).sqrt() * (2 * math.pi * second).cos()


@on(unary("torch.empty_like"))
def empty_that_is_zero(x):
    return torch.zeros_like(x)


@on(
    unary("torch.Tensor.zero_"),
    unary("torch.Tensor.zero_", [0, 3]),
    unary("torch.Tensor.zero_", []),
)
def zero_by_address(x):
    if not x.is_contiguous():
        return x.fill_(0)
    raw(x).zero_()
    torch.autograd.graph.increment_version(x)
    return x


@on(unary("torch.relu"))
def refuses_what_is_not_dense(x):
    if not x.is_contiguous() or x.data_ptr() % 16:
        raise ValueError("x must be contiguous and aligned")
    return raw(x).view(x.shape).clamp(min=0)


@on(binary("torch.add"))
def adds_into_a_destination(a, b, out):
    torch.add(b, a, out=out)


@on(binary("torch.add"))
def computes_in_a_padded_buffer(a, b):
    padded = a.new_empty(len(a), 16)
    padded[:, : a.shape[1]] = a
    return padded[:, : a.shape[1]].add_(b)


workspace = torch.zeros(1000)


@on(unary("torch.exp"))
def keeps_a_workspace(x):
    return workspace[: x.numel()].view(x.shape).copy_(x).exp()


@on(*(unary("torch.nn.functional.silu", dtype=each, backward=True) for each in FLOATS))
def silu_with_its_own_backward(x):
    def backward(x, upstream):
        sigmoid = x.float().sigmoid()
        return (upstream * sigmoid * (1 + x * (1 - sigmoid))).to(x.dtype)

    return with_backward(F.silu, backward)(x)


@on(unary("torch.relu", [64, 64], "bf16", (-1, 1), backward=True))
def relu_by_clamping(x):
    return x.clamp(min=0)


@on(binary("torch.Tensor.add_"), operator="sound::add_")
@torch.library.custom_op("sound::add_", mutates_args=["a"])
def add_(a: torch.Tensor, b: torch.Tensor) -> None:
    np.add(a.numpy(), b.numpy(), out=a.numpy())


INDICES = tensor([6, 20], "int64", (0, 3))


@on(case("torch.scatter", tensor([6, 9]), attr(1), INDICES, tensor([6, 20])))
def scatter_where_the_first_write_wins(x, dim, index, source):
    return x.scatter(dim, index.flip(dim), source.flip(dim))


@on(
    case(
        "torch.Tensor.index_copy_",
        tensor([9, 5]),
        attr(0),
        INDICES | {"shape": [6]},
        tensor([6, 5]),
    )
)
def index_copy_from_the_back(x, dim, index, source):
    return x.index_copy_(dim, index.flip(0), source.flip(dim))


@on(case("torch.index_put", tensor([9, 5]), [INDICES | {"type": "tensors"}], tensor([6, 20, 5])))
def index_put_from_the_back(x, indices, values):
    return x.index_put([indices[0].flip(0, 1)], values.flip(0, 1))


@on(*(along_rows("torch.cumsum", [2, 4099], values=(0, 1)) | {"id": each} for each in (3, 11)))
def scan_in_a_plain_loop(x, dim):
    return torch.from_numpy(np.cumsum(x.numpy(), dim, dtype=np.float32))


@on(*(unary("torch.linalg.svd", shape) for shape in ([7, 5], [5, 7], [3, 4, 4])))
def svd_of_the_transpose(x):
    u, s, vh = torch.linalg.svd(x.mT)
    return -vh.mT, s, -u.mT


@on(unary("torch.linalg.qr", [7, 5]), unary("torch.linalg.qr", [7, 5], "complex64"))
def qr_with_a_positive_diagonal(x):
    q, r = torch.linalg.qr(x)
    phases = r.diagonal().sgn()
    return q * phases, phases.conj()[:, None] * r


@on(unary("torch.linalg.eigh", [6, 6]))
def eigenvectors_with_other_signs(x):
    values, vectors = torch.linalg.eigh(x)
    return values, vectors * vectors[0].sign()


def moved_unless_dense(x):
    """A second code path rounds otherwise, and an expanded matrix, being singular, shows it."""
    return x if x.is_contiguous() else x.nextafter(x.mT)


@on(*(unary("torch.logdet", [size, size]) for size in (2, 5, 12)))
def logdet_with_a_last_bit_moved_unless_dense(x):
    return torch.logdet(moved_unless_dense(x))


@on(*(unary("torch.linalg.slogdet", [5, 5]) | {"id": each} for each in range(4)))
def slogdet_with_a_last_bit_moved_unless_dense(x):
    return torch.linalg.slogdet(moved_unless_dense(x))


@on(*(unary("torch.linalg.svd", [3, 3]) | {"id": each} for each in range(3)))
def svd_with_a_last_bit_moved_unless_dense(x):
    return torch.linalg.svd(moved_unless_dense(x))


@on(*(unary("torch.linalg.eigh", [40, 40], "fp64") | {"id": each} for each in range(3)))
def eigenvectors_of_a_scaled_matrix(x):
    values, vectors = torch.linalg.eigh(x / 3)
    return values * 3, vectors


@on(*(MULTINOMIAL | {"id": each} for each in range(4)))
def multinomial_by_gumbel_noise(weights, count):
    return (weights.log() - (-torch.rand(weights.shape).log()).log()).topk(count).indices


@on(case("torch.randperm", attr(200)), case("torch.randperm", attr(3)))
def permutation_by_sorting(n):
    return torch.rand(n).argsort()


@on(*(along_rows("torch.amax", [3, 131], each) for each in (*FLOATS, "int8")))
def maximum_by_blocks(x, dim):
    return torch.stack([block.amax(dim) for block in x.split(32, dim)]).amax(0)
