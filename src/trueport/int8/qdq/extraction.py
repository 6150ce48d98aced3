"""The ranges that a Q/DQ model holds."""

from pathlib import Path

import onnx_ir as ir

from trueport.errors import InputError
from trueport.int8.qdq.reading import QuantizedModel, Quantizer
from trueport.int8.ranges.model import Ranges
from trueport.onnx_graph.messages import located
from trueport.onnx_graph.operators import QUANTIZE

_LARGEST_FLOATS = {ir.DataType.FLOAT8E4M3FN: 448.0, ir.DataType.FLOAT8E5M2: 57344.0}


def ranges_of_model(path: Path) -> Ranges:
    """One for each activation that is quantized with one constant scale."""
    ranges, ends = Ranges(), dict[str, set[tuple[float, float]]]()
    for quantizer in QuantizedModel(path).each(QUANTIZE):
        if found := _ends(quantizer):
            ends.setdefault(quantizer.name, set()).add(found)
        else:
            ranges.dropped.append(quantizer.name)
    if not ends:
        raise InputError(
            f"{path}: this model has no QuantizeLinear with the scale of an activation"
        )
    with located(path):
        for name, pairs in ends.items():
            ranges.add_ends(name, min(low for low, _ in pairs), max(high for _, high in pairs))
            if len(pairs) > 1:
                ranges.conflicting.append(name)
    return ranges


def _ends(quantizer: Quantizer) -> tuple[float, float] | None:
    scale, zero_point = quantizer.scale, quantizer.zero_point
    if quantizer.is_constant or scale is None or scale.size != 1:
        return None
    if quantizer.has_zero_point and (zero_point is None or zero_point.size != 1):
        return None
    step, kind = float(scale.item()), quantizer.code_type or ir.DataType.UINT8
    if kind in _LARGEST_FLOATS:
        return -_LARGEST_FLOATS[kind] * step, _LARGEST_FLOATS[kind] * step
    if not kind.is_integer():
        return None
    zero = 0 if zero_point is None else int(zero_point.item())
    below, above = zero - int(kind.min), int(kind.max) - zero
    # If it is symmetric, the one extra negative code is no part of the range.
    return -(above if below == above + 1 else below) * step, above * step
