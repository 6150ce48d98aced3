"""Twenty faults, rebuilt in plain CPU PyTorch from reports of silently wrong results.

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
import weakref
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


def grouped_attention(q, k, v, interleave_by_group):
    need_floats(q, k, v)
    need(q.dim() == k.dim() == 4 and k.shape == v.shape, "expected [batch, heads, length, size]")
    need(q.shape[0] == k.shape[0] and q.shape[3] == k.shape[3], "q and k do not match")
    heads, kv_heads = q.shape[1], k.shape[1]
    need(heads % kv_heads == 0, "the KV heads must divide the query heads")
    group = heads // kv_heads
    period = group if interleave_by_group else kv_heads
    out = q.new_zeros(q.shape)
    for program in range(heads):
        head = program % period * group + program // period
        if head < heads:
            scores = up(q[:, head]) @ up(k[:, head // group]).mT / math.sqrt(q.shape[3])
            out[:, head] = scores.softmax(-1) @ up(v[:, head // group])
    return out


def gqa_faulty(q, k, v):
    return grouped_attention(q, k, v, True)


def gqa_fixed(q, k, v):
    return grouped_attention(q, k, v, False)


def gqa_reference(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, enable_gqa=True)


def gqa_example():
    return (normal(0, 2, 16, 16, 32), normal(1, 2, 4, 16, 32), normal(2, 2, 4, 16, 32)), {}


def gqa_trigger():
    return (normal(0, 2, 8, 16, 32), *gqa_example()[0][1:]), {}


register(
    "gqa",
    "shape",
    "HazyResearch/HipKittens/pull/22",
    "Programs are dealt to heads modulo the group size, right only if it equals the KV head count.",
)


def depthwise_planes(x, weight, one_filter_each):
    need_floats(x, weight)
    need(x.dim() == 4 and weight.shape[1:] == (1, 3, 3), "expected NCHW and 3x3 depthwise filters")
    batch, channels, height, width = x.shape
    need(len(weight) % channels == 0, "each channel needs the same number of filters")
    planes = channels if one_filter_each else len(weight)
    source = F.pad(up(x), (1, 1, 1, 1))[:, torch.arange(planes) // (planes // channels)]
    out = source.new_zeros(batch, len(weight), height, width)
    for i in range(3):
        for j in range(3):
            tap = up(weight[:planes, 0, i, j])[:, None, None]
            out[:, :planes] += tap * source[:, :, i : i + height, j : j + width]
    return out.to(x.dtype)


def depthwise_faulty(x, weight):
    return depthwise_planes(x, weight, True)


def depthwise_fixed(x, weight):
    return depthwise_planes(x, weight, False)


def depthwise_reference(x, weight):
    return F.conv2d(x, weight, padding=1, groups=x.shape[1])


def depthwise_example():
    return (normal(0, 2, 8, 16, 16), normal(1, 8, 1, 3, 3)), {}


def depthwise_trigger():
    return (normal(0, 2, 8, 16, 16), normal(1, 16, 1, 3, 3)), {}


register(
    "depthwise",
    "shape",
    "pytorch/pytorch/pull/60460",
    "The loop runs over groups, not output channels, so a channel multiplier is lost.",
)


# Magnitude


def lane_softmax(x, guarded):
    need_floats(x)
    values = up(x)
    if x.shape[-1] <= 256:
        return values.softmax(-1).to(x.dtype)
    top = values.new_full((*x.shape[:-1], 256), -math.inf)
    mass = torch.zeros_like(top)
    for tile in F.pad(values, (0, -x.shape[-1] % 256), value=-math.inf).split(256, -1):
        new_top = torch.maximum(top, tile.detach())
        shift = new_top.masked_fill(new_top == -math.inf, 0) if guarded else new_top
        mass, top = mass * (top - shift).exp() + (tile - shift).exp(), new_top
    peak = top.amax(-1, keepdim=True)
    total = (mass * (top - peak).exp()).sum(-1, keepdim=True)
    return ((values - peak).exp() / total).to(x.dtype)


def online_softmax_faulty(x):
    return lane_softmax(x, False)


def online_softmax_fixed(x):
    return lane_softmax(x, True)


def online_softmax_reference(x):
    return torch.softmax(x, -1)


def online_softmax_example():
    return (normal(0, 4, 1024),), {}


def online_softmax_trigger():
    x = normal(0, 4, 1024)
    return (x.masked_fill(x < 1, -math.inf),), {}


register(
    "online_softmax",
    "magnitude",
    "flagos-ai/FlagGems/pull/330",
    "A lane whose running maximum is still -inf rescales by exp(-inf + inf), which is NaN.",
)


def adam_update(param, grad, mean, square, step, lr, beta1, beta2, eps, eps_first):
    need_floats(param, grad, mean, square)
    need(param.shape == grad.shape == mean.shape == square.shape, "the shapes must agree")
    need(step >= 1 and 0 <= beta1 < 1 and 0 <= beta2 < 1, "bad step or betas")
    m = beta1 * up(mean) + (1 - beta1) * up(grad)
    v = beta2 * up(square) + (1 - beta2) * up(grad) * up(grad)
    root = math.sqrt(1 - beta2**step)
    denominator = (v.sqrt() + eps) / root if eps_first else v.sqrt() / root + eps
    new = up(param) - lr / (1 - beta1**step) * (m / denominator)
    return new.to(param.dtype), m.to(param.dtype), v.to(param.dtype)


def adam_eps_faulty(param, grad, mean, square, step, lr=1e-3, beta1=0.9, beta2=0.999, eps=1e-8):
    return adam_update(param, grad, mean, square, step, lr, beta1, beta2, eps, True)


def adam_eps_fixed(param, grad, mean, square, step, lr=1e-3, beta1=0.9, beta2=0.999, eps=1e-8):
    return adam_update(param, grad, mean, square, step, lr, beta1, beta2, eps, False)


def adam_eps_reference(param, grad, mean, square, step, lr=1e-3, beta1=0.9, beta2=0.999, eps=1e-8):
    m = beta1 * up(mean) + (1 - beta1) * up(grad)
    v = beta2 * up(square) + (1 - beta2) * up(grad) ** 2
    m_hat, v_hat = m / (1 - beta1**step), v / (1 - beta2**step)
    new = up(param) - lr * m_hat / (v_hat.sqrt() + eps)
    return tuple(each.to(param.dtype) for each in (new, m, v))


def adam_eps_example():
    moments = 0.2 * normal(2, 16, 64), uniform(3, 0.005, 0.015, 16, 64)
    return (0.02 * normal(0, 16, 64), normal(1, 16, 64), *moments), {"step": 10}


def adam_eps_trigger():
    (param, grad, mean, square), kwargs = adam_eps_example()
    return (param, grad * 1e-7, mean * 1e-7, square * 1e-14), kwargs


register(
    "adam_eps",
    "magnitude",
    "pytorch/pytorch/pull/22628",
    "eps is added before the bias correction, which inflates it; tiny gradients show that.",
)


# Integer inputs


def paged_attention(q, k_cache, v_cache, block_table, seq_lens, length_from_table):
    need_floats(q, k_cache, v_cache)
    need(q.dim() == 3 and k_cache.shape == v_cache.shape, "bad q or cache")
    need(k_cache.shape[2:] == q.shape[1:], "a cache is [pages, page size, heads, size]")
    need(block_table.dim() == 2 and len(block_table) == len(q), "one table row per sequence")
    need(seq_lens.shape == q.shape[:1], "one length per sequence")
    page = k_cache.shape[1]
    need_indices(block_table, -1, len(k_cache))
    need_indices(seq_lens, 1, block_table.shape[1] * page + 1)
    rows = []
    for query, table, length in zip(up(q), block_table.long(), seq_lens.tolist(), strict=True):
        need((table[: math.ceil(length / page)] >= 0).all(), "a sequence lacks a page")
        if length_from_table:
            length = (int((table >= 0).sum()) - 1) * page + (length - 1) % page + 1
        at = torch.arange(length)
        keys, values = (up(cache[table[at // page], at % page]) for cache in (k_cache, v_cache))
        weights = ((keys * query).sum(-1) / math.sqrt(q.shape[2])).softmax(0)
        rows.append((weights[..., None] * values).sum(0))
    return torch.stack(rows).to(q.dtype)


def paged_decode_faulty(q, k_cache, v_cache, block_table, seq_lens):
    return paged_attention(q, k_cache, v_cache, block_table, seq_lens, True)


def paged_decode_fixed(q, k_cache, v_cache, block_table, seq_lens):
    return paged_attention(q, k_cache, v_cache, block_table, seq_lens, False)


def paged_decode_reference(q, k_cache, v_cache, block_table, seq_lens):
    """A row of the table lists a sequence's pages, then -1. Pages may be reserved ahead."""
    rows = []
    for query, table, length in zip(q, block_table.long(), seq_lens.tolist(), strict=True):
        k, v = (cache[table].flatten(0, 1)[:length].transpose(0, 1) for cache in (k_cache, v_cache))
        rows.append(F.scaled_dot_product_attention(query[:, None], k, v)[:, 0])
    return torch.stack(rows)


def paged_decode_example():
    caches = normal(1, 12, 16, 2, 32), normal(2, 12, 16, 2, 32)
    table = int32([[3, 0, 5, -1], [1, 7, -1, -1], [9, 2, 11, 6]])
    return (normal(0, 3, 2, 32), *caches, table, int32([40, 21, 57])), {}


def paged_decode_trigger():
    return (*paged_decode_example()[0][:4], int32([32, 21, 57])), {}


register(
    "paged_decode",
    "integer",
    "pegainfer-project/pegainfer/issues/291",
    "The length is rebuilt from the count of listed pages, so a page reserved ahead is attended.",
)


def padded_attention(q, k, v, mask, as_lengths):
    need_floats(q, k, v)
    need(q.dim() == 4 and q.shape == k.shape == v.shape, "expected [batch, heads, length, size]")
    need(mask.shape == (len(q), q.shape[2]), "the mask is [batch, length]")
    need((mask != 0).any(1).all(), "every sequence needs a token")
    rows = []
    for b, keep in enumerate(mask != 0):
        keys = torch.arange(int(keep.sum())) if as_lengths else keep.nonzero()[:, 0]
        scores = up(q[b]) @ up(k[b][:, keys]).mT / math.sqrt(q.shape[3])
        rows.append(scores.softmax(-1) @ up(v[b][:, keys]))
    return torch.stack(rows).to(q.dtype)


def key_padding_faulty(q, k, v, mask):
    return padded_attention(q, k, v, mask, True)


def key_padding_fixed(q, k, v, mask):
    return padded_attention(q, k, v, mask, False)


def key_padding_reference(q, k, v, mask):
    return F.scaled_dot_product_attention(q, k, v, attn_mask=mask[:, None, None] != 0)


def key_padding_example():
    mask = (torch.arange(16) < torch.tensor([[16], [10], [8]])).long()
    return (*(normal(seed, 3, 2, 16, 32) for seed in range(3)), mask), {}


def key_padding_trigger():
    *qkv, mask = key_padding_example()[0]
    return (*qkv, mask.flip(1)), {}


register(
    "key_padding",
    "integer",
    "microsoft/onnxruntime/issues/18945",
    "The mask is reduced to a length per sequence, which assumes padding on the right.",
)


def chunk_scan(x, log_decay, cu_seqlens, initial, decay_from_chunk_start):
    need_floats(x, log_decay, initial)
    need(x.dim() == 2 and log_decay.shape == x.shape[:1], "one decay per token")
    need(x.isfinite().all() and (log_decay <= 0).all(), "x must be finite and log_decay <= 0")
    need(initial.dim() == 2 and initial.shape[1] == x.shape[1], "bad initial states")
    need(cu_seqlens.shape == (len(initial) + 1,), "one initial state per sequence")
    need_indices(cu_seqlens, 0, len(x) + 1)
    bounds = cu_seqlens.tolist()
    need(bounds == sorted(bounds) and bounds[0] == 0 and bounds[-1] == len(x), "bad cu_seqlens")
    pieces, finals = [], []
    for start, end, state in zip(bounds, bounds[1:], up(initial), strict=False):
        while start < end:
            chunk_start = start // 16 * 16
            stop = min(chunk_start + 16, end)
            logs = up(log_decay[start:stop])
            between = logs[:, None].expand(-1, len(logs)).tril(-1).cumsum(0).exp().tril()
            local = between @ up(x[start:stop])
            pieces.append(local + logs.cumsum(0).exp()[:, None] * state)
            first = chunk_start if decay_from_chunk_start else start
            state, start = local[-1] + up(log_decay[first:stop]).sum().exp() * state, stop
        finals.append(state)
    return torch.cat(pieces).to(x.dtype), torch.stack(finals).to(x.dtype)


def varlen_scan_faulty(x, log_decay, cu_seqlens, initial):
    return chunk_scan(x, log_decay, cu_seqlens, initial, True)


def varlen_scan_fixed(x, log_decay, cu_seqlens, initial):
    return chunk_scan(x, log_decay, cu_seqlens, initial, False)


def varlen_scan_reference(x, log_decay, cu_seqlens, initial):
    rows, finals = [], []
    for sequence, state in enumerate(up(initial)):
        for t in range(int(cu_seqlens[sequence]), int(cu_seqlens[sequence + 1])):
            state = up(log_decay[t]).exp() * state + up(x[t])
            rows.append(state)
        finals.append(state)
    return torch.stack(rows).to(x.dtype), torch.stack(finals).to(x.dtype)


def varlen_scan_example():
    decay = uniform(1, -0.1, -0.01, 96)
    return (normal(0, 96, 16), decay, int32([0, 32, 48, 96]), normal(2, 3, 16)), {}


def varlen_scan_trigger():
    x, decay, _, initial = varlen_scan_example()[0]
    return (x, decay, int32([0, 27, 48, 96]), initial), {}


register(
    "varlen_scan",
    "integer",
    "vllm-project/vllm/pull/23279",
    "An initial state is decayed from the start of its chunk, not of its sequence.",
)


# Scalar and optional arguments


def resample(x, scale_factor, step_from_sizes):
    need_floats(x)
    need(x.dim() == 4 and x.isfinite().all(), "expected a finite NCHW tensor")
    need(1 <= min(x.shape[2:]) * scale_factor < math.inf, "the result would be empty")
    out = up(x)
    for dim in (2, 3):
        old = x.shape[dim]
        new = math.floor(old * scale_factor)
        step = old / new if step_from_sizes or new == old else 1 / scale_factor
        at = ((torch.arange(new, dtype=torch.float64) + 0.5) * step - 0.5).clamp(0, old - 1)
        low = at.long()
        part = (at - low).to(out.dtype).view(-1, *[1] * (3 - dim))
        high = (low + 1).clamp(max=old - 1)
        out = out.index_select(dim, low) * (1 - part) + out.index_select(dim, high) * part
    return out.to(x.dtype)


def bilinear_faulty(x, scale_factor):
    return resample(x, scale_factor, True)


def bilinear_fixed(x, scale_factor):
    return resample(x, scale_factor, False)


def bilinear_reference(x, scale_factor):
    return F.interpolate(x, scale_factor=scale_factor, mode="bilinear")


def bilinear_example():
    return (normal(0, 2, 3, 14, 14),), {"scale_factor": 2.0}


def bilinear_trigger():
    return (normal(0, 2, 3, 14, 14),), {"scale_factor": 1.25}


register(
    "bilinear",
    "scalar",
    "Tencent/ncnn/issues/6836",
    "The sampling step is the ratio of the rounded sizes, not the reciprocal of the scale factor.",
)


def average_windows(x, size, stride, padding, count_include_pad, divisor):
    need_floats(x)
    need(x.dim() == 4 and size > 0 and stride > 0 and 0 <= 2 * padding <= size, "bad geometry")
    need(min(x.shape[2:]) + 2 * padding >= size and divisor != 0, "bad window or divisor")

    def sums(image):
        windows = F.pad(image, (padding,) * 4).unfold(2, size, stride).unfold(3, size, stride)
        return windows.sum((-1, -2))

    if divisor is None:
        divisor = size * size if count_include_pad else sums(torch.ones_like(up(x[:1, :1])))
    return (sums(up(x)) / divisor).to(x.dtype)


def avg_pool_faulty(x, size, stride, padding=0, count_include_pad=True, divisor_override=None):
    divisor = divisor_override if count_include_pad else None
    return average_windows(x, size, stride, padding, count_include_pad, divisor)


def avg_pool_fixed(x, size, stride, padding=0, count_include_pad=True, divisor_override=None):
    return average_windows(x, size, stride, padding, count_include_pad, divisor_override)


def avg_pool_reference(x, size, stride, padding=0, count_include_pad=True, divisor_override=None):
    return F.avg_pool2d(x, size, stride, padding, False, count_include_pad, divisor_override)


def avg_pool_example():
    return (normal(0, 2, 4, 16, 16), 3, 2), {"padding": 1, "divisor_override": 4}


def avg_pool_trigger():
    args, kwargs = avg_pool_example()
    return args, {**kwargs, "count_include_pad": False}


register(
    "avg_pool",
    "scalar",
    "pytorch/executorch/pull/18616",
    "divisor_override is dropped when count_include_pad is false.",
)


# Dtype


def unit_rows(x, eps, accumulator):
    need_floats(x)
    partials = [tile.to(accumulator).square().sum(-1, keepdim=True) for tile in x.split(1024, -1)]
    norm = torch.stack(partials).sum(0).sqrt().double()
    return (x.double() / norm.clamp(min=eps)).to(x.dtype)


def l2_normalize_faulty(x, eps=1e-12):
    return unit_rows(x, eps, x.dtype)


def l2_normalize_fixed(x, eps=1e-12):
    return unit_rows(x, eps, torch.float64)


def l2_normalize_reference(x, eps=1e-12):
    return F.normalize(up(x), dim=-1, eps=eps).to(x.dtype)


def l2_normalize_example():
    return (uniform(0, -5, 5, 4, 1024),), {}


def l2_normalize_trigger():
    return (uniform(0, -5, 5, 4, 16384).half(),), {}


register(
    "l2_normalize",
    "dtype",
    "apache/mxnet/issues/11938",
    "The sum of squares has the input's dtype, and overflows fp16, so the result is zero.",
)


def select_experts(logits, ids):
    need_floats(logits)
    need(logits.dim() == ids.dim() == 2 and len(ids) == len(logits), "one row of ids per token")
    need(ids.dtype in (torch.int32, torch.int64) and ids.is_contiguous(), "bad buffer for ids")
    need(0 < ids.shape[1] <= logits.shape[1] and not logits.isnan().any(), "bad k or logits")
    free, picks = torch.ones(logits.shape, dtype=torch.bool), []
    for _ in range(ids.shape[1]):
        best = logits.masked_fill(~free, -math.inf).amax(1, keepdim=True)
        picks.append(((logits == best) & free).int().argmax(1, keepdim=True))
        free = free.scatter(1, picks[-1], False)
    chosen = torch.cat(picks, 1)
    return up(logits).softmax(1).gather(1, chosen), chosen


def topk_ids_faulty(logits, ids):
    weights, chosen = select_experts(logits, ids)
    ids.view(-1).view(torch.int32)[: ids.numel()] = chosen.flatten()
    return weights, ids


def topk_ids_fixed(logits, ids):
    weights, chosen = select_experts(logits, ids)
    return weights, ids.copy_(chosen)


def topk_ids_reference(logits, ids):
    """Fills `ids` with each token's best experts. A tie goes to the lower index."""
    order = logits.argsort(dim=1, descending=True, stable=True)[:, : ids.shape[1]]
    return up(logits).softmax(1).gather(1, order), ids.copy_(order)


def topk_ids_example():
    return (normal(0, 16, 64), torch.zeros(16, 4, dtype=torch.int32)), {}


def topk_ids_trigger():
    return (normal(0, 16, 64), torch.zeros(16, 4, dtype=torch.int64)), {}


register(
    "topk_ids",
    "dtype",
    "ROCm/aiter/pull/5255",
    "Expert ids are stored as 32-bit words whatever the dtype of the buffer.",
)


# Aliasing


def rms_terms(dz, x, out, eps):
    need_floats(dz, x, out)
    need(x.dtype in (torch.float32, torch.float64), "only fp32 and fp64 are supported")
    need(dz.shape == x.shape == out.shape, "the shapes must agree")
    power = x.square().mean(-1, keepdim=True) + eps
    return -(x * dz).mean(-1, keepdim=True) / power, power.rsqrt()


def rms_back_faulty(dz, x, out, eps=1e-5):
    along_x, inverse_rms = rms_terms(dz, x, out, eps)
    return out.copy_(x).mul_(along_x).add_(dz).mul_(inverse_rms)


def rms_back_fixed(dz, x, out, eps=1e-5):
    along_x, inverse_rms = rms_terms(dz, x, out, eps)
    return out.copy_((dz + x * along_x) * inverse_rms)


def rms_back_reference(dz, x, out, eps=1e-5):
    inverse_rms = (x.square().mean(-1, keepdim=True) + eps).rsqrt()
    unit = x * inverse_rms
    return out.copy_(inverse_rms * (dz - unit * (dz * unit).mean(-1, keepdim=True)))


def rms_back_example():
    return (normal(0, 8, 64), normal(1, 8, 64)), {"out": torch.zeros(8, 64)}


def rms_back_trigger():
    dz = normal(0, 8, 64)
    return (dz, normal(1, 8, 64)), {"out": dz}


register(
    "rms_back",
    "aliasing",
    "ggml-org/llama.cpp/pull/24305",
    "The result is built in out in four steps, and the first destroys dz if out is dz.",
)


def scan_in_buffer(x, dim, copy):
    need_floats(x)
    need(-x.dim() <= dim < x.dim(), "dim is out of range")
    work = up(x).movedim(dim, -1).contiguous()
    work = work.clone() if copy else work
    for start in range(0, work.shape[-1], 512):
        carry = work[..., start - 1 : start] if start else 0
        work[..., start : start + 512] = work[..., start : start + 512].cumsum(-1) + carry
    return work.movedim(-1, dim).contiguous().to(x.dtype)


def cumsum_buffer_faulty(x, dim):
    return scan_in_buffer(x, dim, False)


def cumsum_buffer_fixed(x, dim):
    return scan_in_buffer(x, dim, True)


def cumsum_buffer_reference(x, dim):
    return torch.cumsum(x, dim)


def cumsum_buffer_example():
    return (normal(0, 32, 64),), {"dim": 0}


def cumsum_buffer_trigger():
    return (normal(0, 32, 64),), {"dim": 1}


register(
    "cumsum_buffer",
    "aliasing",
    "cupy/cupy/pull/4460",
    "The scan runs in place on a conversion of x, which is x itself when nothing needs converting.",
)


# Gradients


class Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx, weight, ids, padding_idx, sorted_path_skips):
        need_floats(weight)
        need(weight.dim() == 2, "weight must be a matrix")
        need_indices(ids, 0, len(weight))
        need(padding_idx is None or -len(weight) <= padding_idx < len(weight), "bad padding_idx")
        ctx.save_for_backward(ids)
        ctx.shape, ctx.sorted_path_skips = weight.shape, sorted_path_skips
        ctx.padding = -1 if padding_idx is None else padding_idx % len(weight)
        return weight.index_select(0, ids.flatten()).view(*ids.shape, weight.shape[1])

    @staticmethod
    def backward(ctx, grad):
        ids, rows = ctx.saved_tensors[0].flatten().long(), up(grad).reshape(-1, ctx.shape[1])
        keep = ids != ctx.padding
        if len(ids) > 768:
            ids, order = ids.sort(stable=True)
            rows, keep = rows[order], keep[order] | (not ctx.sorted_path_skips)
        total = rows.new_zeros(ctx.shape).index_add_(0, ids[keep], rows[keep])
        return total.to(grad.dtype), None, None, None


def embedding_faulty(weight, ids, padding_idx=None):
    return Lookup.apply(weight, ids, padding_idx, False)


def embedding_fixed(weight, ids, padding_idx=None):
    return Lookup.apply(weight, ids, padding_idx, True)


def embedding_reference(weight, ids, padding_idx=None):
    return F.embedding(ids, weight, padding_idx)


def embedding_example():
    return (normal(0, 16, 32).requires_grad_(), integers(1, 16, 4, 32)), {"padding_idx": 0}


def embedding_trigger():
    return (normal(0, 16, 32).requires_grad_(), integers(1, 16, 4, 256)), {"padding_idx": 0}


register(
    "embedding",
    "gradient",
    "pytorch/pytorch/issues/28716",
    "Past 768 indices the backward pass takes a sorting path, which forgets padding_idx.",
)


class RunningProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, divide):
        need_floats(x)
        ctx.save_for_backward(x)
        ctx.divide = divide
        return x.double().cumprod(-1).to(x.dtype)

    @staticmethod
    def backward(ctx, grad):
        x, upstream = ctx.saved_tensors[0].double(), grad.double()
        products = x.cumprod(-1)
        if ctx.divide:
            return ((products * upstream).flip(-1).cumsum(-1).flip(-1) / x).to(grad.dtype), None
        tails = [upstream[..., -1]]
        for i in reversed(range(x.shape[-1] - 1)):
            tails.append(upstream[..., i] + x[..., i + 1] * tails[-1])
        before = F.pad(products[..., :-1], (1, 0), value=1)
        return (before * torch.stack(tails[::-1], -1)).to(grad.dtype), None


def cumprod_faulty(x):
    return RunningProduct.apply(x, True)


def cumprod_fixed(x):
    return RunningProduct.apply(x, False)


def cumprod_reference(x):
    return torch.cumprod(up(x), -1).to(x.dtype)


def cumprod_example():
    return (uniform(0, 0.5, 1.5, 8, 16).requires_grad_(),), {}


def cumprod_trigger():
    x = uniform(0, 0.5, 1.5, 8, 16)
    x[2, 5] = 0
    return (x.requires_grad_(),), {}


register(
    "cumprod",
    "gradient",
    "tracel-ai/burn/pull/5141",
    "The backward pass divides by the input, so a zero gives NaN.",
)


# State


def packed_product(x, weight, verify):
    need_floats(x, weight)
    need(weight.dim() == 2 and x.shape[-1] == weight.shape[1], "x and weight do not match")
    need(not weight.requires_grad, "packed weights are for inference")
    key = ("packed", id(weight), weight.shape, weight.dtype)
    owner, panels = CACHE.get(key, (lambda: None, None))
    if owner() is not weight or (verify and not torch.equal(torch.cat(panels, 1).T, up(weight))):
        panels = [up(panel).T.clone() for panel in weight.split(16)]
        CACHE[key] = weakref.ref(weight), panels
    return torch.cat([up(x) @ panel for panel in panels], -1).to(x.dtype)


def packed_linear_faulty(x, weight):
    return packed_product(x, weight, False)


def packed_linear_fixed(x, weight):
    return packed_product(x, weight, True)


def packed_linear_reference(x, weight):
    return F.linear(x, weight)


LATEST = {}  # the weight of the last example, for the trigger to update


def packed_linear_example():
    LATEST["weight"] = normal(1, 32, 64)
    return (normal(0, 8, 64), LATEST["weight"]), {}


def packed_linear_trigger():
    """The weight of the last example, with new values written in place, as by an optimizer."""
    weight = LATEST.setdefault("weight", torch.empty(32, 64))
    return (normal(0, 8, 64), weight.copy_(normal(1, 32, 64) - 0.1 * normal(2, 32, 64))), {}


register(
    "packed_linear",
    "state",
    "ooples/AiDotNet.Tensors/pull/583",
    "Packed weights are cached by the tensor's identity, and survive an update in place.",
)


def paged_add(a, b, height_in_key):
    need_floats(a, b)
    need(a.dim() == 2 and a.shape == b.shape, "expected two matrices of one shape")
    pages = math.ceil(len(a) / 32)
    key = ("add", a.dtype, a.shape[1], pages if height_in_key else None)
    rows = torch.arange(len(a)) % (32 * CACHE.setdefault(key, pages))
    return a[rows] + b[rows]


def add_program_faulty(a, b):
    return paged_add(a, b, False)


def add_program_fixed(a, b):
    return paged_add(a, b, True)


def add_program_reference(a, b):
    return a + b


def add_program_example():
    return (normal(0, 64, 128), normal(1, 64, 128)), {}


def add_program_trigger():
    return (normal(0, 128, 128), normal(1, 128, 128)), {}


register(
    "add_program",
    "state",
    "tenstorrent/tt-metal/issues/54138",
    "The cached program holds a page count that its key omits, so a taller input wraps around.",
)


# Index overflow


def store_rows(rows, cache, slots, offset_type):
    need_floats(rows, cache)
    need(rows.dim() == cache.dim() == 2 and rows.shape[1] == cache.shape[1], "bad shapes")
    need(cache.is_contiguous() and slots.shape == rows.shape[:1], "bad cache or slots")
    need_indices(slots, 0, len(cache))
    need(len(slots.unique()) == len(slots), "the slots must be distinct")
    starts = (slots.long() * cache.shape[1]).to(offset_type).long()
    addresses = starts[:, None] + torch.arange(cache.shape[1])
    inside = addresses >= 0  # what is stored below the pool is lost
    cache.view(-1)[addresses[inside]] = rows[inside]
    return cache


def kv_store_faulty(rows, cache, slots):
    return store_rows(rows, cache, slots, torch.int16)


def kv_store_fixed(rows, cache, slots):
    return store_rows(rows, cache, slots, torch.int64)


def kv_store_reference(rows, cache, slots):
    return cache.index_copy_(0, slots.long(), rows)


def kv_store_example():
    return (normal(0, 6, 64), normal(1, 128, 64), int32([17, 3, 96, 40, 127, 64])), {}


def kv_store_trigger():
    return (normal(0, 6, 64), normal(1, 1024, 64), int32([17, 3, 960, 40, 527, 64])), {}


register(
    "kv_store",
    "overflow",
    "lightseekorg/tokenspeed/pull/748",
    "A slot fits its narrow type, but slot times stride does not (scaled down: 32,768 elements).",
)


def two_stage_argmax(x, index_type):
    need_floats(x)
    peaks, places = [], []
    for number, tile in enumerate(x.split(2048, -1)):
        peak, place = tile.max(-1)
        peaks.append(peak)
        places.append((place + 2048 * number).to(index_type))
    winner = torch.stack(peaks, -1).argmax(-1, keepdim=True)
    return torch.stack(places, -1).gather(-1, winner)[..., 0].long()


def argmax_faulty(x):
    return two_stage_argmax(x, torch.int16)


def argmax_fixed(x):
    return two_stage_argmax(x, torch.int64)


def argmax_reference(x):
    return x.argmax(-1)


def argmax_example():
    return (normal(0, 8, 512),), {}


def argmax_trigger():
    return (normal(0, 8, 50257),), {}


register(
    "argmax",
    "overflow",
    "cupy/cupy/issues/8014",
    "The winner's index is carried in a narrow integer (scaled down: negative from 32,768 on).",
)


# Modules


class PackedBiGru(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(16, 24, batch_first=True, bidirectional=True)

    def forward(self, x, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
        return nn.utils.rnn.pad_packed_sequence(self.gru(packed)[0], True, 0.0, x.shape[1])[0]


class FusedBiGru(PackedBiGru):
    holds_state_in_padding = True

    def forward(self, x, lengths):
        need_floats(x, self.gru.weight_ih_l0)
        need(x.dim() == 3 and x.shape[2] == 16 and lengths.shape == x.shape[:1], "bad shapes")
        need_indices(lengths, 1, x.shape[1] + 1)
        live = (torch.arange(x.shape[1]) < lengths[:, None])[..., None]
        halves = []
        for backwards, weights in enumerate(self.gru.all_weights):
            w_input, w_state, b_input, b_state = map(up, weights)
            gates = F.linear(up(x).masked_fill(~live, 0), w_input, b_input)
            state, steps = gates.new_zeros(len(x), 24), [None] * x.shape[1]
            for t in range(x.shape[1])[:: -1 if backwards else 1]:
                xr, xz, xn = gates[:, t].chunk(3, 1)
                hr, hz, hn = F.linear(state, w_state, b_state).chunk(3, 1)
                new = torch.lerp((xn + (xr + hr).sigmoid() * hn).tanh(), state, (xz + hz).sigmoid())
                state = torch.where(live[:, t], new, state) if self.holds_state_in_padding else new
                steps[t] = state
            halves.append(torch.stack(steps, 1))
        return torch.cat(halves, 2).masked_fill(~live, 0).to(x.dtype)


class FusedBiGruThroughPadding(FusedBiGru):
    holds_state_in_padding = False


bigru_faulty = build(FusedBiGruThroughPadding)
bigru_fixed = build(FusedBiGru)
bigru_reference = build(PackedBiGru)


def bigru_example():
    return (normal(0, 4, 8, 16), torch.tensor([8, 8, 8, 8])), {}


def bigru_trigger():
    return (normal(0, 4, 8, 16), torch.tensor([8, 5, 8, 3])), {}


register(
    "bigru",
    "module",
    "deeplearning4j/deeplearning4j/issues/1030",
    "Only the outputs are masked, so the reverse pass enters a short sequence with a dirty state.",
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
