"""The spellings of dtypes in case files and designs."""

from collections.abc import Iterable

from trueport.errors import InputError
from trueport.tensors.dtypes import TENSOR_DTYPES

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
