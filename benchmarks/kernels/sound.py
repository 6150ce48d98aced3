"""Sixteen sound kernels: CPU emulations of how GPU kernels compute.

Like real kernels, they do not validate their arguments. The docstring of each reference says what
is legal; beyond that, shapes must agree, tensors are not empty and the values read are finite.
`precision` is the narrowest type that the arithmetic passes through, where the dtypes of the
arguments do not already say so. `overwrites` names the parameters that are used as scratch. These
and `why` are model-labelled. For a case NAME the module also holds NAME_kernel, NAME_reference and
NAME_example; in the two module cases the first two are nn.Module instances with equal weights.

Run the file to compare each kernel with an fp64 run of its reference.
"""

import copy
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn

LOG2E, LN2 = 1 / math.log(2), math.log(2)


@dataclass(frozen=True)
class Sound:
    kernel: Callable
    reference: Callable
    example: Callable[[], tuple[tuple, dict]]
    why: str
    precision: str | None
    overwrites: tuple[str, ...]


SOUND: dict[str, Sound] = {}


def register(name, why, precision=None, overwrites=()):
    parts = (globals()[f"{name}_{role}"] for role in ("kernel", "reference", "example"))
    SOUND[name] = Sound(*parts, why, precision, overwrites)


def rng(seed):
    return torch.Generator().manual_seed(seed)


def normal(seed, *shape):
    return torch.randn(shape, generator=rng(seed))


def integers(seed, high, *shape):
    return torch.randint(high, shape, generator=rng(seed))


def int32(values):
    return torch.tensor(values, dtype=torch.int32)


def up(x):
    """In the accumulator's type: fp32, or fp64 for fp64."""
    return x if x.dtype == torch.float64 else x.float()


def build(module_class):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(7)
        return module_class()


def truncate_to_tf32(x):
    """A tensor core that is fed fp32 ignores the low 13 bits. Other dtypes pass unchanged."""
    if x.dtype != torch.float32:
        return up(x)
    kept = (x.detach().contiguous().view(torch.int32) >> 13 << 13).view(torch.float32)
    return x + (kept - x.detach())


def welford(values, tile):
    """Mean and biased variance along the last dimension, merged tile by tile as Chan et al. do."""
    count, mean, spread = 0, 0, 0
    for part in values.split(tile, -1):
        size = part.shape[-1]
        part_variance, part_mean = torch.var_mean(part, -1, correction=0, keepdim=True)
        delta, share = part_mean - mean, size / (count + size)
        spread = spread + part_variance * size + (delta * delta * (count * share) if count else 0)
        mean, count = mean + delta * share, count + size
    return mean, spread / count


# Attention


def paged_decode_kernel(q, k_cache, v_cache, block_table, seq_lens):
    page, group = k_cache.shape[1], q.shape[1] // k_cache.shape[2]
    out = q.new_empty(q.shape)
    for b, length in enumerate(seq_lens.tolist()):
        query = up(q[b]).unflatten(0, (-1, group)) * (LOG2E / math.sqrt(q.shape[2]))
        parts, tops, masses = [], [], []
        for at in torch.arange(length).split(32):
            pages = block_table[b, at // page].long()
            keys, values = (
                up(each[pages, at % page]).transpose(0, 1) for each in (k_cache, v_cache)
            )
            scores = query @ keys.mT
            tops.append(scores.amax(-1, keepdim=True))
            p = (scores - tops[-1]).exp2()
            masses.append(p.sum(-1, keepdim=True))
            parts.append(up(p.to(q.dtype)) @ values)
        rescale = (torch.stack(tops) - torch.stack(tops).amax(0)).exp2()
        total = (torch.stack(masses) * rescale).sum(0)
        out[b] = ((torch.stack(parts) * rescale).sum(0) * total.reciprocal()).flatten(0, 1)
    return out


def paged_decode_reference(q, k_cache, v_cache, block_table, seq_lens):
    """Lengths run from 1 to the table's capacity. Entries past a sequence's end are not read."""
    rows, group = [], q.shape[1] // k_cache.shape[2]
    for b, length in enumerate(seq_lens.tolist()):
        pages = block_table[b, : math.ceil(length / k_cache.shape[1])].long()
        k, v = (
            up(cache[pages]).flatten(0, 1)[:length].repeat_interleave(group, 1)
            for cache in (k_cache, v_cache)
        )
        scores = torch.einsum("hd,thd->ht", up(q[b]), k) / math.sqrt(q.shape[2])
        rows.append(torch.einsum("ht,thd->hd", scores.softmax(-1), v))
    return torch.stack(rows).to(q.dtype)


def paged_decode_example():
    caches = (normal(seed, 20, 16, 2, 32).half() for seed in (1, 2))
    table = torch.randperm(20, generator=rng(3))[:18].view(3, 6).int()
    return (normal(0, 3, 8, 32).half(), *caches, table, int32([90, 17, 64])), {}


register("paged_decode", "Flash decoding: splits of the keys, exp2, P in V's dtype, then a merge.")


def varlen_attention_kernel(q, k, v, cu_seqlens):
    out, scale = q.new_zeros(q.shape), LOG2E / math.sqrt(q.shape[2])
    for start, end in pairwise(cu_seqlens.tolist()):
        for row in range(start, end, 32):
            rows = torch.arange(row, min(row + 32, end))
            query = up(q[rows]).transpose(0, 1)
            top, mass, total = query.new_full((1,), -math.inf), 0, 0
            for column in range(row, start - 1, -32):  # from the diagonal backwards
                columns = torch.arange(column, min(column + 32, end))
                scores = query @ up(k[columns]).permute(1, 2, 0)
                scores = scores.masked_fill(columns > rows[:, None], -math.inf)
                new_top = torch.maximum(top, scores.detach().amax(-1, keepdim=True))
                p, rescale = ((scores - new_top) * scale).exp2(), ((top - new_top) * scale).exp2()
                mass, top = mass * rescale + p.sum(-1, keepdim=True), new_top
                total = total * rescale + up(p.to(v.dtype)) @ up(v[columns]).transpose(0, 1)
            out[rows] = (total * mass.reciprocal()).transpose(0, 1).to(q.dtype)
    return out


def varlen_attention_reference(q, k, v, cu_seqlens):
    """Causal. cu_seqlens rises from 0 to len(q), and a sequence may be empty."""
    parts = []
    for start, end in pairwise(cu_seqlens.tolist()):
        qs, ks, vs = (up(each[start:end]).transpose(0, 1) for each in (q, k, v))
        future = torch.ones(end - start, end - start, dtype=torch.bool).triu(1)
        scores = (qs @ ks.mT / math.sqrt(q.shape[2])).masked_fill(future, -math.inf)
        parts.append((scores.softmax(-1) @ vs).transpose(0, 1))
    return torch.cat(parts).to(q.dtype)


def varlen_attention_example():
    qkv = (normal(seed, 128, 2, 32).bfloat16() for seed in range(3))
    return (*qkv, int32([0, 20, 91, 128])), {}


register("varlen_attention", "Online softmax over key tiles in reverse, with P in V's dtype.")


def rope_table_kernel(x, positions, base=10000.0):
    half = x.shape[-1] // 2
    angles = positions.double()[:, None, None] * base ** (-torch.arange(half).double() / half)
    cos, sin = (each.half().to(up(x).dtype) for each in (angles.cos(), angles.sin()))
    left, right = up(x).chunk(2, -1)
    return torch.cat([left * cos - right * sin, right * cos + left * sin], -1).to(x.dtype)


def rope_table_reference(x, positions, base=10000.0):
    """x is [tokens, heads, even size]. Positions are not negative, and the base is positive."""
    size = x.shape[-1]
    angles = torch.outer(positions.double(), base ** (-torch.arange(0, size, 2).double() / size))
    turned = torch.complex(*x.double().chunk(2, -1)) * torch.exp(1j * angles)[:, None]
    return torch.cat([turned.real, turned.imag], -1).to(x.dtype)


def rope_table_example():
    return (normal(0, 24, 4, 32), integers(1, 4096, 24)), {}


register("rope_table", "The angles are exact; their sines and cosines are stored in fp16.", "fp16")


# Gathers, scatters and routing


def embedding_bag_kernel(weight, indices, offsets, sample_weights):
    arrival = torch.randperm(len(indices), generator=rng(len(indices)))
    bags = torch.searchsorted(offsets.long().contiguous(), arrival, right=True) - 1
    rows = up(weight[indices[arrival].long()]) * up(sample_weights[arrival])[:, None]
    return rows.new_zeros(len(offsets), weight.shape[1]).index_add(0, bags, rows).to(weight.dtype)


def embedding_bag_reference(weight, indices, offsets, sample_weights):
    """Offsets start at 0 and do not fall or pass len(indices). Indices are rows of weight."""
    sums = F.embedding_bag(
        indices, up(weight), offsets, mode="sum", per_sample_weights=up(sample_weights)
    )
    return sums.to(weight.dtype)


def embedding_bag_example():
    offsets = torch.tensor([0, 7, 40, 41, 130])
    return (normal(0, 50, 32), integers(1, 50, 200), offsets, normal(2, 200)), {}


register("embedding_bag", "One thread per index finds its bag, and adds to it by an fp32 atomic.")


def fused_moe_kernel(x, w_up, w_down, expert_ids, gates):
    flat = expert_ids.flatten().long()
    order, cursor = flat.argsort(stable=True), 0
    staged = x.new_zeros(len(flat), w_down.shape[1])
    for expert, count in enumerate(flat.bincount(minlength=len(w_up)).tolist()):
        for start in range(cursor, cursor + count, 16):
            slots = order[start : min(start + 16, cursor + count)]
            both = (up(x[slots // expert_ids.shape[1]]) @ up(w_up[expert]).T).to(x.dtype)
            gate, value = up(both).chunk(2, 1)
            hidden = (F.silu(gate) * value).to(x.dtype)
            scaled = up(hidden) @ up(w_down[expert]).T * up(gates.flatten()[slots])[:, None]
            staged[slots] = scaled.to(x.dtype)
        cursor += count
    return up(staged).unflatten(0, expert_ids.shape).sum(1).to(x.dtype)


def fused_moe_reference(x, w_up, w_down, expert_ids, gates):
    """Every id names an expert. An expert may get no token, or all of them."""
    gate, value = torch.einsum("td,efd->tef", up(x), up(w_up)).chunk(2, -1)
    every = torch.einsum("tef,edf->ted", F.silu(gate) * value, up(w_down))
    chosen = every[torch.arange(len(x))[:, None], expert_ids.long()]
    return (chosen * up(gates)[..., None]).sum(1).to(x.dtype)


def fused_moe_example():
    gates, ids = normal(3, 40, 6).softmax(1).topk(2)
    weights = (normal(1, 6, 96, 64) / 8).bfloat16(), (normal(2, 6, 64, 48) / 7).bfloat16()
    return (normal(0, 40, 64).bfloat16(), *weights, ids.int(), gates), {}


register("fused_moe", "Tokens are sorted by expert; each stage is stored in the dtype of x.")


# Products


def int4_matmul_kernel(x, packed, scales, group_of_row):
    nibbles = torch.stack([packed & 15, packed >> 4], 1).flatten(0, 1)
    total = 0
    for rows in group_of_row.argsort(stable=True).split(32):
        weights = (nibbles[rows].to(x.dtype) - 8) * scales[group_of_row[rows].long()].to(x.dtype)
        total = total + up(x[:, rows]) @ up(weights)
    return total.to(x.dtype)


def int4_matmul_reference(x, packed, scales, group_of_row):
    """A uint8 holds two rows, low nibble first. Groups are rows of scales, in any order.

    The dequantized weights are within the range of the dtype of x.
    """
    codes = torch.stack([packed % 16, packed // 16], 1).flatten(0, 1).long() - 8
    return (up(x) @ (codes * up(scales)[group_of_row.long()])).to(x.dtype)


def int4_matmul_example():
    packed = integers(1, 256, 64, 48).to(torch.uint8)
    scales = (0.01 + 0.01 * normal(2, 4, 48).abs()).half()
    groups = (torch.randperm(128, generator=rng(3)) // 32).int()
    return (normal(0, 8, 128).half(), packed, scales, groups), {}


register("int4_matmul", "Weights are dequantized to the dtype of x, and summed in group order.")


def fp8_matmul_kernel(a, b):
    def quantize(tile, dim):
        scale = (tile.detach().abs().amax(dim, keepdim=True) / 448).clamp(min=2.0**-126)
        scaled = tile / scale
        codes = scaled.detach().clamp(-448, 448).to(torch.float8_e4m3fn).to(tile.dtype)
        return scaled + (codes - scaled.detach()), scale

    total = 0
    for left, right in zip(up(a).split(64, 1), up(b).split(64, 0), strict=True):
        (left, row_scale), (right, column_scale) = quantize(left, 1), quantize(right, 0)
        total = total + left @ right * row_scale * column_scale
    return total.to(a.dtype)


def fp8_matmul_reference(a, b):
    """Two matrices."""
    return a @ b


def fp8_matmul_example():
    return (normal(0, 24, 256).bfloat16(), normal(1, 256, 40).bfloat16()), {}


register("fp8_matmul", "Operands go to e4m3 with a scale per 64 values; sums are in fp32.", "fp8")


def tf32_conv_kernel(x, weight, bias, stride=1, padding=1):
    image, taps = F.pad(truncate_to_tf32(x), (padding,) * 4), truncate_to_tf32(weight)
    windows = image.unfold(2, weight.shape[2], stride).unfold(3, weight.shape[3], stride)
    total = 0
    for i in range(weight.shape[2]):
        for j in range(weight.shape[3]):
            total = total + windows[..., i, j].movedim(1, -1) @ taps[:, :, i, j].T
    return (total + up(bias)).movedim(-1, 1).contiguous().to(x.dtype)


def tf32_conv_reference(x, weight, bias, stride=1, padding=1):
    """x is NCHW."""
    return F.conv2d(x, weight, bias, stride, padding)


def tf32_conv_example():
    return (normal(0, 2, 16, 14, 14), normal(1, 24, 16, 3, 3) / 12, normal(2, 24)), {"stride": 2}


register("tf32_conv", "An implicit GEMM, tap by tap, on tensor cores that truncate.", "tf32")


def winograd_conv_kernel(x, weight):
    new = up(x).new_tensor
    of_data = new([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
    of_filter = new([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
    back = new([[1, 1, 1, 0], [0, 1, -1, -1]])
    height, width = x.shape[2:]
    tiles = F.pad(up(x), (1, 1 + width % 2, 1, 1 + height % 2)).unfold(2, 4, 2).unfold(3, 4, 2)
    data, filters = of_data @ tiles @ of_data.T, of_filter @ up(weight) @ of_filter.T
    out = back @ torch.einsum("nchwij,kcij->nkhwij", data, filters) @ back.T
    out = out.transpose(3, 4).flatten(4).flatten(2, 3)
    return out[:, :, :height, :width].contiguous().to(x.dtype)


def winograd_conv_reference(x, weight):
    """x is NCHW, and the filters are 3x3."""
    return F.conv2d(x, weight, padding=1)


def winograd_conv_example():
    return (normal(0, 2, 8, 12, 12), normal(1, 16, 8, 3, 3) / 8), {}


register("winograd_conv", "Winograd F(2x2, 3x3) in fp32, as cuDNN chooses for 3x3 filters.")


# Scans


def block_cumsum_kernel(x):
    length = x.shape[-1]
    warps = F.pad(up(x), (0, -length % 32)).unflatten(-1, (-1, 32))
    for distance in (1, 2, 4, 8, 16):
        warps = warps + F.pad(warps[..., :-distance], (distance, 0))
    if length > 32:
        warps = warps + F.pad(block_cumsum_kernel(warps[..., :-1, -1]), (1, 0))[..., None]
    return warps.flatten(-2)[..., :length].contiguous().to(x.dtype)


def block_cumsum_reference(x):
    """Floating-point values, along the last dimension."""
    return x.cumsum(-1)


def block_cumsum_example():
    return (normal(0, 6, 1500),), {}


register("block_cumsum", "Shuffle scans of 32 lanes, then a scan of their totals, all in fp32.")


def selective_scan_kernel(x, dt, a, seq_idx):
    step = F.softplus(up(dt))
    decay, value = (step * (up(a) * LOG2E)).exp2(), step * up(x)
    continues = F.pad(seq_idx[1:] == seq_idx[:-1], (1, 0))
    decay, distance = decay * continues[:, None], 1
    while distance < len(x):
        value = value + decay * F.pad(value[:-distance], (0, 0, distance, 0))
        decay = decay * F.pad(decay[:-distance], (0, 0, distance, 0))
        distance *= 2
    return value.to(x.dtype)


def selective_scan_reference(x, dt, a, seq_idx):
    """`a` is not positive. The state starts from zero wherever seq_idx changes."""
    step, labels, rows = F.softplus(up(dt)), seq_idx.tolist(), []
    for t in range(len(x)):
        kept = (step[t] * up(a)).exp() * rows[-1] if t and labels[t] == labels[t - 1] else 0
        rows.append(kept + step[t] * up(x[t]))
    return torch.stack(rows).to(x.dtype)


def selective_scan_example():
    labels = torch.repeat_interleave(torch.tensor([30, 9, 57])).int()
    return (normal(0, 96, 16), normal(1, 96, 16) - 2, -normal(2, 16).exp(), labels), {}


register("selective_scan", "The recurrence is an associative scan, with decays from exp2.")


# Training


class WelfordLayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, bias, eps):
        mean, variance = welford(up(x), 64)
        rstd = (variance + eps).rsqrt()
        ctx.save_for_backward(x, weight, mean, rstd)
        return ((up(x) - mean) * rstd * up(weight) + up(bias)).to(x.dtype)

    @staticmethod
    def backward(ctx, grad):
        x, weight, mean, rstd = ctx.saved_tensors
        unit, scaled = (up(x) - mean) * rstd, up(grad) * up(weight)
        correction = unit * (unit * scaled).mean(-1, keepdim=True) + scaled.mean(-1, keepdim=True)

        def by_locks(terms):
            rows = terms.reshape(-1, x.shape[-1])
            slots = rows.new_zeros(8, x.shape[-1]).index_add(0, torch.arange(len(rows)) % 8, rows)
            return slots.sum(0).to(weight.dtype)

        grad_x = ((scaled - correction) * rstd).to(x.dtype)
        return grad_x, by_locks(up(grad) * unit), by_locks(up(grad)), None


def layer_norm_kernel(x, weight, bias, eps=1e-5):
    return WelfordLayerNorm.apply(x, weight, bias, eps)


def layer_norm_reference(x, weight, bias, eps=1e-5):
    """Over the last dimension."""
    return F.layer_norm(x, x.shape[-1:], weight, bias, eps)


def layer_norm_example():
    tensors = normal(0, 3, 20, 200), 1 + normal(1, 200) / 4, normal(2, 200)
    return tuple(each.requires_grad_() for each in tensors), {}


register("layer_norm", "Welford statistics; the parameters' gradients gather in eight buffers.")


def token_logprob_kernel(logits, tokens, temperature=1.0):
    rows = up(logits)
    top = rows.amax(1, keepdim=True)
    chosen = (rows.gather(1, tokens.long()[:, None]) - top)[:, 0] * (1 / temperature)
    powers = ((rows - top) * (LOG2E / temperature)).exp2()
    total = sum(tile.sum(1) for tile in powers.split(256, 1))
    if logits.is_contiguous() and not logits.requires_grad:
        logits.copy_(powers)  # staged for a sampler, to spare a buffer of the vocabulary's size
    return chosen - total.log2() * LN2


def token_logprob_reference(logits, tokens, temperature=1.0):
    """Tokens are columns of logits, and the temperature is positive."""
    return (up(logits) / temperature).log_softmax(1).gather(1, tokens.long()[:, None])[:, 0]


def token_logprob_example():
    return (3 * normal(0, 12, 1000), integers(1, 1000, 12)), {"temperature": 0.7}


register(
    "token_logprob",
    "exp2 and log2 with a folded temperature; the logits serve as the work buffer.",
    overwrites=("logits",),
)


def adamw_kernel(param, grad, mean, square, step, lr=1e-3, weight_decay=0.01, loss_scale=1.0):
    g = up(grad) * (1 / loss_scale)
    m = up(mean) + 0.1 * (g - up(mean))
    v = up(square) + 0.001 * (g * g - up(square))
    inverse1, inverse2 = (-1 / math.expm1(step * math.log(beta)) for beta in (0.9, 0.999))
    update = m * inverse1 * ((v * inverse2).sqrt() + 1e-8).reciprocal() + weight_decay * up(param)
    grad.copy_(update)  # as fused LAMB and its kin do
    mean.copy_(m)
    square.copy_(v)
    return param.copy_(up(param) - lr * update)


def adamw_reference(param, grad, mean, square, step, lr=1e-3, weight_decay=0.01, loss_scale=1.0):
    """Updates param, mean and square in place. The four tensors lie apart, and step >= 1."""
    g = up(grad) / loss_scale
    m, v = 0.9 * up(mean) + 0.1 * g, 0.999 * up(square) + 0.001 * g**2
    direction = m / (1 - 0.9**step) / ((v / (1 - 0.999**step)).sqrt() + 1e-8)
    mean.copy_(m)
    square.copy_(v)
    return param.copy_(up(param) * (1 - lr * weight_decay) - lr * direction)


def adamw_example():
    moments = normal(2, 24, 50) / 4, 0.01 + normal(3, 24, 50).square() / 50
    tensors = normal(0, 24, 50) / 50, 1000 * normal(1, 24, 50), *moments
    return tensors, {"step": 20, "loss_scale": 1000.0}


register(
    "adamw",
    "The same step by lerps and reciprocals; the update is left in the gradient's buffer.",
    overwrites=("grad",),
)


# Modules


class GatedMlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.value = nn.Linear(64, 160, bias=False), nn.Linear(64, 160, bias=False)
        self.down = nn.Linear(160, 64)

    def forward(self, x):
        return self.down(F.silu(self.gate(x)) * self.value(x))


class MixedPrecisionGatedMlp(GatedMlp):
    def forward(self, x):
        def operand(values):
            return values.bfloat16().float()

        out = self.down.bias.float()
        for start in range(0, 160, 64):
            tile = slice(start, start + 64)
            gate = operand(x) @ operand(self.gate.weight[tile]).T
            hidden = F.silu(gate) * (operand(x) @ operand(self.value.weight[tile]).T)
            out = out + operand(hidden) @ operand(self.down.weight[:, tile]).T
        return out.to(x.dtype)


gated_mlp_kernel, gated_mlp_reference = build(MixedPrecisionGatedMlp), build(GatedMlp)


def gated_mlp_example():
    return (normal(0, 2, 12, 64),), {}


register("gated_mlp", "fp32 weights and sums, with bf16 operands, as under autocast.", "bf16")


class NormThenSilu(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm2d(12)
        nn.init.normal_(self.norm.weight, 1, 0.2)
        nn.init.normal_(self.norm.bias, 0, 0.2)

    def forward(self, x):
        """In training, each channel needs more than one value."""
        return F.silu(self.norm(x))


class FusedNormThenSilu(NormThenSilu):
    def forward(self, x):
        norm, values = self.norm, up(x).transpose(0, 1).flatten(1)
        if self.training:
            mean, variance = welford(values, 128)
            unbiased = variance * (values.shape[1] / (values.shape[1] - 1))
            with torch.no_grad():
                for buffer, new in ((norm.running_mean, mean), (norm.running_var, unbiased)):
                    buffer.copy_(buffer + norm.momentum * (new[:, 0] - buffer))
                norm.num_batches_tracked += 1
        else:
            mean, variance = up(norm.running_mean)[:, None], up(norm.running_var)[:, None]
        gain = up(norm.weight)[:, None] * (variance + norm.eps).rsqrt()
        y = (up(x) - mean[..., None]) * gain[..., None] + up(norm.bias)[:, None, None]
        return F.silu(y).to(x.dtype)


batch_norm_silu_kernel, batch_norm_silu_reference = build(FusedNormThenSilu), build(NormThenSilu)


def batch_norm_silu_example():
    return (1 + 2 * normal(0, 4, 12, 10, 10),), {}


register("batch_norm_silu", "Welford statistics by tiles, a folded gain and a fused activation.")


# Self-test

ROUNDING = {"fp32": 2.0**-24, "tf32": 2.0**-10, "fp16": 2.0**-11, "bf16": 2.0**-8, "fp8": 2.0**-4}


def observe(function, make, scratch, exact=False):
    """The result, the gradients, the arguments that are not scratch, and a module's buffers."""
    args, kwargs = make()
    is_module = isinstance(function, nn.Module)
    function = copy.deepcopy(function) if is_module else function
    if exact:
        function = function.double() if is_module else function
        args = [
            each.detach().double().requires_grad_(each.requires_grad)
            if torch.is_tensor(each) and each.is_floating_point()
            else each
            for each in args
        ]
    named = inspect.signature(function.forward if is_module else function).bind(*args, **kwargs)
    kept = [v for k, v in named.arguments.items() if torch.is_tensor(v) and k not in scratch]
    seen = [function(*args, **kwargs)]
    if leaves := [each for each in kept if each.requires_grad]:
        seen += torch.autograd.grad(seen[0], leaves, normal(99, *seen[0].shape).to(seen[0].dtype))
    return [each.detach() for each in (*seen, *kept, *(function.buffers() if is_module else ()))]


def error_in_roundings(case, make):
    """The worst relative RMS error, in roundings of the narrowest type that the case admits to."""
    actual = observe(case.kernel, make, case.overwrites)
    expected = observe(case.reference, make, case.overwrites, exact=True)
    stored = {torch.float16: "fp16", torch.bfloat16: "bf16"}.get(actual[0].dtype, "fp32")
    unit = max(ROUNDING[stored], ROUNDING[case.precision or stored])
    errors = []
    for got, want in zip(actual, expected, strict=True):
        assert got.shape == want.shape
        errors.append((got.double() - want).norm() / want.double().norm().clamp(min=1e-300))
    return torch.stack(errors).max().item() / unit


if __name__ == "__main__":
    assert len(SOUND) == 16
    for name, case in SOUND.items():
        limit = 8 if case.precision is None else 2
        assert error_in_roundings(case, case.example) < limit, name
    print(f"{len(SOUND)} sound kernels agree with fp64")
