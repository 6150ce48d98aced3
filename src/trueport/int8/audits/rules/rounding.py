"""Values that round to zero, because they share their scale with far larger ones."""

from collections.abc import Iterator

import numpy as np

from trueport.int8.audits.cache import Entry
from trueport.int8.audits.context import Context
from trueport.int8.audits.rules.matching import fits
from trueport.int8.ranges import ABSURD_ABOVE, ABSURD_BELOW
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.report.text import detailed, figure

# The fewest steps that an input should span. A sum may well have a small term.
_FEWEST_STEPS = {"Concat": 4, "Add": 1, "Sub": 1, "Sum": 1}
_MOST_FINDINGS = 3
# The share of values that may go. A sound matrix has many small ones, and is mostly scaled by
# channel. What is added loses no more than half a step.
_TOLERATED = {"Mul": 0.25, **dict.fromkeys(["MatMul", "Gemm"], 0.9)}


def inputs(context: Context) -> Iterator[Diagnostic]:
    """Of an Add or a Concat."""
    found = list(_vanishing(context))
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


def _vanishing(context: Context) -> Iterator[tuple[Entry, Entry, Entry]]:
    """Each result, the input that vanishes, and the one that sets the step."""
    if not (resolved := context.resolved):
        return
    nodes = [node for node in resolved.model.graph if node.op_type in _FEWEST_STEPS]
    for node in sorted(nodes, key=lambda node: node.op_type != "Concat"):
        entries = [*filter(None, map(resolved.entry, node.inputs))]
        result = resolved.entry(node.outputs[0])
        if not result or result.name in context.blamed or result.amax > ABSURD_ABOVE:
            continue
        # A bias is added inside the layer before it, where nothing is rounded.
        if variable := [e for e in entries if e.kind == "tensor" and e.amax > ABSURD_BELOW]:
            small, large = min(variable, key=lambda e: e.amax), max(entries, key=lambda e: e.amax)
            is_lost = small.amax < _FEWEST_STEPS[node.op_type] * result.step
            if is_lost and large.amax > 8 * small.amax:
                yield result, small, large


def constants(context: Context) -> Iterator[Diagnostic]:
    if not (resolved := context.resolved):
        return
    from trueport.onnx_graph.traversal import readers, title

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
