"""Constants whose small values round to zero under their one scale."""

from collections.abc import Iterator

import numpy as np

from trueport.int8.audits.entries import Entry
from trueport.int8.audits.evidence import Evidence
from trueport.int8.audits.rules.staleness import fits
from trueport.int8.findings import Concern
from trueport.onnx_graph.messages import detailed, figure
from trueport.onnx_graph.traversal import readers, title

# The share of values that may go. A sound matrix has many small ones, and is mostly scaled by
# channel. What is added loses no more than half a step.
_TOLERATED = {"Mul": 0.25, **dict.fromkeys(["MatMul", "Gemm"], 0.9)}


def rounded_away(evidence: Evidence) -> Iterator[Concern]:
    binding = evidence.binding
    assert binding
    factors: dict[Entry, str] = {}
    for entry, content in binding.weights():
        if not np.isfinite(entry.amax) or not fits(entry.amax, binding.peaks[entry]):
            continue
        uses = [*readers(binding.values[entry])]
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
            yield evidence.concern("rounds-to-zero/divisor", [entry], message)
        elif lost > tolerated * sizes.size:
            factors[entry] = f"{lost:,} of {sizes.size:,} values"
    if factors:
        message = detailed({entry.name: text for entry, text in factors.items()})
        yield evidence.concern("rounds-to-zero", factors, message)
