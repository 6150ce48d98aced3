"""One tensor of a safetensors file: 8 bytes of length, a JSON header, and then the data."""

import math
from pathlib import Path

from pydantic import BaseModel, NonNegativeInt, RootModel

from trueport.check.sources.generated.listing.documents import parsed
from trueport.check.sources.generated.listing.files import is_safe, refuse_pointer
from trueport.errors import InputError, reading

MOST_HEADER_BYTES = 1 << 20

_DTYPES = {  # a definition's name, and the bytes of an element
    "F64": ("float64", 8),
    "F32": ("float32", 4),
    "F16": ("float16", 2),
    "BF16": ("bfloat16", 2),
    "F8_E4M3": ("float8_e4m3fn", 1),
    "F8_E5M2": ("float8_e5m2", 1),
    "I64": ("int64", 8),
    "I32": ("int32", 4),
    "I16": ("int16", 2),
    "I8": ("int8", 1),
    "BOOL": ("bool", 1),
}


class TooLarge(Exception):
    """The tensor is over what is left of the limit."""


class _Entry(BaseModel):
    dtype: str
    shape: list[NonNegativeInt]
    data_offsets: tuple[NonNegativeInt, NonNegativeInt]


_Header = RootModel[dict[str, _Entry | dict[str, str]]]  # the second is `__metadata__`


def find(path: str, beside: Path) -> Path:
    """It is relative to the data's root, which is some folder above the workloads."""
    if not is_safe(path):
        raise InputError(f"the path {path[:80]!r} leads out of the data set")
    parts = Path(path).parts
    tails = [Path(*parts[start:]) for start in range(len(parts))]
    for option in (root / tail for tail in tails for root in beside.absolute().parents):
        if option.is_file():
            return option
    raise InputError(f"{path} was not found from any folder above this file")


def read_tensor(path: Path, key: str, dtype: str, limit: int) -> tuple[list[int], bytes]:
    """Its shape and its bytes."""
    with reading(path), path.open("rb") as file:
        refuse_pointer(start := file.read(64))
        length = int.from_bytes(start[:8], "little")
        if not 0 < length <= MOST_HEADER_BYTES:
            raise InputError("it is not a safetensors file, or its header is over 1 MiB")
        file.seek(8)
        entry = parsed(_Header, file.read(length)).root.get(key)
        if not isinstance(entry, _Entry):
            raise InputError(f"it holds no tensor {key!r}")
        name, width = _DTYPES.get(entry.dtype, (entry.dtype, 0))
        if name != dtype:
            raise InputError(f"{key} is {name}, and the definition says {dtype}")
        (begin, end), size = entry.data_offsets, math.prod(entry.shape) * width
        if end - begin != size or 8 + length + end > path.stat().st_size:
            raise InputError(f"the data of {key} is cut short, or does not match its shape")
        if size > limit:
            raise TooLarge
        file.seek(8 + length + begin)
        return entry.shape, file.read(size)
