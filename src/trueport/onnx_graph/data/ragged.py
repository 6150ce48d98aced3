"""Arrays whose rows differ in shape, as those of tokenized sentences do."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueport.errors import InputError, describe
from trueport.onnx_graph.data.npy import StoredArray

Array = NDArray[Any] | StoredArray
Ragged = list[NDArray[Any]]


def as_array(value: Any) -> Array | Ragged:
    """One array if the rows are of one shape, and else an array for each."""
    if isinstance(value, StoredArray | np.ndarray):
        if not value.dtype.hasobject:
            return value
        value = value.tolist()
    try:
        if isinstance(value, list | tuple) and len({*map(np.shape, value)}) > 1:
            return [*map(np.asarray, value)]
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"is not an array, nor a list of arrays: {describe(error)}") from None
