"""Findings from statistics: about the inputs, the tensors and the ranges."""

from collections import Counter
from collections.abc import Sequence

from trueport.int8.codes.calibrate import CODES
from trueport.int8.ranges import Ranges
from trueport.int8.statistics.summary import NonFinite, Statistics
from trueport.int8.statistics.tensors import CacheTensor, TensorTable
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.messages import counted, listed

_HEAVY = {"Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum"}
_EXTREME = 1e4  # the smallest mask in common use


def non_finite(
    table: TensorTable, tensors: Sequence[CacheTensor], statistics: Statistics
) -> list[Diagnostic]:
    """Trace NaN and infinity to where they began, and tell a fault from a mask."""
    graph, diagnostics = table.model.graph, []
    exposed = {value.name for value in (*graph.inputs, *graph.outputs)}
    what: NonFinite
    for what in ("infinity", "NaN"):
        occurrences = {
            tensor: statistics.tensors[tensor.measured].non_finite[what]
            for tensor in tensors
            if what in statistics.tensors[tensor.measured].non_finite
        }
        if not occurrences:
            continue
        faults = [tensor for tensor in occurrences if tensor.value in exposed]
        if what == "NaN":  # a ReLU or an ArgMax can hide one, so only a test for it excuses it
            faults += [tensor for tensor in occurrences if not table.is_tested_for_nan(tensor)]
        start = min(occurrences[tensor].batch for tensor in faults or occurrences)
        first = next(tensor for tensor, seen in occurrences.items() if seen.batch == start)
        origin = f"this output of {first.operator}" if first.operator else "this tensor"
        message = f"{what} first appears in {origin}, for {occurrences[first].sample}"
        others = [tensor.name for tensor in occurrences if tensor is not first]
        if others:
            message += f"; it is also in {listed(others, 3)}"
        kind = "non-finite" if faults else "non-finite/contained"
        diagnostics += CODES.about(kind, [first.name, *others], message)
    return diagnostics


def of_ranges(
    tensors: Sequence[CacheTensor], statistics: Statistics, ranges: Ranges
) -> list[Diagnostic]:
    peaks = {
        tensor: statistics.tensors[tensor.measured].peak
        for tensor in tensors
        if tensor.name in ranges.amax
    }
    # A bias of zeros loses nothing with a scale of zero.
    zero = [each.name for each, peak in peaks.items() if not peak and not each.is_constant]
    extreme = [
        each.name
        for each in peaks
        if ranges.amax[each.name] >= _EXTREME / 2
        and statistics.tensors[each.measured].lowest <= -_EXTREME
        and statistics.tensors[each.measured].highest < peaks[each] / 50
        and not each.is_constant
    ]
    clipped = [
        each.name
        for each, peak in peaks.items()
        if each.operator == "Softmax" and ranges.amax[each.name] < peak / 2
    ]
    return [
        *CODES.listing("all-zero", zero, "zero for every sample:"),
        *CODES.listing("extreme-range", extreme, f"values of -{_EXTREME:,.0f} or less:"),
        *CODES.listing("clipped-softmax", clipped, "range under half the peak:"),
    ]


def of_inputs(table: TensorTable, statistics: Statistics) -> list[Diagnostic]:
    diagnostics: list[Diagnostic] = []
    inputs = table.model.graph.inputs
    for value in inputs:
        name, tensor = str(value.name), statistics.tensors.get(str(value.name))
        if tensor and not tensor.is_empty:
            lowest, highest = f"{tensor.lowest:.4g}", f"{tensor.highest:.4g}"
        elif name in statistics.integer_inputs:
            lowest, highest = map(str, statistics.integer_inputs[name])
        else:
            continue
        message = f"fed {counted(statistics.samples, 'sample')}, from {lowest} to {highest}"
        if statistics.preprocessing and value.shape and len(value.shape) == 4:
            message += f" ({statistics.preprocessing})"
        diagnostics.append(CODES.one("input-range", name, message))
        if len(inputs) == 1 and tensor and tensor.lowest == tensor.highest != 0:
            diagnostics += CODES.about("constant-input", [name], f"every value fed is {lowest}")
    return diagnostics


def of_containers(table: TensorTable) -> list[Diagnostic]:
    diagnostics: list[Diagnostic] = []
    for node, inner in table.containers():
        names = [str(value.name) for each in inner for value in each.outputs if value.name]
        heavy = Counter(each.op_type for each in inner if each.op_type in _HEAVY)
        message = f"left out {counted(len(names), 'tensor')} inside this {node.op_type}"
        message += f": {listed(names)}"
        if heavy:
            message += f"; it holds {', '.join(f'{count} {op}' for op, count in heavy.items())}"
        kind = "inner-tensors" if heavy else "inner-tensors/light"
        diagnostics.append(
            CODES.one(kind, node.name or node.outputs[0].name, message, count=len(names))
        )
    return diagnostics
