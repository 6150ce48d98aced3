"""Dynamic-range JSON: each name with its range, bare or under `tensorrt` and `blob_range`."""

import json

from pydantic import StrictFloat, TypeAdapter

from trueport.int8.formats.base import Format, Source, validated
from trueport.int8.ranges import Ranges

_TABLE = TypeAdapter(dict[str, StrictFloat])


def _recognise(source: Source) -> bool:
    bare = any(isinstance(value, float) for value in source.document.values())
    return bare or isinstance(source.document.get("tensorrt"), dict)


def _read(source: Source) -> Ranges:
    section = source.document.get("tensorrt")
    table = section.get("blob_range") if isinstance(section, dict) else source.document
    ranges = Ranges()
    for name, amax in validated(_TABLE, table).items():
        ranges.add(name, amax)
    return ranges


def _write(ranges: Ranges) -> str:
    return json.dumps({"tensorrt": {"blob_range": ranges.amax}}, indent=2) + "\n"


FORMAT = Format(recognise=_recognise, read=_read, write=_write)
