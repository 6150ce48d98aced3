"""The short names of dtypes, which case files and findings use."""

from collections.abc import Iterable

# name: torch's name, bytes to an element
TENSOR_DTYPES = {
    "fp64": ("float64", 8),
    "fp32": ("float32", 4),
    "hf32": ("float32", 4),
    "fp16": ("float16", 2),
    "bf16": ("bfloat16", 2),
    "fp8e4m3": ("float8_e4m3fn", 1),
    "fp8e5m2": ("float8_e5m2", 1),
    "complex64": ("complex64", 8),
    "complex128": ("complex128", 16),
    "bool": ("bool", 1),
    **{
        f"{sign}int{bits}": (f"{sign}int{bits}", bits // 8)
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
}


def leading_dtype(names: Iterable[str]) -> str | None:
    """What a call is filed under: its first floating dtype, since indices and masks only serve."""
    return min(names, key=lambda name: name == "bool" or "int" in name, default=None)
