"""Arrays in JSON: nested lists, or the inputs that Polygraphy saves."""

import base64
import binascii
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trueport.errors import InputError, located
from trueport.onnx_graph.data.npy import StoredArray, open_arrays
from trueport.onnx_graph.data.text import read_records

# Polygraphy names an object's class under this key. Early releases put it in a key's name.
_CLASS, _EARLY_PREFIX = "polygraphy_class", "__polygraphy_encoded_"


def read_feeds(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The place of each record, and its values by name. A bare array has the empty name."""
    for place, record in read_records(path):
        is_named = isinstance(record, dict) and not _class_of(record)
        with located(place):
            values = record if is_named else {"": record}
            feed = {name: _decoded(value) for name, value in values.items()}
        yield place, feed


def _class_of(value: Any) -> str | None:
    if not isinstance(value, dict):
        return None
    early = (key.removeprefix(_EARLY_PREFIX) for key in value if key.startswith(_EARLY_PREFIX))
    return str(value[_CLASS]) if _CLASS in value else next(early, None)


def _decoded(value: Any) -> Any:
    match _class_of(value):
        case None:
            return value
        case "ndarray":
            return _array(value.get("array"))
        case "Tensor":
            raise InputError("holds a pickled tensor of PyTorch: save the inputs as NumPy arrays")
        case other:
            raise InputError(
                f"holds Polygraphy's {other[:100]!r}, not arrays: give what --save-inputs writes"
            )


def _array(payload: Any) -> StoredArray:
    """An .npy in base64. Early releases wrote an .npy or an .npz with a letter for each byte."""
    try:
        is_early = payload.startswith(("\x93NUMPY", "PK\x03\x04"))
        content = payload.encode("latin-1") if is_early else base64.b64decode(payload)
    except (AttributeError, binascii.Error, ValueError):
        raise InputError("an array of Polygraphy's is damaged") from None
    array = next(iter(open_arrays(content).values()), None)
    if array is None or array.dtype.hasobject:
        raise InputError("an array of Polygraphy's holds no numbers")
    return array
