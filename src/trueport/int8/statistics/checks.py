"""Findings from statistics: about the inputs, the tensors and the ranges."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from trueport.int8.codes.calibrate import CODES
from trueport.int8.ranges import Ranges
from trueport.int8.statistics.summary import NonFinite, Statistics
from trueport.int8.statistics.tensors import TensorTable
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.operators import LAYERS
from trueport.onnx_graph.traversal import inner_nodes, title
from trueport.report.model import Status
from trueport.report.pictures import Profile, TensorProfile
from trueport.report.text import counted, listed

_EXTREME = 1e4  # the smallest mask in common use


def review(
    table: TensorTable, statistics: Statistics
) -> tuple[dict[str, Status], list[Diagnostic]]:
    """The status of each tensor, and what there is to tell before any range is chosen."""
    statuses: dict[str, Status] = {
        tensor.name: "skipped" if tensor.name in table.excluded or seen.is_empty else "passed"
        for tensor, seen in table.floats(statistics).items()
    }
    found = non_finite(table, statistics)
    for each in found:
        statuses |= dict.fromkeys(each.subjects, "failed" if each.is_error else "skipped")
    excluded = [name for name in statuses if name in table.excluded]
    found += [*of_inputs(table, statistics), *_of_containers(table)]
    return statuses, found + CODES.listing("excluded", excluded, "left out as asked:")


def profile(table: TensorTable, statistics: Statistics, ranges: Ranges) -> Profile:
    tensors = []
    for tensor, seen in table.floats(statistics).items():
        if (amax := ranges.amax.get(tensor.name)) is not None:
            kind: Literal["constant", "activation"] = (
                "constant" if tensor.is_constant else "activation"
            )
            tensors.append(seen.pictured(TensorProfile(name=tensor.name, kind=kind, range=amax)))
    return Profile(order="model", tensors=tuple(tensors))


def non_finite(table: TensorTable, statistics: Statistics) -> list[Diagnostic]:
    """Trace NaN and infinity to where they began, and tell a fault from a mask."""
    graph, diagnostics = table.model.graph, []
    exposed = {value.name for value in (*graph.inputs, *graph.outputs)}
    tensors = table.included(statistics)
    what: NonFinite
    for what in ("infinity", "NaN"):
        occurrences = {t: s.non_finite[what] for t, s in tensors.items() if what in s.non_finite}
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


def has_fault(table: TensorTable, statistics: Statistics) -> bool:
    is_suspect = any(tensor.non_finite for tensor in statistics.tensors.values())
    return is_suspect and any(each.is_error for each in non_finite(table, statistics))


def of_ranges(table: TensorTable, statistics: Statistics, ranges: Ranges) -> list[Diagnostic]:
    zero, extreme, clipped = [], [], []
    for tensor, seen in table.included(statistics).items():
        if (amax := ranges.amax.get(tensor.name)) is None:
            continue
        if not seen.peak and not tensor.is_constant:  # a bias of zeros loses nothing
            zero.append(tensor.name)
        is_mask = seen.lowest <= -_EXTREME and seen.highest < seen.peak / 50
        if is_mask and amax >= _EXTREME / 2 and not tensor.is_constant:
            extreme.append(tensor.name)
        if tensor.operator == "Softmax" and amax < seen.peak / 2:
            clipped.append(tensor.name)
    return [
        *CODES.listing("all-zero", zero, "zero for every sample:"),
        *CODES.listing("extreme-range", extreme, f"values of -{_EXTREME:,.0f} or less:"),
        *CODES.listing("clipped-softmax", clipped, "range under half the peak:"),
    ]


def of_inputs(table: TensorTable, statistics: Statistics) -> Iterator[Diagnostic]:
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
        is_ids = value is inputs[0] and name in statistics.integer_inputs
        if statistics.preprocessing and (is_ids or (value.shape and len(value.shape) == 4)):
            message += f" ({statistics.preprocessing})"
        yield CODES.one("input-range", name, message)
        if len(inputs) == 1 and tensor and tensor.lowest == tensor.highest != 0:
            yield from CODES.about("constant-input", [name], f"every value fed is {lowest}")


def _of_containers(table: TensorTable) -> Iterator[Diagnostic]:
    """ONNX Runtime does not show the tensors inside a branch, a body or a function."""
    for node in table.model.graph:
        inner = list(table.model.functions.get(node.op_identifier()) or inner_nodes(node))
        if not inner:
            continue
        names = [str(value.name) for each in inner for value in each.outputs if value.name]
        heavy = Counter(each.op_type for each in inner if each.op_type in {*LAYERS, "Einsum"})
        message = f"left out {counted(len(names), 'tensor')} inside this {node.op_type}"
        message += f": {listed(names)}"
        if heavy:
            message += f"; it holds {', '.join(f'{count} {op}' for op, count in heavy.items())}"
        kind = "inner-tensors" if heavy else "inner-tensors/light"
        yield CODES.one(kind, title(node), message, count=len(names))
