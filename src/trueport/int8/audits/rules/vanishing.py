"""Values that round to zero, because they share their scale with far larger ones."""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from trueport.int8.audits.cache import Entry
from trueport.int8.audits.context import Context
from trueport.int8.audits.rules.staleness import fits
from trueport.int8.ranges import ABSURD_ABOVE, ABSURD_BELOW
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.messages import detailed, figure
from trueport.onnx_graph.traversal import readers, title

# The fewest steps that an input should span. A sum may well have a small term.
_FEWEST_STEPS = {"Concat": 4, "Add": 1, "Sub": 1, "Sum": 1}
_MOST_FINDINGS = 3
# The share of values that may go. A sound matrix has many small ones, and is mostly scaled by
# channel. What is added loses no more than half a step.
_TOLERATED = {"Mul": 0.25, **dict.fromkeys(["MatMul", "Gemm"], 0.9)}


def inputs(context: Context) -> Iterator[Diagnostic]:
    """Of an Add or a Concat."""
    assert context.resolved
    nodes = sorted(context.resolved.model.graph, key=lambda node: node.op_type != "Concat")
    found = [*filter(None, (_vanishing(context, node) for node in nodes))]
    for result, small, large in found[:_MOST_FINDINGS]:
        message = (
            f"this {result.operator} has a step of {figure(result.step)}, so {small.name} "
            f"(range {figure(small.amax)}) vanishes beside {large.name} ({figure(large.amax)})"
        )
        cause, subjects = context.blame("vanishing-input", [result], message)
        yield Diagnostic(cause, [*subjects, small.name, large.name])
    if rest := found[_MOST_FINDINGS:]:
        message = detailed({result.name: f"loses {small.name}" for result, small, _ in rest})
        yield context.blame("vanishing-input", [result for result, _, _ in rest], message)


def _vanishing(context: Context, node: ir.Node) -> tuple[Entry, Entry, Entry] | None:
    """The result, the input that vanishes, and the one that sets the step."""
    assert context.resolved
    if node.op_type not in _FEWEST_STEPS:
        return None
    entries = [*filter(None, map(context.resolved.entry, node.inputs))]
    result = context.resolved.entry(node.outputs[0])
    # A bias is added inside the layer before it, where nothing is rounded.
    variable = [each for each in entries if each.kind == "tensor" and each.amax > ABSURD_BELOW]
    if not result or not variable or result.name in context.blamed or result.amax > ABSURD_ABOVE:
        return None
    small, large = min(variable, key=lambda e: e.amax), max(entries, key=lambda e: e.amax)
    is_lost = small.amax < _FEWEST_STEPS[node.op_type] * result.step
    return (result, small, large) if is_lost and large.amax > 8 * small.amax else None


def constants(context: Context) -> Iterator[Diagnostic]:
    resolved = context.resolved
    assert resolved
    factors: dict[Entry, str] = {}
    for entry, content in resolved.weights():
        if not np.isfinite(entry.amax) or not fits(entry.amax, resolved.peaks[entry]):
            continue
        uses = [*readers(resolved.values[entry])]
        divisions = [node for node, index in uses if node.op_type == "Div" and index == 1]
        tolerated = min((_TOLERATED.get(node.op_type, 1) for node, _ in uses), default=1)
        if not divisions and tolerated == 1:
            continue
        sizes = np.abs(content[content != 0])
        sizes = np.unique(sizes) if divisions else sizes
        lost = int(np.count_nonzero(sizes <= entry.step / 2))
        if divisions and lost:
            message = (
                f"{lost:,} of the {sizes.size:,} distinct values of this divisor round to zero "
                f"in its step of {figure(entry.step)}; {title(divisions[0])} divides by it"
            )
            yield context.blame("rounds-to-zero/divisor", [entry], message)
        elif lost > tolerated * sizes.size:
            factors[entry] = f"{lost:,} of {sizes.size:,} values"
    if factors:
        message = detailed({entry.name: text for entry, text in factors.items()})
        yield context.blame("rounds-to-zero", list(factors), message)
