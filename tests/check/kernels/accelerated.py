"""Right kernels that round as those on an accelerator do, each with a reference and an example."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F

BF16, FP16, FP8 = torch.bfloat16, torch.float16, torch.float8_e4m3fn


@dataclass
class Imitation:
    kernel: object
    reference: object
    example: object  # a function that returns the arguments
    precision: str | None

    def __str__(self):
        return self.kernel.__name__


IMITATIONS = []


def imitates(reference, example, precision=None):
    def add(kernel):
        IMITATIONS.append(Imitation(kernel, reference, example, precision))
        return kernel

    return add


def normal(*shapes, dtype=torch.float32, grad=False):
    return lambda: [torch.randn(shape).to(dtype).requires_grad_(grad) for shape in shapes]


def cut(x, bits):
    """Towards zero, to so many bits after the leading one."""
    return (x.float().contiguous().view(torch.int32) & -(1 << (23 - bits))).view(torch.float32)


def fast_exp(x):
    return cut(torch.exp2(x * math.log2(math.e)), 22)


def function_of(forward, backward):
    """`forward` returns the result, and then what `backward` needs."""

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context, *tensors):
            result, *saved = forward(*tensors)
            context.save_for_backward(*saved)
            return result

        @staticmethod
        def backward(context, upstream):
            return backward(upstream.float(), *context.saved_tensors)

    return Function.apply


# Reductions


def softmax(x):
    return x.float().softmax(-1).to(x.dtype)


@imitates(softmax, normal((5, 700)))
def online_softmax(x):
    peak, total = torch.full((len(x), 1), -1e30), 0
    for block in x.float().split(64, -1):
        before, peak = peak, peak.maximum(block.amax(-1, keepdim=True))
        total = total * fast_exp(before - peak) + fast_exp(block - peak).sum(-1, keepdim=True)
    return (fast_exp(x - peak) * total.reciprocal()).to(x.dtype)


def layer_norm(x, weight):
    return F.layer_norm(x, weight.shape, weight)


@imitates(layer_norm, normal((6, 300), (300,)))
def layer_norm_by_merged_moments(x, weight):
    count = mean = squares = 0
    for block in x.float().split(32, -1):
        size, centre = block.shape[-1], block.mean(-1, keepdim=True)
        step, count = centre - mean, count + size
        mean = mean + step * (size / count)
        squares += (block - centre).square().sum(-1, True) + step**2 * (size - size**2 / count)
    return ((x - mean) * cut((squares / count + 1e-5).rsqrt(), 22) * weight).to(x.dtype)


def total(x):
    return x.sum(-1)


@imitates(total, normal((4096,), dtype=BF16))
def sum_in_two_stages(x):
    return torch.stack([block.sum(-1) for block in x.split(256, -1)]).sum(0)


@imitates(torch.dot, normal((777,), (777,), dtype=BF16))
def dot_of_rounded_products(a, b):
    return (a * b).sum()


def pooled(rows, index):
    return rows.new_zeros(4, rows.shape[1]).index_add(0, index, rows)


@imitates(pooled, lambda: [torch.randn(900, 8), torch.randint(4, (900,))])
def atomics_in_any_order(rows, index):
    order = torch.randperm(len(index), generator=torch.Generator().manual_seed(1))
    return pooled(rows[order].float(), index[order]).to(rows.dtype)


def recurrence(x, gate):
    state, states = 0, []
    for value, keep in zip(x.float(), gate.float().sigmoid(), strict=True):
        states.append(state := keep * state + value)
    return torch.stack(states).to(x.dtype)


@imitates(recurrence, normal((40, 8), (40, 8)))
def associative_scan(x, gate):
    value, keep = x.float(), gate.float().sigmoid()
    for step in (2**power for power in range(len(x).bit_length())):
        value = value + keep * F.pad(value, (0, 0, step, 0))[: len(x)]
        keep = keep * F.pad(keep, (0, 0, step, 0))[: len(x)]
    return value.to(x.dtype)


def normed_product(x, weight):
    return F.group_norm(x @ weight, weight.shape[1] // 4)


@imitates(normed_product, normal((96, 384), (384, 64)))
def tiled_product_then_group_norm(x, weight):
    tiles = zip(x.float().split(8, 1), weight.float().split(8), strict=True)
    groups = sum(left @ right for left, right in tiles).unflatten(1, (-1, 4))
    centred = groups - groups.mean(-1, keepdim=True)
    return (centred / (centred.square().mean(-1, True) + 1e-5).sqrt()).flatten(1).to(x.dtype)


# Narrow intermediates of narrow kernels


def attention(q, k, v):
    return F.scaled_dot_product_attention(q.float(), k.float(), v.float()).to(q.dtype)


@imitates(attention, normal((3, 24), (200, 24), (200, 24), dtype=BF16))
def attention_with_a_scaled_query(q, k, v):
    scores = (q * (math.log2(math.e) / math.sqrt(q.shape[-1]))).float() @ k.float().T
    powers = (scores - scores.amax(-1, keepdim=True)).exp2()
    return (powers.to(v.dtype).float() @ v.float() / powers.sum(-1, keepdim=True)).to(v.dtype)


def gated_mlp(x, gate, up):
    return (F.silu(x.float() @ gate.float()) * (x.float() @ up.float())).to(x.dtype)


@imitates(gated_mlp, normal((9, 48), (48, 40), (48, 40), dtype=BF16))
def mlp_that_stores_each_step(x, gate, up):
    return F.silu(x @ gate) * (x @ up)


def rms_norm(x, weight):
    return F.rms_norm(x.float(), weight.shape, weight.float(), 1e-6).to(x.dtype)


@imitates(rms_norm, normal((7, 96), (96,), dtype=FP16))
def rms_norm_rounded_before_its_weight(x, weight):
    return weight * (x * (x.float().square().mean(-1, True) + 1e-6).rsqrt()).to(x.dtype)


def turned(x, angles):
    first, second = x.to(angles.dtype).chunk(2, -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1).to(x.dtype)


def angles_of(x, dtype):
    half = x.shape[1] // 2
    positions = torch.arange(3000, 3000 + len(x), dtype=dtype)
    return positions[:, None] * 500.0 ** -(torch.arange(half, dtype=dtype) / half)


def rope(x):
    return turned(x, angles_of(x, torch.float64))


@imitates(rope, normal((20, 48)))
def rope_with_fp32_angles(x):
    return turned(x, angles_of(x, torch.float32))


# Fast functions, losses and optimizers


@imitates(F.silu, normal((30, 70)))
def silu_by_fast_exp(x):
    return (x * cut((1 + fast_exp(-x.float())).reciprocal(), 22)).to(x.dtype)


def softplus(x):
    return x.clamp(min=0) + (1 + (-x.abs()).exp()).log()


@imitates(softplus, normal((30, 70)))
def softplus_by_log2(x):
    return (x.clamp(min=0) + (1 + fast_exp(-x.float().abs())).log2() * math.log(2)).to(x.dtype)


@imitates(F.cross_entropy, lambda: [torch.randn(6, 500), torch.randint(500, (6,))])
def loss_by_logsumexp(logits, target):
    losses = logits.float().logsumexp(1) - logits.gather(1, target[:, None])[:, 0]
    return (losses / len(target)).sum().to(logits.dtype)


def divergence(x, y):
    return F.kl_div(x.log_softmax(-1), y.log_softmax(-1), reduction="batchmean", log_target=True)


@imitates(divergence, lambda: [x := torch.randn(4, 300), x + 0.01 * torch.randn(4, 300)])
def divergence_of_close_logits(x, y):
    shift = x.float().logsumexp(-1) - y.float().logsumexp(-1)
    return ((y.float().softmax(-1) * (y.float() - x)).sum(-1) + shift).mean().to(x.dtype)


def adam(weight, gradient, mean, root):
    mean, square = mean.lerp(gradient, 0.1), 0.999 * root**2 + 0.001 * gradient**2
    step = mean / 0.271 / ((square / 0.003).sqrt() + 1e-8)
    return weight * (1 - 1e-4) - 1e-3 * step, mean, square


@imitates(adam, normal(*[(500,)] * 4))
def fused_adam(*tensors):
    weight, gradient, mean, root = (each.float() for each in tensors)
    mean, square = 0.9 * mean + 0.1 * gradient, root**2 + 0.001 * (gradient**2 - root**2)
    step = mean * (1e-3 / 0.271) / (square.sqrt() * 0.003**-0.5 + 1e-8)
    return [each.to(tensors[0].dtype) for each in (weight - 1e-4 * weight - step, mean, square)]


# Ties


def to_int8(x, by_reciprocal=False):
    peak = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-6)
    return (x * (127 / peak) if by_reciprocal else x / (peak / 127)).round(), peak / 127


def fake_int8(x):
    return torch.mul(*to_int8(x))


@imitates(fake_int8, normal((64, 200), dtype=BF16))
def fake_int8_by_reciprocal(x):
    return torch.mul(*to_int8(x, by_reciprocal=True))


def int8_product(x, weight):
    (left, rows), (right, columns) = to_int8(x), to_int8(weight)
    return (left * rows) @ (right * columns).T


@imitates(int8_product, normal((48, 256), (40, 256), dtype=BF16))
def int8_product_scaled_last(x, weight):
    (left, rows), (right, columns) = to_int8(x, True), to_int8(weight, True)
    return (left.int() @ right.int().T) * rows * columns.T


def to_fp8(x):
    return (x.float() / 0.012).clamp(-448, 448).to(FP8)


@imitates(to_fp8, lambda: [torch.randint(-400, 400, (40, 50)) * 0.012])
def fp8_by_reciprocal(x):
    return (x.float() * (1 / 0.012)).clamp(-448, 448).to(FP8)


def fp8_product(a, b):
    return ((to_fp8(a).float() * 0.012) @ (to_fp8(b).float() * 0.012)).bfloat16()


@imitates(fp8_product, normal((20, 128), (128, 24), dtype=BF16))
def fp8_product_scaled_last(a, b):
    return (fp8_by_reciprocal(a).float() @ fp8_by_reciprocal(b).float() * 0.012**2).bfloat16()


def tenths():
    return [torch.randint(-50, 50, (30, 40)) * 0.1]


@imitates(lambda x: ((x / 0.3).floor().long(), x / 0.1 >= 7), tenths)
def buckets_by_reciprocal(x):
    return (x * (1 / 0.3)).floor().long(), x >= 0.7


def nearest(x):
    return (x[:, None, :3] - x[None, :, 3:6]).square().sum(-1).argmin(-1)


@imitates(nearest, lambda: [torch.randint(-3, 4, (60, 6)) * 0.1])
def nearest_by_a_product(x):
    points, codes = x[:, :3].float(), x[:, 3:6].float()
    return (codes.square().sum(-1) - 2 * points @ codes.T).argmin(-1)


def routed(x):
    return (x.unflatten(1, (10, 4)).sum(-1) * 0.3).topk(3).indices


@imitates(routed, lambda: [torch.randint(-3, 4, (200, 40)) * 0.1])
def routing_that_scales_first(x):
    return (x.float() * 0.3).unflatten(1, (10, 4)).flip(-1).sum(-1).topk(3).indices


# Gradients near zero


def _norm_forward(x, weight):
    centred = x.float() - x.float().mean(-1, keepdim=True)
    rstd = (centred.square().mean(-1, keepdim=True) + 1e-5).rsqrt()
    return (centred * rstd * weight).to(x.dtype), centred * rstd, rstd, weight


def _norm_backward(upstream, normed, rstd, weight):
    mean = (upstream * weight).mean(-1, keepdim=True)
    along = (upstream * weight * normed).mean(-1, keepdim=True)
    gradient = upstream * rstd * weight - (normed * along + mean) * rstd
    return gradient.to(weight.dtype), (upstream * normed).sum(0).to(weight.dtype)


@imitates(layer_norm, normal((9, 1), (1,), grad=True))
@imitates(layer_norm, normal((9, 2), (2,), grad=True))
@imitates(layer_norm, normal((9, 80), (80,), dtype=BF16, grad=True))
def layer_norm_with_its_own_backward(x, weight):
    return function_of(_norm_forward, _norm_backward)(x, weight)


def saturated(dtype):
    return lambda: [(torch.randn(6, 5) * 3 + 20 * torch.eye(6, 5)).to(dtype).requires_grad_()]


@imitates(softmax, saturated(torch.float32))
@imitates(softmax, saturated(BF16))
def softmax_that_saves_its_result(x):
    def backward(upstream, y):
        return (upstream * y - y * (upstream * y).sum(-1, keepdim=True)).to(y.dtype)

    return function_of(lambda x: [online_softmax(x)] * 2, backward)(x)


def tanh(x):
    return x.float().tanh().to(x.dtype)


@imitates(tanh, lambda: [(torch.rand(8, 40) * 3 + 5).requires_grad_()])
@imitates(tanh, lambda: [(torch.rand(8, 40) + 2).bfloat16().requires_grad_()])
def tanh_that_saves_its_result(x):
    def forward(x):
        return [(2 * (2 * x.float()).sigmoid() - 1).to(x.dtype)] * 2

    def backward(upstream, y):
        return (upstream * (1 - y.float() ** 2)).to(y.dtype)

    return function_of(forward, backward)(x)


# Narrower than their dtypes


def product(a, b):
    return a @ b


def _cut_product(a, b):
    return cut(a, 10) @ cut(b, 10)


@imitates(product, normal((1, 300), (300, 1), grad=True), "tf32")
@imitates(product, normal((24, 100), (100, 20), grad=True), "tf32")
def product_of_cut_operands(a, b):
    def backward(upstream, a, b):
        return _cut_product(upstream, b.T), _cut_product(a.T, upstream)

    return function_of(lambda a, b: (_cut_product(a, b), a, b), backward)(a, b)


@imitates(attention, normal((40, 32), (90, 32), (90, 32)), "tf32")
def attention_of_cut_operands(q, k, v):
    return _cut_product((_cut_product(q, k.T) / math.sqrt(q.shape[1])).softmax(-1), v)


@imitates(product, normal((12, 1024), (1024, 12), dtype=FP16), "fp16")
def product_with_a_narrow_total(a, b):
    return sum(left @ right for left, right in zip(a.split(2, 1), b.split(2), strict=True))


@imitates(total, normal((32, 4096), dtype=BF16), "bf16")
def sum_with_a_narrow_total(x):
    return sum(x.unflatten(-1, (-1, 8)).sum(-1).unbind(-1))


@imitates(gated_mlp, normal((9, 48), (48, 40), (48, 40)), "bf16")
def mlp_under_autocast(x, gate, up):
    return mlp_that_stores_each_step(x.bfloat16(), gate.bfloat16(), up.bfloat16()).to(x.dtype)


@imitates(product, normal((24, 100), (100, 20), dtype=BF16), "fp8")
def product_in_fp8(a, b):
    left, right = (each.float().abs().max().clamp(min=1e-30) / 448 for each in (a, b))
    whole = (a.float() / left).to(FP8).float() @ (b.float() / right).to(FP8).float()
    return (whole * left * right).to(a.dtype)
