"""Softmax outputs whose range cuts off the large probabilities."""

import re
from collections.abc import Iterator, Sequence

from trueport.int8.audits.cache import Entry
from trueport.int8.audits.context import Context
from trueport.int8.ranges import CLIPPED_SOFTMAX
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.messages import counted, listed


def clipped(context: Context) -> Iterator[Diagnostic]:
    entries = [each for each in context.unblamed if _is_clipped(context, each)]
    if entries:
        ends = sorted(each.amax for each in entries)
        reach = " to ".join(
            dict.fromkeys(
                f"{end:.2g}" if end < 0.01 else f"{end:.2f}" for end in (ends[0], ends[-1])
            )
        )
        message = f"{counted(len(entries), 'softmax output')} clipped to {reach}"
        message += f": {_patterns(entries)}" if len(entries) > 1 else ""
        yield context.blame("clipped-softmax", entries, message)


def _is_clipped(context: Context, entry: Entry) -> bool:
    if entry.operator != "Softmax" or entry.amax >= CLIPPED_SOFTMAX:
        return False
    seen = context.measured.get(entry.name)
    return entry.amax < seen.peak / 2 if seen else context.cache.is_clipped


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
