"""Finding the entries that one should be like, and how far it stands from them."""

import statistics
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from trueport.int8.audits import names
from trueport.int8.audits.entries import Entry
from trueport.int8.audits.evidence import Evidence

# How far a range must stand from the nearest of the rest. Sound models vary by less.
_ABOVE_SIBLINGS, _ABOVE_FEW_SIBLINGS, _BELOW_SIBLINGS = 4, 8, 10
_ABOVE_NEIGHBOURS, _BELOW_NEIGHBOURS = 10, 30
_FEW_SIBLINGS, _FEWEST_NEIGHBOURS, _WINDOW = 5, 4, 4
ALIKE = 1.25  # ranges this close are one value on its way through the graph


class Outlier(NamedTuple):
    entry: Entry
    rest: Sequence[float]  # the ranges of its peers, sorted
    block: str | None = None  # among siblings, what the names of its layer start with, if known

    @property
    def is_large(self) -> bool:
        return self.entry.amax > self.rest[-1]

    @property
    def factor(self) -> float:
        return max(self.entry.amax / self.rest[-1], self.rest[0] / self.entry.amax)


def among_siblings(evidence: Evidence, entries: list[Entry]) -> tuple[list[Outlier], set[Entry]]:
    """The outliers, and the entries that their siblings vouch for."""
    groups: dict[Hashable, list[Entry]] = defaultdict(list)
    blocks: dict[Entry, dict[Hashable, str]] = {}
    for entry in entries:
        name = entry.name
        blocks[entry] = {key: name.removesuffix(key[1]) + key[1][0] for key in names.families(name)}
        if evidence.binding and not names.scopes(name):
            blocks[entry][evidence.binding.role(entry)] = ""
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


def among_neighbours(
    evidence: Evidence, entries: list[Entry], settled: set[Entry]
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
        elif evidence.binding:
            near = [each for each in evidence.binding.neighbours(entry) if each in usable]
            around = sorted(each.amax for each in (entry, *near))
        elif evidence.cache.is_ordered and not entry.name.startswith("/"):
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
    start, end = bisect_left(around, entry.amax / ALIKE), bisect_right(around, entry.amax * ALIKE)
    if end - start > 2 or len(around) - (end - start) < _FEWEST_NEIGHBOURS:
        return None
    if end == len(around) and entry.amax > _ABOVE_NEIGHBOURS * around[start - 1]:
        return Outlier(entry, around[:start])
    if start == 0 and around[end] > _BELOW_NEIGHBOURS * entry.amax:
        return Outlier(entry, around[end:])
    return None
