"""The inputs that FlashInfer-Bench and SOL-ExecBench call random."""

import math
import re
from collections.abc import Sequence

import torch

_OF_NORM = r".*norm\d*_(weight|bias)"
_DECAYS = {"A": (0.001, 1.0), "A_log": (1.0, 5.0), "g": (0.0, 5.0), "A_cumsum": (0.0, 0.1)}
_MASKS = {"x_mask", "text_mask", "aspect_ratio_mask", "drop_mask", "attention_mask"}
_BINARY = r"binary|\{0, 1\}|0 or 1|1\.0 for valid|0\.0 for masked"


def dtype_named(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, "float4_e2m1fn_x2" if name == "float4_e2m1" else name)
    return dtype


def drawn(shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    if dtype == torch.bool:
        return torch.randint(2, shape, dtype=dtype)
    if not dtype.is_floating_point:
        bound = 128 if dtype == torch.int8 else 1024
        return torch.randint(-bound, bound, shape, dtype=dtype)
    if "float4" in str(dtype):  # two to a byte
        return torch.randint(256, (*shape[:-1], shape[-1] // 2), dtype=torch.uint8).view(dtype)
    if dtype.itemsize == 1:
        return torch.randn(shape).clamp(-2, 2).to(dtype)
    return torch.randn(shape, dtype=dtype)


def drawn_by_name(name: str, about: str, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """Valid for what SOL-ExecBench takes the name to mean.

    It sets a norm's weights to 1 and its biases to 0, which would hide an answer that drops them.
    """
    if not dtype.is_floating_point or dtype.itemsize == 1 or re.fullmatch(_OF_NORM, name):
        return drawn(shape, dtype)
    about, is_matrix = about.lower(), len(shape) >= 2
    is_causal = "attention mask" in about and "causal" in about
    is_square = is_matrix and shape[-1] == shape[-2]
    if is_square and (is_causal or name in {"attention_mask", "causal_mask"}):
        return torch.full(shape, torch.finfo(dtype).min, dtype=dtype).triu(1)
    if name in _MASKS or (name.endswith("_mask") and re.search(_BINARY, about)):
        return torch.randint(2, shape).to(dtype)
    if wave := re.fullmatch(r"(cos|sin)(?:_cached)?|rope_(cos|sin)", name):
        angles = torch.randn(shape)
        return (angles.cos() if "cos" in wave.groups() else angles.sin()).to(dtype)
    if re.fullmatch(r"(.*_)?(r?std|var|variance)\d*", name):
        return drawn(shape, dtype).abs() + 0.1
    if name in _DECAYS:
        least, most = _DECAYS[name]
        decay = -least - (most - least) * torch.rand(shape, dtype=dtype).abs()
        return decay.cumsum(-1) if name == "A_cumsum" else decay
    is_softmax = "softmax" in about and "output" in about
    if is_softmax or name in {"attn_weights", "attention_weights", "routing_weights"}:
        return torch.randn(shape).softmax(-1).to(dtype)
    if is_matrix and re.fullmatch(r"(weight|.*_(weights?|projs?|weight_matrix))\d*", name):
        return drawn(shape, dtype) / math.sqrt(max(shape[-1], 1))
    return drawn(shape, dtype)
