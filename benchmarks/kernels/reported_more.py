"""Twenty more faults, rebuilt in plain CPU PyTorch from other public reports.

The cause of each follows a public report; the code is new, and kinds and causes are model-labelled.
`faulty` is right on `example()` and silently wrong on `trigger()`. `fixed` is right on every legal
input, or raises ValueError. For a fault NAME the module also holds NAME_faulty, NAME_fixed,
NAME_reference, NAME_example and NAME_trigger.

- state: `trigger()` goes wrong only after a call on `example()`. `CACHE.clear()` starts afresh.
- overflow: 16 bits stand in for the report's 32.
- module: faulty, fixed and reference are nn.Module instances with equal weights.
- A call's outcome is its result, its arguments afterwards, and the gradients that they ask for.

Run the file to check all of this.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn


@dataclass(frozen=True)
class Fault:
    source: str
    kind: str
    cause: str
    faulty: Callable
    fixed: Callable
    reference: Callable
    example: Callable[[], tuple[tuple, dict]]
    trigger: Callable[[], tuple[tuple, dict]]


FAULTS: dict[str, Fault] = {}
CACHE: dict = {}


def register(name, kind, source, cause):
    roles = ("faulty", "fixed", "reference", "example", "trigger")
    parts = (globals()[f"{name}_{role}"] for role in roles)
    FAULTS[name] = Fault(f"https://github.com/{source}", kind, cause, *parts)


def rng(seed):
    return torch.Generator().manual_seed(seed)


def normal(seed, *shape):
    return torch.randn(shape, generator=rng(seed))


def uniform(seed, low, high, *shape):
    return low + (high - low) * torch.rand(shape, generator=rng(seed))


def integers(seed, high, *shape):
    return torch.randint(high, shape, generator=rng(seed))


def int32(values):
    return torch.tensor(values, dtype=torch.int32)


def need(condition, message):
    if not condition:
        raise ValueError(message)


def need_floats(*tensors):
    dtypes = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
    need(tensors[0].dtype in dtypes, "unsupported dtype")
    need(all(each.dtype == tensors[0].dtype for each in tensors), "the dtypes must agree")
    need(all(each.dim() and each.numel() for each in tensors), "empty or 0-d tensor")


def need_indices(indices, low, high):
    need(indices.dtype in (torch.int32, torch.int64), "indices must be int32 or int64")
    need(((indices >= low) & (indices < high)).all(), "an index is out of range")


def up(x):
    """In the accumulator's type: fp32, or fp64 for fp64."""
    return x if x.dtype == torch.float64 else x.float()


def build(module_class):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(7)
        return module_class()


# Shape


def softmax_with_slopes(scores, geometric):
    need_floats(scores)
    need(scores.dim() == 4, "expected [batch, heads, queries, keys]")
    heads, queries, keys = scores.shape[1:]
    ladder = heads if geometric else 1 << (heads.bit_length() - 1)
    rungs = [h + 1 if h < ladder else h - ladder + 0.5 for h in range(heads)]
    slopes = up(scores).new_tensor([2 ** (-8 * rung / ladder) for rung in rungs])
    distance = (torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)).abs()
    return (up(scores) - slopes[:, None, None] * distance).softmax(-1).to(scores.dtype)


def alibi_faulty(scores):
    return softmax_with_slopes(scores, True)


def alibi_fixed(scores):
    return softmax_with_slopes(scores, False)


def alibi_reference(scores):
    _, heads, queries, keys = scores.shape
    power = 2 ** math.floor(math.log2(heads))
    slopes = [2 ** (-8 * i / power) for i in range(1, power + 1)]
    slopes += [2 ** (-4 * i / power) for i in range(1, 2 * (heads - power), 2)]
    distance = (torch.arange(queries)[:, None] + keys - queries - torch.arange(keys)).abs()
    bias = -up(scores).new_tensor(slopes).view(-1, 1, 1) * distance
    return torch.softmax(up(scores) + bias, -1).to(scores.dtype)


def alibi_example():
    return (normal(0, 2, 8, 16, 16),), {}


def alibi_trigger():
    return (normal(0, 2, 12, 16, 16),), {}


register(
    "alibi",
    "shape",
    "ml-explore/mlx/pull/3071",
    "The slopes are one geometric series, which holds only for a power-of-two number of heads.",
)


def group_by_expert(x, expert_ids, experts, histogram_per_block):
    need_floats(x)
    need(x.dim() == 2 and expert_ids.shape == x.shape[:1], "one expert per token")
    need_indices(expert_ids, 0, experts)
    counts = expert_ids.long().bincount(minlength=experts)
    base, out = counts.cumsum(0) - counts, x.new_zeros(x.shape)
    for rows, ids in zip(x.split(256), expert_ids.long().split(256), strict=True):
        seen = F.one_hot(ids, experts).cumsum(0)
        out[base[ids] + seen.gather(1, ids[:, None])[:, 0] - 1] = rows
        if histogram_per_block:
            base = base + seen[-1]
    return out, counts


def moe_dispatch_faulty(x, expert_ids, experts):
    return group_by_expert(x, expert_ids, experts, False)


def moe_dispatch_fixed(x, expert_ids, experts):
    return group_by_expert(x, expert_ids, experts, True)


def moe_dispatch_reference(x, expert_ids, experts):
    return x[expert_ids.argsort(stable=True)], F.one_hot(expert_ids.long(), experts).sum(0)


def moe_dispatch_example():
    return (normal(0, 64, 32), integers(1, 8, 64)), {"experts": 8}


def moe_dispatch_trigger():
    return (normal(0, 300, 32), integers(1, 8, 300)), {"experts": 8}


register(
    "moe_dispatch",
    "shape",
    "trymirai/uzu/pull/715",
    "Every block of 256 tokens scatters from the global offsets, so later ones overwrite earlier.",
)


def find_buckets(x, boundaries, return_what_was_written):
    need_floats(x, boundaries)
    need(boundaries.dim() == 1 and not boundaries.isnan().any(), "bad boundaries")
    need((boundaries[1:] >= boundaries[:-1]).all(), "the boundaries must be sorted")
    out = torch.zeros_like(x, dtype=torch.int64)
    flat, values = out.flatten(), x.flatten()
    for start in range(0, len(values), 1024):
        fits = values[start : start + 1024, None] <= boundaries
        flat[start : start + 1024] = len(boundaries) - fits.sum(1)
    return flat.reshape(x.shape) if return_what_was_written else out


def bucketize_faulty(x, boundaries):
    return find_buckets(x, boundaries, False)


def bucketize_fixed(x, boundaries):
    return find_buckets(x, boundaries, True)


def bucketize_reference(x, boundaries):
    return torch.bucketize(x.contiguous(), boundaries.contiguous())


def bucketize_example():
    return (normal(0, 16, 32), torch.linspace(-2, 2, 9)), {}


def bucketize_trigger():
    return (normal(0, 32, 16).T, torch.linspace(-2, 2, 9)), {}


register(
    "bucketize",
    "shape",
    "flagos-ai/FlagGems/pull/4831",
    "Results go to out.flatten(), which is a copy when out inherits a transposed layout.",
)


# Magnitude


def bitonic_descending(x, padding_loses_ties):
    need_floats(x)
    need(not x.isnan().any(), "NaN is not supported")
    length = x.shape[-1]
    lanes = torch.arange(1 << (length - 1).bit_length())
    values = F.pad(x, (0, len(lanes) - length), value=-math.inf)
    ids = lanes if padding_loses_ties else torch.where(lanes < length, lanes, -lanes)
    ids = ids.expand(values.shape)
    for level in range(1, len(lanes).bit_length()):
        for bit in reversed(range(level)):
            rival, rival_ids = values[..., lanes ^ 1 << bit], ids[..., lanes ^ 1 << bit]
            ahead = (values > rival) | ((values == rival) & (ids < rival_ids))
            stay = ahead == ((lanes >> bit & 1) == (lanes >> level & 1))
            values, ids = torch.where(stay, values, rival), torch.where(stay, ids, rival_ids)
    return values[..., :length].contiguous(), ids[..., :length].abs()


def sort_faulty(x):
    return bitonic_descending(x, False)


def sort_fixed(x):
    return bitonic_descending(x, True)


def sort_reference(x):
    return tuple(torch.sort(x, dim=-1, descending=True, stable=True))


def sort_example():
    return (normal(0, 4, 96),), {}


def sort_trigger():
    x = normal(0, 4, 96)
    return (x.masked_fill(x < -1, -math.inf),), {}


register(
    "sort",
    "magnitude",
    "tenstorrent/tt-metal/issues/53326",
    "The network is padded with -inf, which ties with a real -inf, so padding indices come out.",
)


def to_codes(x, scale, zero_point, clamp_below):
    need_floats(x)
    need(scale > 0 and 0 <= zero_point <= 255 and not x.isnan().any(), "bad scale, zero or x")
    codes = (x.double() / scale).round() + zero_point
    codes = codes.clamp(min=0) if clamp_below else codes
    return codes.abs().clamp(max=255).to(torch.uint8)  # the instruction converts the magnitude


def quantize_faulty(x, scale, zero_point):
    return to_codes(x, scale, zero_point, False)


def quantize_fixed(x, scale, zero_point):
    return to_codes(x, scale, zero_point, True)


def quantize_reference(x, scale, zero_point):
    return (torch.round(x.double() / scale) + zero_point).clamp(0, 255).to(torch.uint8)


def quantize_example():
    return (normal(0, 8, 64),), {"scale": 0.05, "zero_point": 128}


def quantize_trigger():
    return (5 * normal(0, 8, 64),), {"scale": 0.05, "zero_point": 128}


register(
    "quantize",
    "magnitude",
    "tenstorrent/tt-metal/pull/56327",
    "The conversion to uint8 drops the sign, so low values reflect and do not saturate.",
)


# Integer inputs


def step_states(x, decay, pool, slots, pad_to_last_slot):
    need_floats(x, decay, pool)
    need(x.dim() == pool.dim() == 2 and x.shape == decay.shape, "bad shapes")
    need(pool.shape[1] == x.shape[1] and slots.shape == x.shape[:1], "bad pool or slots")
    need_indices(slots, -1, len(pool))
    real = slots >= 0
    need(len(slots[real].unique()) == real.sum(), "the slots must be distinct")
    at = torch.where(real, slots, len(pool) - 1).long()
    new = (up(decay) * up(pool[at]) + up(x)).to(x.dtype)
    stored = torch.ones_like(real) if pad_to_last_slot else real
    pool[at[stored]] = new[stored]
    return new.masked_fill(~real[:, None], 0)


def state_pool_faulty(x, decay, pool, slots):
    return step_states(x, decay, pool, slots, True)


def state_pool_fixed(x, decay, pool, slots):
    return step_states(x, decay, pool, slots, False)


def state_pool_reference(x, decay, pool, slots):
    """Updates the pool in place. A slot of -1 marks a padded row, which gives zeros."""
    out = x.new_zeros(x.shape)
    for row, slot in enumerate(slots.tolist()):
        if slot >= 0:
            out[row] = up(decay[row]) * up(pool[slot].clone()) + up(x[row])
            pool[slot] = out[row]
    return out


def state_pool_example():
    return (normal(0, 4, 32), uniform(1, 0.5, 1, 4, 32), normal(2, 8, 32), int32([5, 1, 2, 6])), {}


def state_pool_trigger():
    return (*state_pool_example()[0][:3], int32([5, 1, 2, -1])), {}


register(
    "state_pool",
    "integer",
    "sgl-project/sglang/pull/36885",
    "The padding slot -1 is mapped to the last row of the pool, which belongs to a live request.",
)


def mean_of_bags(weight, indices, offsets, least_divisor):
    need_floats(weight)
    need(weight.dim() == 2 and indices.dim() == offsets.dim() == 1, "bad shapes")
    need_indices(indices, 0, len(weight))
    need_indices(offsets, 0, len(indices) + 1)
    sizes = F.pad(offsets.long(), (0, 1), value=len(indices)).diff()
    need(len(offsets) > 0 and offsets[0] == 0 and (sizes >= 0).all(), "bad offsets")
    rows = up(weight[indices.long()])
    sums = rows.new_zeros(len(sizes), rows.shape[1])
    sums = sums.index_add(0, torch.repeat_interleave(sizes), rows)
    return (sums / sizes.clamp(min=least_divisor)[:, None]).to(weight.dtype)


def bag_mean_faulty(weight, indices, offsets):
    return mean_of_bags(weight, indices, offsets, 0)


def bag_mean_fixed(weight, indices, offsets):
    return mean_of_bags(weight, indices, offsets, 1)


def bag_mean_reference(weight, indices, offsets):
    return F.embedding_bag(indices, weight, offsets, mode="mean")


def bag_mean_example():
    return (normal(0, 40, 16), integers(1, 40, 24), torch.tensor([0, 5, 11, 20])), {}


def bag_mean_trigger():
    return (normal(0, 40, 16), integers(1, 40, 24), torch.tensor([0, 5, 5, 20])), {}


register(
    "bag_mean",
    "integer",
    "pytorch/pytorch/issues/4169",
    "The sum of a bag is divided by its size even when the bag is empty.",
)


# Scalar and optional arguments


def adam_in_place(param, grad, mean, square, step, lr, weight_decay, decoupled):
    need_floats(param, grad, mean, square)
    need(param.shape == grad.shape == mean.shape == square.shape, "the shapes must agree")
    need(step >= 1, "steps count from 1")
    p = up(param)
    g = up(grad) if decoupled else up(grad) + weight_decay * p
    m, v = 0.9 * up(mean) + 0.1 * g, 0.999 * up(square) + 0.001 * g * g
    update = m / (1 - 0.9**step) / (v.sqrt() / math.sqrt(1 - 0.999**step) + 1e-8)
    new = p - lr * (update + weight_decay * p if decoupled else update)
    mean.copy_(m)
    square.copy_(v)
    return param.copy_(new)


def adam_decay_faulty(param, grad, mean, square, step, lr=1e-3, weight_decay=0.0):
    return adam_in_place(param, grad, mean, square, step, lr, weight_decay, True)


def adam_decay_fixed(param, grad, mean, square, step, lr=1e-3, weight_decay=0.0):
    return adam_in_place(param, grad, mean, square, step, lr, weight_decay, False)


def adam_decay_reference(param, grad, mean, square, step, lr=1e-3, weight_decay=0.0):
    g = up(grad) + weight_decay * up(param)
    m, v = 0.9 * up(mean) + 0.1 * g, 0.999 * up(square) + 0.001 * g**2
    new = up(param) - lr * m / (1 - 0.9**step) / ((v / (1 - 0.999**step)).sqrt() + 1e-8)
    mean.copy_(m)
    square.copy_(v)
    return param.copy_(new)


def adam_decay_example():
    return (normal(0, 1024), normal(1, 1024), normal(2, 1024), normal(3, 1024).abs()), {"step": 5}


def adam_decay_trigger():
    return adam_decay_example()[0], {"step": 5, "weight_decay": 0.1}


register(
    "adam_decay",
    "scalar",
    "flagos-ai/FlagGems/issues/4988",
    "Weight decay follows AdamW's rule, so it never reaches the moments as Adam's must.",
)


def route(logits, bias, top_k, has_special_tile):
    need_floats(logits, bias)
    need(logits.dim() == 2 and bias.shape == logits.shape[1:], "one bias per expert")
    need(0 < top_k <= len(bias), "top_k is out of range")
    scores = logits.double().softmax(1)
    ranked, ids = (scores + bias).sort(dim=1, descending=True, stable=True)
    special = has_special_tile and (len(bias), top_k) == (128, 8)
    weights = ranked if special else scores.gather(1, ids)
    return weights[:, :top_k].contiguous().to(up(logits).dtype), ids[:, :top_k].contiguous()


def biased_router_faulty(logits, bias, top_k):
    return route(logits, bias, top_k, True)


def biased_router_fixed(logits, bias, top_k):
    return route(logits, bias, top_k, False)


def biased_router_reference(logits, bias, top_k):
    """The bias takes part in the choice of experts, and not in their weights."""
    scores = logits.double().softmax(1)
    ids = (scores + bias).argsort(dim=1, descending=True, stable=True)[:, :top_k]
    return scores.gather(1, ids).to(up(logits).dtype), ids


def biased_router_example():
    return (normal(0, 16, 128), 0.01 * normal(1, 128)), {"top_k": 4}


def biased_router_trigger():
    return biased_router_example()[0], {"top_k": 8}


register(
    "biased_router",
    "scalar",
    "MetaX-MACA/vLLM-metax/issues/270",
    "A path specialised for 8 of 128 experts returns the biased scores as the weights.",
)


# Dtype


def turn_pairs(x, angles):
    left, right = up(x).chunk(2, -1)
    cos, sin = angles.cos().to(left.dtype), angles.sin().to(left.dtype)
    return torch.cat([left * cos - right * sin, right * cos + left * sin], -1).to(x.dtype)


def angles_of(positions, size, base):
    return positions.double()[:, None] / base ** (torch.arange(0, size, 2).double() / size)


def turn_exactly(x, base):
    size = x.shape[-1]
    frequencies = base ** (-torch.arange(size // 2).double() * 2 / size)
    phases = torch.exp(1j * torch.outer(torch.arange(x.shape[-2]).double(), frequencies))
    turned = torch.complex(*x.double().chunk(2, -1)) * phases
    return torch.cat([turned.real, turned.imag], -1).to(x.dtype)


def rotary(x, position_type):
    need_floats(x)
    need(x.dim() >= 2 and x.shape[-1] % 2 == 0, "expected [..., length, even size]")
    return turn_pairs(x, angles_of(torch.arange(x.shape[-2]).to(position_type), x.shape[-1], 1e4))


def rope_positions_faulty(x):
    return rotary(x, x.dtype)


def rope_positions_fixed(x):
    return rotary(x, torch.float64)


def rope_positions_reference(x):
    return turn_exactly(x, 1e4)


def rope_positions_example():
    return (normal(0, 2, 128, 32),), {}


def rope_positions_trigger():
    return (normal(0, 2, 512, 32).bfloat16(),), {}


register(
    "rope_positions",
    "dtype",
    "EleutherAI/gpt-neox/pull/1016",
    "Positions take the model's dtype, and bf16 cannot tell 257 from 256.",
)


def horizontal_edges(image, type_for_integers):
    need(image.dim() == 2 and min(image.shape) >= 3, "expected an image of at least 3x3")
    if image.is_floating_point():
        need_floats(image)
        pixels, result_type = image.double(), image.dtype
    else:
        need(not image.is_complex() and image.double().abs().max() < 2**49, "unsupported values")
        pixels, result_type = image.to(type_for_integers), torch.float32
    smooth = pixels[:, :-2] + 2 * pixels[:, 1:-1] + pixels[:, 2:]
    return (smooth[2:] - smooth[:-2]).to(result_type)


def sobel_faulty(image):
    return horizontal_edges(image, torch.float32)


def sobel_fixed(image):
    return horizontal_edges(image, torch.float64)


def sobel_reference(image):
    smooth = F.conv1d(image.double()[:, None], torch.tensor([[[1.0, 2.0, 1.0]]]).double())[:, 0]
    return (smooth[2:] - smooth[:-2]).to(
        image.dtype if image.is_floating_point() else torch.float32
    )


def sobel_example():
    return (integers(0, 256, 32, 32).to(torch.uint8),), {}


def sobel_trigger():
    return ((integers(0, 256, 32, 32) + 100_000_000).int(),), {}


register(
    "sobel",
    "dtype",
    "xarray-contrib/xarray-spatial/issues/3684",
    "Every integer dtype is promoted to fp32, which drops the low bits of wide integers.",
)


# Aliasing


def need_alike(*tensors):
    need_floats(*tensors)
    need(all(each.shape == tensors[0].shape for each in tensors), "the shapes must agree")


def exclusive_scan_faulty(x, out, initial=0.0):
    need_alike(x, out)
    out[..., 0] = initial
    out[..., 1:] = up(x[..., :-1]).cumsum(-1) + initial
    return out


def exclusive_scan_fixed(x, out, initial=0.0):
    need_alike(x, out)
    out[..., 1:] = up(x[..., :-1]).cumsum(-1) + initial
    out[..., 0] = initial
    return out


def exclusive_scan_reference(x, out, initial=0.0):
    return out.copy_(F.pad(up(x), (1, 0)).cumsum(-1)[..., :-1] + initial)


def exclusive_scan_example():
    return (normal(0, 4, 64),), {"out": torch.zeros(4, 64)}


def exclusive_scan_trigger():
    x = normal(0, 4, 64)
    return (x,), {"out": x}


register(
    "exclusive_scan",
    "aliasing",
    "TheHPXProject/hpx/pull/1413",
    "The initial value is stored before the first input is read, which loses it in place.",
)


def cross_into(a, b, target):
    need_alike(a, b, target)
    need(a.shape[-1] == 3, "the last dimension must be 3")
    for i, (j, k) in enumerate(((1, 2), (2, 0), (0, 1))):
        target[..., i] = up(a[..., j]) * up(b[..., k]) - up(a[..., k]) * up(b[..., j])
    return target


def cross_faulty(a, b, out):
    return cross_into(a, b, out)


def cross_fixed(a, b, out):
    return out.copy_(cross_into(a, b, out.new_empty(out.shape)))


def cross_reference(a, b, out):
    return out.copy_(torch.linalg.cross(up(a), up(b)))


def cross_example():
    return (normal(0, 64, 3), normal(1, 64, 3)), {"out": torch.zeros(64, 3)}


def cross_trigger():
    b = normal(1, 64, 3)
    return (normal(0, 64, 3), b), {"out": b}


register(
    "cross",
    "aliasing",
    "open-goal/jak-project/issues/346",
    "Partial results are stored in out while the operands are still needed.",
)


# Gradients


class LinearLoss(torch.autograd.Function):
    """The gradient of the logits is made in the forward pass, and only scaled in the backward."""

    @staticmethod
    def forward(ctx, hidden, weight, target, reduction, upstream_is_scalar):
        need_floats(hidden, weight)
        need(hidden.dim() == weight.dim() == 2 and hidden.shape[1] == weight.shape[1], "bad shapes")
        need(target.shape == hidden.shape[:1], "one target per row")
        need(reduction in ("mean", "sum", "none"), "unknown reduction")
        need_indices(target, 0, len(weight))
        log_p = (up(hidden) @ up(weight).T).log_softmax(1)
        share = 1 / len(target) if reduction == "mean" else 1
        slope = (log_p.exp() - F.one_hot(target.long(), len(weight))) * share
        ctx.save_for_backward(hidden, weight, slope)
        ctx.upstream_is_scalar = upstream_is_scalar
        losses = -log_p.gather(1, target.long()[:, None])[:, 0]
        return losses if reduction == "none" else losses.sum() * share

    @staticmethod
    def backward(ctx, grad):
        hidden, weight, slope = ctx.saved_tensors
        slope = slope * (grad.flatten()[0] if ctx.upstream_is_scalar else grad.reshape(-1, 1))
        grads = (slope @ up(weight)).to(hidden.dtype), (slope.T @ up(hidden)).to(weight.dtype)
        return *grads, None, None, None


def linear_loss_faulty(hidden, weight, target, reduction="mean"):
    return LinearLoss.apply(hidden, weight, target, reduction, True)


def linear_loss_fixed(hidden, weight, target, reduction="mean"):
    return LinearLoss.apply(hidden, weight, target, reduction, False)


def linear_loss_reference(hidden, weight, target, reduction="mean"):
    return F.cross_entropy(up(hidden) @ up(weight).T, target.long(), reduction=reduction)


def linear_loss_example():
    hidden, weight = normal(0, 16, 32).requires_grad_(), (normal(1, 64, 32) / 6).requires_grad_()
    return (hidden, weight, integers(2, 64, 16)), {}


def linear_loss_trigger():
    return linear_loss_example()[0], {"reduction": "none"}


register(
    "linear_loss",
    "gradient",
    "linkedin/Liger-Kernel/issues/968",
    "The backward pass reads one upstream value, though unreduced losses have one per row.",
)


class RowPeak(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, share_among_ties):
        need_floats(x)
        need(not x.isnan().any(), "NaN is not supported")
        peak = x.amax(-1)
        ctx.save_for_backward(x == peak[..., None])
        ctx.share_among_ties = share_among_ties
        return peak

    @staticmethod
    def backward(ctx, grad):
        (winners,) = ctx.saved_tensors
        each = up(grad) / winners.sum(-1) if ctx.share_among_ties else grad
        return torch.where(winners, each[..., None], 0).to(grad.dtype), None


def amax_faulty(x):
    return RowPeak.apply(x, False)


def amax_fixed(x):
    return RowPeak.apply(x, True)


def amax_reference(x):
    return torch.amax(x, -1)


def amax_example():
    return (normal(0, 8, 64).requires_grad_(),), {}


def amax_trigger():
    return (normal(0, 8, 64).clamp(-1, 1).requires_grad_(),), {}


register(
    "amax",
    "gradient",
    "PaddlePaddle/Paddle/pull/72512",
    "Every element that ties for the maximum gets the whole gradient, not its share.",
)


# State


def stretched_base(length, size, trained_length):
    stretch = max(2 * length / trained_length - 1, 1)
    return 1e4 * stretch ** (size / (size - 2))


def dynamic_rotary(x, trained_length, only_grows):
    need_floats(x)
    need(x.dim() >= 2 and x.shape[-1] % 2 == 0 and x.shape[-1] > 2, "expected an even size > 2")
    need(trained_length > 0, "trained_length must be positive")
    length, size = x.shape[-2:]
    key, wanted = ("ntk", size, trained_length, only_grows), max(length, trained_length)
    held = len(CACHE.get(key, ()))
    if held < wanted or (held > wanted and not only_grows):
        base = stretched_base(wanted, size, trained_length)
        CACHE[key] = angles_of(torch.arange(wanted), size, base)
    return turn_pairs(x, CACHE[key][:length])


def dynamic_ntk_faulty(x, trained_length=32):
    return dynamic_rotary(x, trained_length, True)


def dynamic_ntk_fixed(x, trained_length=32):
    return dynamic_rotary(x, trained_length, False)


def dynamic_ntk_reference(x, trained_length=32):
    return turn_exactly(x, stretched_base(*x.shape[-2:], trained_length))


def dynamic_ntk_example():
    return (normal(0, 2, 64, 32),), {}


def dynamic_ntk_trigger():
    return (normal(0, 2, 24, 32),), {}


register(
    "dynamic_ntk",
    "state",
    "huggingface/transformers/issues/25306",
    "The table is rebuilt only for a longer input, so a shorter one gets the stretched base.",
)


def pool_by_graph(x, size, divisor, divisor_in_key):
    need_floats(x)
    need(x.dim() == 4 and 0 < size <= min(x.shape[2:]) and divisor != 0, "bad x, size or divisor")
    key = ("pool", x.shape, x.dtype, size, *([divisor] if divisor_in_key else []))
    constant = CACHE.setdefault(key, 1 / (divisor or size * size))
    return (up(x).unfold(2, size, size).unfold(3, size, size).sum((4, 5)) * constant).to(x.dtype)


def pool_graph_faulty(x, size=2, divisor_override=None):
    return pool_by_graph(x, size, divisor_override, False)


def pool_graph_fixed(x, size=2, divisor_override=None):
    return pool_by_graph(x, size, divisor_override, True)


def pool_graph_reference(x, size=2, divisor_override=None):
    return F.avg_pool2d(x, size, divisor_override=divisor_override)


def pool_graph_example():
    return (normal(0, 2, 4, 16, 16),), {"size": 2, "divisor_override": 3}


def pool_graph_trigger():
    return (normal(0, 2, 4, 16, 16),), {"size": 2, "divisor_override": 1}


register(
    "pool_graph",
    "state",
    "kulinseth/pytorch/pull/273",
    "The divisor is a constant of the cached graph, and is missing from its key.",
)


# Index overflow


def batched_scan(x, index_bits):
    need_floats(x)
    length = x.shape[-1]
    padded = F.pad(up(x), (0, -length % 128))
    tiles = padded.reshape(-1, 128)
    starts = torch.arange(len(tiles)) * 128 % 2**index_bits
    visits = (starts // 128).bincount(minlength=len(tiles))
    for visit in range(int(visits.max())):
        tiles = torch.where(visits[:, None] > visit, tiles.cumsum(1), tiles)
    tiles = tiles.reshape(*x.shape[:-1], -1, 128)
    carries = F.pad(tiles[..., :-1, -1].cumsum(-1), (1, 0))
    return (tiles + carries[..., None]).flatten(-2)[..., :length].contiguous().to(x.dtype)


def batch_cumsum_faulty(x):
    return batched_scan(x, 16)


def batch_cumsum_fixed(x):
    return batched_scan(x, 62)


def batch_cumsum_reference(x):
    return x.cumsum(-1)


def batch_cumsum_example():
    return (normal(0, 8, 256),), {}


def batch_cumsum_trigger():
    return (normal(0, 29, 2400),), {}


register(
    "batch_cumsum",
    "overflow",
    "cupy/cupy/issues/10268",
    "An unsigned thread index wraps (scaled down: at 65,536), so early tiles are scanned twice.",
)


class MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, offset_type):
        need_floats(x)
        need(x.dim() == 4 and min(x.shape[2:]) >= 2 and not x.isnan().any(), "bad x")
        peaks, corner = x.unfold(2, 2, 2).unfold(3, 2, 2).flatten(4).max(4)
        ctx.save_for_backward(corner)
        ctx.shape, ctx.offset_type = x.shape, offset_type
        return peaks

    @staticmethod
    def backward(ctx, grad):
        (corner,) = ctx.saved_tensors
        stride, (height, width) = grad[0].numel(), grad.shape[2:]
        starts = (torch.arange(len(grad)) * stride).to(ctx.offset_type).long()
        addresses = starts[:, None] + torch.arange(stride)
        loaded = torch.where(addresses >= 0, grad.flatten()[addresses.clamp(min=0)], 0)
        out = grad.new_zeros(ctx.shape)
        for which in range(4):
            part = torch.where(corner == which, loaded.view(grad.shape), 0)
            out[:, :, which // 2 : 2 * height : 2, which % 2 : 2 * width : 2] = part
        return out, None


def max_pool_faulty(x):
    return MaxPool.apply(x, torch.int16)


def max_pool_fixed(x):
    return MaxPool.apply(x, torch.int64)


def max_pool_reference(x):
    return F.max_pool2d(x, 2)


def max_pool_example():
    return (normal(0, 2, 8, 16, 16).requires_grad_(),), {}


def max_pool_trigger():
    return (normal(0, 72, 8, 16, 16).requires_grad_(),), {}


register(
    "max_pool",
    "overflow",
    "intel/torch-xpu-ops/pull/3940",
    "Only the backward pass keeps its batch offset narrow (scaled down: past 32,768 outputs).",
)


# Modules


class LocalAttention(nn.Module):
    window = 64

    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(32, 96), nn.Linear(32, 32)

    def heads(self, x):
        return self.qkv(x).unflatten(2, (3, 2, 16)).permute(2, 0, 3, 1, 4)

    def forward(self, x):
        visible = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).tril().triu(1 - self.window)
        mixed = F.scaled_dot_product_attention(*self.heads(x), attn_mask=visible)
        return self.out(mixed.transpose(1, 2).flatten(2))


class BandedAttention(LocalAttention):
    def rows_to_compute(self, length):
        return length

    def forward(self, x):
        need_floats(x, self.qkv.weight)
        need(x.dim() == 3 and x.shape[2] == 32 and x.isfinite().all(), "bad x")
        q, k, v = up(self.heads(x))
        mixed = q.new_zeros(q.shape)
        for rows in torch.arange(self.rows_to_compute(x.shape[1])).split(16):
            band = torch.arange(max(int(rows[0]) - self.window + 1, 0), int(rows[-1]) + 1)
            age = rows[:, None] - band
            scores = q[:, :, rows] @ k[:, :, band].mT / 4
            scores = scores.masked_fill((age < 0) | (age >= self.window), -math.inf)
            mixed[:, :, rows] = scores.softmax(-1) @ v[:, :, band]
        return self.out(mixed.transpose(1, 2).flatten(2).to(x.dtype))


class BandedAttentionCutAtWindow(BandedAttention):
    def rows_to_compute(self, length):
        return min(length, self.window)


local_attention_faulty = build(BandedAttentionCutAtWindow)
local_attention_fixed = build(BandedAttention)
local_attention_reference = build(LocalAttention)


def local_attention_example():
    return (normal(0, 2, 32, 32),), {}


def local_attention_trigger():
    return (normal(0, 2, 80, 32),), {}


register(
    "local_attention",
    "module",
    "nntrainer/nntrainer/pull/3989",
    "The window also bounds the loop over queries, so rows past it get no attention.",
)


# Self-test


def observe(function, make):
    args, kwargs = make()
    result = function(*args, **kwargs)
    results = list(result) if isinstance(result, tuple) else [result]
    given = [each for each in (*args, *kwargs.values()) if torch.is_tensor(each)]
    leaves = [each for each in given if each.requires_grad]
    if leaves:
        upstream = normal(99, *results[0].shape).to(results[0].dtype)
        results += torch.autograd.grad(results[0], leaves, upstream)
    return [each.detach().clone() for each in results + given]


def close(actual, expected):
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    if not expected.is_floating_point():
        return torch.equal(actual, expected)
    rtol = {torch.float16: 2e-3, torch.bfloat16: 2e-2}.get(expected.dtype, 2e-5)
    actual, expected = actual.double(), expected.double()
    typical = expected.nan_to_num(0, 0, 0).square().mean().sqrt().item()
    return torch.allclose(actual, expected, rtol=rtol, atol=rtol * typical, equal_nan=True)


def is_right(fault, kernel, make, warm=True):
    CACHE.clear()
    if warm and fault.kind == "state":
        observe(kernel, fault.example)
    pairs = zip(observe(kernel, make), observe(fault.reference, make), strict=True)
    return all(close(actual, expected) for actual, expected in pairs)


if __name__ == "__main__":
    assert len({fault.source for fault in FAULTS.values()}) == len(FAULTS) == 20
    for name, fault in FAULTS.items():
        assert is_right(fault, fault.faulty, fault.example), f"{name}: faulty, example"
        assert not is_right(fault, fault.faulty, fault.trigger), f"{name}: faulty, trigger"
        assert is_right(fault, fault.fixed, fault.example), f"{name}: fixed, example"
        assert is_right(fault, fault.fixed, fault.trigger), f"{name}: fixed, trigger"
        if fault.kind == "state":
            assert is_right(fault, fault.faulty, fault.trigger, warm=False), f"{name}: cold cache"
    print(f"{len(FAULTS)} faults: all four properties hold")
