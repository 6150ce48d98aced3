"""AIMET's encodings. Versions 0.6.1, 1.0.0 and 2 are read; 0.6.1, the widest known, is written."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, TypeAdapter

from trueport.errors import InputError, located
from trueport.int8.formats.base import Format, Source, validated
from trueport.int8.ranges import STEPS, Ranges

_Numbers = Annotated[
    list[float], BeforeValidator(lambda value: value if isinstance(value, list) else [value])
]


class _Encoding(BaseModel):
    """The fields of all versions. A value is (unsigned code + offset) * scale."""

    dtype: str = Field("int", validation_alias=AliasChoices("dtype", "output_dtype"))
    bits: int = Field(8, ge=2, le=64, validation_alias=AliasChoices("bitwidth", "bw"))
    scale: _Numbers = Field([], validation_alias=AliasChoices("scale", "y_scale"))
    offset: _Numbers = []
    y_zero_point: _Numbers = [0]
    min: float | None = None
    max: float | None = None


_ENCODING = TypeAdapter(_Encoding)
_BY_NAME = TypeAdapter(dict[str, list[dict[str, Any]]])
_LISTED = TypeAdapter(list[dict[str, Any]])
_SECTIONS = ("activation_encodings", "encodings", "param_encodings")


def _recognise(source: Source) -> bool:
    return any(section in source.document for section in _SECTIONS)


def _read(source: Source) -> Ranges:
    ranges = Ranges()
    for section in _SECTIONS:
        with located(section):
            for name, channels in _entries(source.document.get(section, [])):
                if section == "param_encodings" or len(channels) != 1 or "axis" in channels[0]:
                    ranges.dropped.append(name)
                    continue
                with located(name):
                    _add(ranges, name, validated(_ENCODING, channels[0]))
    return ranges


def _entries(section: object) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    if isinstance(section, dict):
        yield from validated(_BY_NAME, section).items()
        return
    for position, entry in enumerate(validated(_LISTED, section), 1):
        if not isinstance(entry.get("name"), str):
            raise InputError(f"entry {position} has no name")
        yield entry["name"], [entry]


def _add(ranges: Ranges, name: str, encoding: _Encoding) -> None:
    integer = re.fullmatch(r"(u?)int(\d\d?)?", encoding.dtype.lower())
    if not integer and "float" not in encoding.dtype.lower():
        raise InputError(f"the type {encoding.dtype!r} is neither int nor float")
    if not integer or len(encoding.scale) > 1:
        ranges.dropped.append(name)
        return
    half = 2 ** (int(integer[2] or encoding.bits) - 1)
    offset = encoding.offset
    if integer[2]:  # version 2 follows QuantizeLinear
        offset = [-zero - (0 if integer[1] else half) for zero in encoding.y_zero_point]
    if encoding.scale and offset == [-half]:
        # Symmetric: the one extra negative code is no part of the range.
        ranges.add(name, encoding.scale[0] * (half - 1))
    elif encoding.min is not None and encoding.max is not None:
        ranges.add_ends(name, encoding.min, encoding.max)
    elif encoding.scale and offset:
        scale = encoding.scale[0]
        ranges.add_ends(name, offset[0] * scale, (offset[0] + 2 * half - 1) * scale)
    else:
        raise InputError("needs a scale and an offset, or a min and a max")


def _write(ranges: Ranges) -> str:
    def encoding(amax: float) -> dict[str, object]:
        scale, offset = amax / STEPS, -STEPS - 1
        kind = {"bitwidth": 8, "dtype": "int", "is_symmetric": "True"}
        return kind | {"min": offset * scale, "max": amax, "scale": scale, "offset": offset}

    activations = {name: [encoding(amax)] for name, amax in ranges.amax.items()}
    document = {"version": "0.6.1", "activation_encodings": activations, "param_encodings": {}}
    return json.dumps(document, indent=2) + "\n"


FORMAT = Format(recognise=_recognise, read=_read, write=_write)
