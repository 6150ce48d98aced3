"""Ranges far from those of the same tensor in sibling layers, or of their neighbours."""

import statistics
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from trueport.int8.audits import names
from trueport.int8.audits.cache import Entry
from trueport.int8.audits.context import Context
from trueport.int8.ranges import ABSURD_ABOVE, ABSURD_BELOW
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.operators import BOUNDED
from trueport.report.text import counted, detailed, figure

# How far a range must stand from the nearest of the rest. Sound models vary by less.
_ABOVE_SIBLINGS, _ABOVE_FEW_SIBLINGS, _BELOW_SIBLINGS = 4, 8, 10
_ABOVE_NEIGHBOURS, _BELOW_NEIGHBOURS = 10, 30
_FEW_SIBLINGS, _FEWEST_NEIGHBOURS, _WINDOW = 5, 4, 4
_ALIKE = 1.25  # ranges this close are one value on its way through the graph
_MOST_FINDINGS = 8
_SIMILAR_FACTORS = 4


class Outlier(NamedTuple):
    entry: Entry
    rest: Sequence[float]  # the ranges that it is held against, sorted
    block: str | None = None  # among siblings, what the names of its layer start with, if known

    @property
    def is_large(self) -> bool:
        return self.entry.amax > self.rest[-1]

    @property
    def factor(self) -> float:
        return max(self.entry.amax / self.rest[-1], self.rest[0] / self.entry.amax)


def outliers(context: Context) -> Iterator[Diagnostic]:
    entries = [
        each for each in context.cache.inheritors if ABSURD_BELOW <= each.amax <= ABSURD_ABOVE
    ]
    found, ordinary = _among_siblings(context, entries)
    found += _among_neighbours(context, entries, ordinary | {each.entry for each in found})
    causes: list[list[Outlier]] = []
    rest = []
    for outlier in sorted(found, key=lambda each: -each.factor):
        if not _is_suspect(context, outlier):
            continue
        if cause := next((c for c in causes if _is_one_cause(context, c[0], outlier)), None):
            cause.append(outlier)
        elif len(causes) < _MOST_FINDINGS:
            causes.append([outlier])
        else:
            rest.append(outlier.entry)
    for cause in causes:
        yield _diagnostic(context, cause)
    if rest:
        message = detailed({each.name: f"range {figure(each.amax)}" for each in rest})
        yield context.blame("outlier-range", rest, f"less far out: {message}")


def _among_siblings(context: Context, entries: list[Entry]) -> tuple[list[Outlier], set[Entry]]:
    """The outliers, and the entries that their siblings vouch for."""
    groups: dict[Hashable, list[Entry]] = defaultdict(list)
    blocks: dict[Entry, dict[Hashable, str]] = {}
    for entry in entries:
        name = entry.name
        blocks[entry] = {key: name.removesuffix(key[1]) + key[1][0] for key in names.families(name)}
        if context.resolved and not names.scopes(name):
            blocks[entry][context.resolved.role(entry)] = ""
        for key in blocks[entry]:
            groups[key].append(entry)
    bulks = {k: _bulk(sorted(e.amax for e in each)) for k, each in groups.items() if len(each) > 2}
    found, ordinary = [], set()
    for entry in entries:
        key = max(blocks[entry], key=lambda each: len(groups[each]), default=None)
        if not (bulk := bulks.get(key)):
            continue
        outlier = Outlier(entry, bulk, blocks[entry][key])
        if outlier.factor <= 1:
            if 1 / _ABOVE_SIBLINGS < entry.amax / bulk[len(bulk) // 2] < _ABOVE_SIBLINGS:
                ordinary.add(entry)
        elif entry is not groups[key][0] or not _came_in_so(outlier, entries):
            found.append(outlier)
    return found, ordinary


def _among_neighbours(
    context: Context, entries: list[Entry], settled: set[Entry]
) -> Iterator[Outlier]:
    """Neighbours share a module, or else are near in the graph, or else in the file."""
    modules: dict[str, list[float]] = defaultdict(list)
    for entry in sorted(entries, key=lambda each: each.amax):
        for scope in ("", *names.scopes(entry.name)):
            modules[scope].append(entry.amax)
    usable = set(entries)
    for place, entry in enumerate(entries):
        if entry in settled:
            continue
        scopes = names.scopes(entry.name)
        if module := next((s for s in scopes if len(modules[s]) > 2 * _WINDOW), None):
            around = modules[module]
        elif context.resolved:
            near = [each for each in context.resolved.neighbours(entry) if each in usable]
            around = sorted(each.amax for each in (entry, *near))
        elif context.cache.is_ordered and not entry.name.startswith("/"):
            around = sorted(e.amax for e in entries[max(0, place - _WINDOW) : place + _WINDOW + 1])
        else:
            around = modules[""]
        if outlier := _apart(entry, around):
            yield outlier


def _bulk(ranges: list[float]) -> list[float]:
    """The sorted ranges, less the few at either end that a wide gap parts from the rest."""
    few, middle = max(1, len(ranges) // 4), statistics.median(ranges)
    above = _ABOVE_SIBLINGS if len(ranges) > _FEW_SIBLINGS else _ABOVE_FEW_SIBLINGS
    ends = (
        len(ranges) - count
        for count in range(few, 0, -1)
        if ranges[-count] > max(above * ranges[-count - 1], 1.5 * _ABOVE_SIBLINGS * middle)
    )
    starts = (n for n in range(few, 0, -1) if ranges[n] > _BELOW_SIBLINGS * ranges[n - 1])
    return ranges[next(starts, 0) : next(ends, len(ranges))]


def _came_in_so(outlier: Outlier, entries: list[Entry]) -> bool:
    """Whether a first block only has the large values that a network's stem often gives."""
    if not outlier.block or not outlier.is_large:
        return False
    start = next(n for n, each in enumerate(entries) if each.name.startswith(outlier.block))
    before = [each.amax for each in entries[max(0, start - _WINDOW) : start]]
    return sum(1 / 2 < amax / outlier.entry.amax < 4 for amax in before) > 1


def _apart(entry: Entry, around: list[float]) -> Outlier | None:
    start, end = bisect_left(around, entry.amax / _ALIKE), bisect_right(around, entry.amax * _ALIKE)
    if end - start > 2 or len(around) - (end - start) < _FEWEST_NEIGHBOURS:
        return None
    if end == len(around) and entry.amax > _ABOVE_NEIGHBOURS * around[start - 1]:
        return Outlier(entry, around[:start])
    if start == 0 and around[end] > _BELOW_NEIGHBOURS * entry.amax:
        return Outlier(entry, around[end:])
    return None


def _is_suspect(context: Context, outlier: Outlier) -> bool:
    entry = outlier.entry
    if entry.name in context.blamed or entry in context.inputs or names.counts(entry.name):
        return False
    if entry.operator in BOUNDED and 0.5 < entry.amax < 2:
        return False
    # Data can show that a small range is all that the tensor needs.
    seen = context.measured.get(entry.name)
    return outlier.is_large or not seen or seen.is_clipped


def _is_one_cause(context: Context, first: Outlier, second: Outlier) -> bool:
    """Whether the second is the first again, a little further along."""
    one, other = first.entry, second.entry
    if first.is_large != second.is_large:
        return False
    if first.block and first.block == second.block:
        return first.factor < _SIMILAR_FACTORS * second.factor
    if not 1 / _ALIKE < one.amax / other.amax < _ALIKE:
        return False
    if context.resolved and other in context.resolved.neighbours(one):
        return True
    return not set(names.scopes(one.name)[:2]).isdisjoint(names.scopes(other.name)[:2])


def _diagnostic(context: Context, cause: list[Outlier]) -> Diagnostic:
    first = cause[0]
    if first.block is not None:
        others = f"{_span(first.rest)} in {counted(len(first.rest), 'sibling layer')}"
    elif first.is_large:
        others = f"at most {figure(first.rest[-1])} around it"
    else:
        others = f"at least {figure(first.rest[0])} around it"
    message = f"range {figure(first.entry.amax)} against {others}"
    if more := {each.entry.name: figure(each.entry.amax) for each in cause[1:]}:
        message += f"; likewise {detailed(more, 2)}"
    kind = "outlier-range" if first.is_large else "outlier-range/small"
    return context.blame(kind, [each.entry for each in cause], message)


def _span(ends: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys([figure(ends[0]), figure(ends[-1])]))
