"""The short names of dtypes, which findings use, and their spellings in case files and designs."""

from collections.abc import Iterable

from trueport.errors import InputError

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


_SPELLINGS = {
    **{torch_name: name for name, (torch_name, _) in reversed(TENSOR_DTYPES.items())},
    **{f"{name}_t": name for name in TENSOR_DTYPES if "int" in name},
    "tf32": "hf32",
    "int": "int32",
    "long": "int64",
    "half": "fp16",
    "float": "fp32",
    "double": "fp64",
    "attr_bool": "bool",
}

# Attribute dtypes whose values are text.
TEXT_DTYPES = {"string", "non_param", "torch_dtype", "torch_layout", "torch_memory_format"}

# ATK registers these, but publishes no meaning for them.
_UNPUBLISHED = {
    "atb_customize",
    "coo",
    "int32_fixed",
    "int64_fixed",
    "load_tensor_data",
    "sample",
    "slice",
    "transformer",
}


def tensor_dtype(spelling: str) -> str:
    """The key in `TENSOR_DTYPES` for any spelling of a tensor's dtype."""
    name = spelling.strip().lower().removeprefix("torch.")
    name = _SPELLINGS.get(name, name)
    if name in _UNPUBLISHED:
        raise ValueError(f"dtype {spelling!r} is not supported: ATK publishes no meaning for it")
    if name not in TENSOR_DTYPES:
        raise ValueError(f"unknown dtype {spelling!r}; known are {', '.join(TENSOR_DTYPES)}")
    return name


def chosen_dtypes(spellings: Iterable[str]) -> tuple[str, ...]:
    try:
        return tuple(map(tensor_dtype, spellings))
    except ValueError as error:
        raise InputError(f"--dtype: {error}") from None


def plain_dtype(spelling: str) -> str:
    """The dtype of a scalar or attribute, where `int` is as wide as Python's."""
    name = spelling.strip().lower()
    if name in TEXT_DTYPES or name == "ellipsis":
        return name
    return "int64" if name == "int" else tensor_dtype(spelling)


def leading_dtype(names: Iterable[str]) -> str | None:
    """What a call is filed under: its first floating dtype, since indices and masks only serve."""
    return min(names, key=lambda name: name == "bool" or "int" in name, default=None)
