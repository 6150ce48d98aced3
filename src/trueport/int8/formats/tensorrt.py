"""TensorRT's calibration cache: a header, then each name with the bits of its float32 scale."""

import math
import re
import struct

from trueport.errors import InputError, located
from trueport.int8.formats.base import Format, Source, line_name, shortened
from trueport.int8.ranges import STEPS, Ranges
from trueport.int8.targets.tensorrt import CACHE_LABEL

DEFAULT_HEADER = f"TRT-100300-{CACHE_LABEL}"

# Until TensorRT 5.0 the header was the calibrator's number, and the legacy one's two doubles.
_HEADER = re.compile(r"TRT-\w+-\w+|[0-3]|0 ?[0-9a-f]{1,16} ?[0-9a-f]{1,16}", re.ASCII)
_ENTRY = re.compile(r"(.+):\s*(?:0x)?([0-9a-f]{1,8})", re.IGNORECASE)
_FULL_SCALE = re.compile(r".+:\s*(0|[0-9a-f]{8})", re.IGNORECASE)


def header_for(version: str) -> str:
    """The header for a version such as 8.6.1 or 8601. A whole header passes through."""
    if version.startswith("TRT-") and _HEADER.fullmatch(version):
        return version
    if dotted := re.fullmatch(r"(\d\d?)\.(\d\d?)(?:\.(\d\d?)(?:\.\d+)?)?", version, re.ASCII):
        major, minor, patch = map(int, dotted.groups("0"))
        number = major * (1000 if major < 10 else 10000) + minor * 100 + patch
    elif re.fullmatch(r"[1-9]\d{3}(\d\d)?", version, re.ASCII):
        number = int(version)
    else:
        raise InputError(f"--tensorrt-version: {version!r} is not a version such as 8.6.1 or 10.3")
    if number >= 110000:
        raise InputError(f"--tensorrt-version: TensorRT {version} reads no caches; 10 is the last")
    return f"TRT-{number}-{CACHE_LABEL}"


def _recognise(source: Source) -> bool:
    lines = list(source.lines.values())
    # Without a header, only full-length scales tell hexadecimal from decimal.
    return any(map(_HEADER.fullmatch, lines[:1])) or any(map(_FULL_SCALE.fullmatch, lines))


def _read(source: Source) -> Ranges:
    lines, ranges = dict(source.lines), Ranges()
    first = next(iter(lines))
    if _HEADER.fullmatch(lines[first]):
        ranges.header = lines.pop(first)
    for number, line in lines.items():
        with located(f"line {number}"):
            entry = _ENTRY.fullmatch(line)
            if not entry or not (ranges.header or _FULL_SCALE.fullmatch(line)):
                raise InputError(f"expected a line like 'name: 3c010a14', not {shortened(line)}")
            (scale,) = struct.unpack(">f", int(entry[2], 16).to_bytes(4, "big"))
            ranges.add(entry[1].rstrip(), scale * STEPS)
    return ranges


def _write(ranges: Ranges) -> str:
    entries = (f"{line_name(name)}: {_bits(amax / STEPS):x}" for name, amax in ranges.amax.items())
    return "\n".join([ranges.header or DEFAULT_HEADER, *entries, ""])


def _bits(scale: float) -> int:
    try:
        return int.from_bytes(struct.pack(">f", scale), "big")
    except OverflowError:
        return _bits(math.inf)


FORMAT = Format(recognise=_recognise, read=_read, write=_write)
