"""`int8 diff`: what moved between two range files."""

import math
import statistics
from dataclasses import replace

from trueport.errors import InputError
from trueport.int8.audits import names
from trueport.int8.audits.cache import Cache, Entry
from trueport.int8.codes.audit import CODES
from trueport.onnx_graph.arguments import PathLike
from trueport.onnx_graph.diagnostics import Diagnostic, build_report, statuses_of
from trueport.report import Report
from trueport.report.pictures import Profile
from trueport.report.text import counted, detailed, figure, listed

NOISE = 1.1  # the factor by which another order of the same data can move a range
_MOST_FINDINGS = 10


def diff(before: PathLike, after: PathLike) -> Report:
    """Pair two range files of any format by name, and rank the ranges that moved by over 10%.

    Raises InputError if a file cannot be used, or the two share no name.
    """
    old, new = Cache(before), Cache(after)
    ignored = _counted_by_parser(old, new)
    paired = [name for name in old.entries if name in new.entries and name not in ignored]
    if not paired:
        raise InputError(f"{before} and {after} share no name: they are of different models")
    factors = {name: _factor(old.entries[name].amax, new.entries[name].amax) for name in paired}
    moved = [name for name in paired if _distance(factors[name]) > NOISE]
    moved.sort(key=lambda name: -_distance(factors[name]))

    found = _moves(old, new, moved)
    lone = [
        [n for n in a.entries if n not in b.entries and n not in ignored]
        for a, b in ((old, new), (new, old))
    ]
    for cache, only in zip((old, new), lone, strict=True):
        found += CODES.about("unpaired", only, f"only in {cache.path}: {listed(only, 3)}")
    message = f"{len(moved):,} of {counted(len(paired), 'pair')} moved by more than 10%"
    if moved:
        message += f"; the median factor of all is {figure(statistics.median(factors.values()))}"
    if ignored:
        message += f"; ignored {counted(len(ignored), 'name')} that the parser made"
    measures = {"paired": len(paired), "moved": len(moved), "ignored": len(ignored)}
    found.append(CODES.one("paired", after, message, measures))
    pairs = ((old.entries[name].profile, new.entries[name].profile) for name in paired)
    tensors = tuple(replace(now, earlier_range=earlier.range) for earlier, now in pairs)
    statuses = statuses_of(paired, found, [*lone[0], *lone[1]])
    return build_report(new.path, statuses, found, Profile(order="file", tensors=tensors))


def _counted_by_parser(old: Cache, new: Cache) -> set[str]:
    """Layers with no name go by their number, which pairs only if both have the very same ones."""
    made = {name for name in old.entries | new.entries if names.PARSER_MADE.fullmatch(name)}
    unnamed = [{name for name in each.entries if names.UNNAMED.match(name)} for each in (old, new)]
    return made if unnamed[0] == unnamed[1] else made.union(*unnamed)


def _moves(old: Cache, new: Cache, moved: list[str]) -> list[Diagnostic]:
    def change(entry: Entry) -> str:
        after = new.entries[entry.name].amax
        factor = _factor(entry.amax, after)
        times = f", {figure(_distance(factor))} times {'larger' if factor > 1 else 'smaller'}"
        ends = f"from {figure(entry.amax)} to {figure(after)}"
        return ends + times if 0 < factor < math.inf else ends

    def about(kind: str, entries: list[Entry], message: str) -> Diagnostic:
        factors = {each.name: _factor(each.amax, new.entries[each.name].amax) for each in entries}
        subjects = [each.name for entry in entries for each in (entry, *inheritors.get(entry, ()))]
        return CODES.one(kind, entries[0].name, message, factors, subjects, count=len(entries))

    def moves_with(entry: Entry, inheritor: Entry) -> bool:
        ends = new.entries[entry.name].amax, new.entries[inheritor.name].amax
        return _distance(_factor(*ends)) < NOISE

    has_moved = set(moved)
    inheritors = {
        entry: [other for other in each if other.name in has_moved and moves_with(entry, other)]
        for entry, each in old.inheritors.items()
        if entry.name in has_moved
    }
    folded = {inheritor for each in inheritors.values() for inheritor in each}
    entries = [old.entries[name] for name in moved if old.entries[name] not in folded]
    inputs = [each for each in old.likely_inputs() if each in entries]
    constants = [each for each in entries if each.kind == "constant"]
    ranked = [each for each in entries if each.kind != "constant" and each not in inputs]
    found = [about("moved-input", [each], change(each)) for each in inputs]
    if constants:
        message = detailed({each.name: change(each) for each in constants})
        found.append(about("moved-constant", constants, message))
    found += [about("moved-range", [each], change(each)) for each in ranked[:_MOST_FINDINGS]]
    if rest := ranked[_MOST_FINDINGS:]:
        message = f"moved less: {detailed({each.name: change(each) for each in rest}, 1)}"
        found.append(about("moved-range", rest, message))
    return found


def _factor(before: float, after: float) -> float:
    if before == after:
        return 1.0
    return after / before if before else math.inf


def _distance(factor: float) -> float:
    return max(factor, 1 / factor) if factor else math.inf
