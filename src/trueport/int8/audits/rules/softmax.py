"""Softmax outputs whose range cuts off the large probabilities."""

import re
from collections.abc import Iterator, Sequence

from trueport.int8.audits.entries import Entry
from trueport.int8.audits.evidence import Evidence
from trueport.int8.findings import Concern
from trueport.int8.ranges.limits import CLIPPED_SOFTMAX
from trueport.onnx_graph.messages import counted, listed


def clipped(evidence: Evidence) -> Iterator[Concern]:
    entries = [each for each in evidence.open if _is_clipped(evidence, each)]
    if entries:
        ends = sorted(each.amax for each in entries)
        reach = " to ".join(
            dict.fromkeys(
                f"{end:.2g}" if end < 0.01 else f"{end:.2f}" for end in (ends[0], ends[-1])
            )
        )
        message = f"{counted(len(entries), 'softmax output')} clipped to {reach}"
        message += f": {_patterns(entries)}" if len(entries) > 1 else ""
        yield evidence.concern("clipped-softmax/cached", entries, message)


def _is_clipped(evidence: Evidence, entry: Entry) -> bool:
    if entry.operator != "Softmax" or entry.amax >= CLIPPED_SOFTMAX:
        return False
    seen = evidence.measured.get(entry.name)
    return entry.amax < seen.peak / 2 if seen else evidence.cache.is_clipped


def _patterns(entries: Sequence[Entry]) -> str:
    """Names that differ only in numbers, as one."""
    groups: dict[tuple[str, ...], list[list[str]]] = {}
    for entry in entries:
        parts = re.split(r"(\d+)", entry.name)
        groups.setdefault(tuple(parts[::2]), []).append(parts)
    return listed(
        [
            "".join(each[0] if len(set(each)) == 1 else "*" for each in zip(*group, strict=True))
            + (f" ({len(group)})" if len(group) > 1 else "")
            for group in groups.values()
        ],
        3,
    )
