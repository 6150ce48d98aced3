"""What a calibration has to tell: about the inputs, the tensors and the ranges."""

from collections import Counter
from collections.abc import Sequence

from trueport.int8.findings import Concern, about, finding
from trueport.int8.ranges.model import Ranges
from trueport.int8.statistics.model import Oddity, Statistics
from trueport.int8.statistics.tensors import CacheTensor, Catalogue
from trueport.onnx_graph.messages import counted, listed

_HEAVY = {"Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum"}
_EXTREME = 1e4  # the smallest mask in common use


def non_finite(
    catalogue: Catalogue, tensors: Sequence[CacheTensor], statistics: Statistics
) -> list[Concern]:
    """Trace NaN and infinity to where they began, and tell a fault from a mask."""
    graph, concerns = catalogue.model.graph, []
    exposed = {value.name for value in (*graph.inputs, *graph.outputs)}
    oddity: Oddity
    for oddity in ("infinity", "NaN"):
        sightings = {
            tensor: statistics.tensors[tensor.measured].oddities[oddity]
            for tensor in tensors
            if oddity in statistics.tensors[tensor.measured].oddities
        }
        if not sightings:
            continue
        faults = [tensor for tensor in sightings if tensor.value in exposed]
        if oddity == "NaN":  # a ReLU or an ArgMax can hide one, so only a test for it excuses it
            faults += [tensor for tensor in sightings if not catalogue.is_tested_for_nan(tensor)]
        start = min(sightings[tensor].batch for tensor in faults or sightings)
        first = next(tensor for tensor, seen in sightings.items() if seen.batch == start)
        origin = f"this output of {first.operator}" if first.operator else "this tensor"
        message = f"{oddity} first appears in {origin}, for {sightings[first].sample}"
        others = [tensor.name for tensor in sightings if tensor is not first]
        if others:
            message += f"; it is also in {listed(others, 3)}"
        kind = "non-finite" if faults else "non-finite/contained"
        concerns += about(kind, [first.name, *others], message)
    return concerns


def of_ranges(
    tensors: Sequence[CacheTensor], statistics: Statistics, ranges: Ranges
) -> list[Concern]:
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
        *about("all-zero", zero, f"zero for every sample: {listed(zero)}"),
        *about("extreme-range", extreme, f"values of -{_EXTREME:,.0f} or less: {listed(extreme)}"),
        *about("clipped-softmax", clipped, f"range under half the peak: {listed(clipped)}"),
    ]


def of_inputs(catalogue: Catalogue, statistics: Statistics) -> list[Concern]:
    concerns: list[Concern] = []
    inputs = catalogue.model.graph.inputs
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
        concerns.append((finding("input-range", name, message), ()))
        if len(inputs) == 1 and tensor and tensor.lowest == tensor.highest != 0:
            concerns += about("constant-input", [name], f"every value fed is {lowest}")
    return concerns


def of_containers(catalogue: Catalogue) -> list[Concern]:
    concerns: list[Concern] = []
    for node, inner in catalogue.containers():
        names = [str(value.name) for each in inner for value in each.outputs if value.name]
        heavy = Counter(each.op_type for each in inner if each.op_type in _HEAVY)
        message = f"left out {counted(len(names), 'tensor')} inside this {node.op_type}"
        message += f": {listed(names)}"
        if heavy:
            message += f"; it holds {', '.join(f'{count} {op}' for op, count in heavy.items())}"
        kind = "inner-tensors" if heavy else "inner-tensors/light"
        concerns.append((finding(kind, node.name or node.outputs[0].name, message, len(names)), ()))
    return concerns
