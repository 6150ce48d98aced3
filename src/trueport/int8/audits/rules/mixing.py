"""An Add or a Concat whose step is so large that one of its inputs vanishes."""

from collections.abc import Iterator

import onnx_ir as ir

from trueport.int8.audits.entries import Entry
from trueport.int8.audits.evidence import Evidence
from trueport.int8.findings import Concern
from trueport.int8.ranges.limits import ABSURD_ABOVE, ABSURD_BELOW
from trueport.onnx_graph.messages import detailed, figure

# The fewest steps that an input should span. A sum may well have a small term.
_FEWEST_STEPS = {"Concat": 4, "Add": 1, "Sub": 1, "Sum": 1}
_MOST_FINDINGS = 3


def vanishing(evidence: Evidence) -> Iterator[Concern]:
    assert evidence.binding
    nodes = sorted(evidence.binding.model.graph, key=lambda node: node.op_type != "Concat")
    found = [*filter(None, (_vanishing(evidence, node) for node in nodes))]
    for result, small, large in found[:_MOST_FINDINGS]:
        message = (
            f"this {result.operator} has a step of {figure(result.step)}, so {small.name} "
            f"(range {figure(small.amax)}) vanishes beside {large.name} ({figure(large.amax)})"
        )
        cause, subjects = evidence.concern("vanishing-input", [result], message)
        yield cause, [*subjects, small.name, large.name]
    if rest := found[_MOST_FINDINGS:]:
        message = detailed({result.name: f"loses {small.name}" for result, small, _ in rest})
        yield evidence.concern("vanishing-input", [result for result, _, _ in rest], message)


def _vanishing(evidence: Evidence, node: ir.Node) -> tuple[Entry, Entry, Entry] | None:
    """The result, the input that vanishes, and the one that sets the step."""
    assert evidence.binding
    if node.op_type not in _FEWEST_STEPS:
        return None
    entries = [*filter(None, map(evidence.binding.entry, node.inputs))]
    result = evidence.binding.entry(node.outputs[0])
    # A bias is added inside the layer before it, where nothing is rounded.
    variable = [each for each in entries if each.kind == "tensor" and each.amax > ABSURD_BELOW]
    if not result or not variable or result.name in evidence.blamed or result.amax > ABSURD_ABOVE:
        return None
    small, large = min(variable, key=lambda e: e.amax), max(entries, key=lambda e: e.amax)
    is_lost = small.amax < _FEWEST_STEPS[node.op_type] * result.step
    return (result, small, large) if is_lost and large.amax > 8 * small.amax else None
