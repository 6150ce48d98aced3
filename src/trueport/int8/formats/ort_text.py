"""ONNX Runtime's text table: each line is a name, a space and a range."""

import re

from trueport.errors import InputError, located
from trueport.int8.formats.base import Format, Source, line_name, shortened
from trueport.int8.ranges import Ranges

# A name that ends in a colon would be a line of a cache, whose digits may all be decimal ones.
_ENTRY = re.compile(r"(.*[^:\s])\s+([+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?|inf|nan))")


def _recognise(source: Source) -> bool:
    entries = sum(1 for line in source.lines.values() if _ENTRY.fullmatch(line))
    return entries > 0 and 2 * entries >= len(source.lines)


def _read(source: Source) -> Ranges:
    ranges = Ranges()
    for number, line in source.lines.items():
        with located(f"line {number}"):
            entry = _ENTRY.fullmatch(line)
            if not entry:
                raise InputError(f"expected a line like 'name 2.64', not {shortened(line)}")
            if float(entry[2]) < 0:
                raise InputError(
                    f"{entry[1]!r} has no range here, only its largest value, {entry[2]}: "
                    "use the calibration.json that ONNX Runtime wrote beside this table"
                )
            ranges.add(entry[1], float(entry[2]))
    return ranges


def _write(ranges: Ranges) -> str:
    return "".join(f"{line_name(name)} {amax!r}\n" for name, amax in ranges.amax.items())


FORMAT = Format(recognise=_recognise, read=_read, write=_write)
