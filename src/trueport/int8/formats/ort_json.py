"""ONNX Runtime's calibration.json: the two ends of each tensor, in the old form or the new."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, StrictFloat, TypeAdapter

from trueport.int8.formats.base import Format, Source, validated
from trueport.int8.ranges import Ranges


def _unwrapped(value: Any) -> Any:
    """A number stands bare, or as a serialised numpy array of one element."""
    value = value.get("data") if isinstance(value, dict) else value
    return value[0] if isinstance(value, list) and len(value) == 1 else value


_Number = Annotated[StrictFloat, BeforeValidator(_unwrapped)]


class _Ends(BaseModel):
    lowest: _Number
    highest: _Number


_NEW = TypeAdapter(dict[str, _Ends])
_OLD = TypeAdapter(dict[str, tuple[_Number, _Number]])


def _is_new(source: Source) -> bool:
    return isinstance(source.document.get("data"), dict)


def _recognise(source: Source) -> bool:
    return _is_new(source) or any(isinstance(value, list) for value in source.document.values())


def _read(source: Source) -> Ranges:
    ranges = Ranges()
    if _is_new(source):
        for name, ends in validated(_NEW, source.document.get("data")).items():
            ranges.add_ends(name, ends.lowest, ends.highest)
    else:
        for name, (lowest, highest) in validated(_OLD, source.document).items():
            ranges.add_ends(name, lowest, highest)
    return ranges


def _write(ranges: Ranges) -> str:
    def array(value: float) -> dict[str, object]:
        return {"data": [value], "dtype": "float32", "CLS": "numpy.array"}

    data = {
        name: {"lowest": array(-amax), "highest": array(amax), "CLS": "TensorData"}
        for name, amax in ranges.amax.items()
    }
    method = {"CLS": "CalibrationMethod", "value": "CalibrationMethod.MinMax"}
    return json.dumps({"CLS": "TensorsData", "data": data, "calibration_method": method}) + "\n"


FORMAT = Format(recognise=_recognise, read=_read, write=_write)
