"""Ranges far from those of the same tensor in sibling layers, or of their neighbours."""

from collections.abc import Iterator

from trueport.int8.audits import names
from trueport.int8.audits.evidence import Evidence
from trueport.int8.audits.peers import ALIKE, Outlier, among_neighbours, among_siblings
from trueport.int8.findings import Concern
from trueport.int8.ranges.limits import ABSURD_ABOVE, ABSURD_BELOW
from trueport.onnx_graph.messages import counted, detailed, figure, span
from trueport.onnx_graph.operators import BOUNDED

_MOST_FINDINGS = 8
_SIMILAR_FACTORS = 4


def outliers(evidence: Evidence) -> Iterator[Concern]:
    entries = [each for each in evidence.cache.heirs if ABSURD_BELOW <= each.amax <= ABSURD_ABOVE]
    found, ordinary = among_siblings(evidence, entries)
    found += among_neighbours(evidence, entries, ordinary | {each.entry for each in found})
    causes: list[list[Outlier]] = []
    rest = []
    for outlier in sorted(found, key=lambda each: -each.factor):
        if not _is_suspect(evidence, outlier):
            continue
        if cause := next((c for c in causes if _is_one_cause(evidence, c[0], outlier)), None):
            cause.append(outlier)
        elif len(causes) < _MOST_FINDINGS:
            causes.append([outlier])
        else:
            rest.append(outlier.entry)
    for cause in causes:
        yield _concern(evidence, cause)
    if rest:
        message = detailed({each.name: f"range {figure(each.amax)}" for each in rest})
        yield evidence.concern("outlier-range", rest, f"less far out: {message}")


def _is_suspect(evidence: Evidence, outlier: Outlier) -> bool:
    entry = outlier.entry
    if entry.name in evidence.blamed or entry in evidence.inputs or names.counts(entry.name):
        return False
    if entry.operator in BOUNDED and 0.5 < entry.amax < 2:
        return False
    # Data can show that a small range is all that the tensor needs.
    seen = evidence.measured.get(entry.name)
    return outlier.is_large or not seen or seen.is_clipped


def _is_one_cause(evidence: Evidence, first: Outlier, second: Outlier) -> bool:
    """Whether the second is the first again, a little further along."""
    one, other = first.entry, second.entry
    if first.is_large != second.is_large:
        return False
    if first.block and first.block == second.block:
        return first.factor < _SIMILAR_FACTORS * second.factor
    if not 1 / ALIKE < one.amax / other.amax < ALIKE:
        return False
    if evidence.binding and other in evidence.binding.neighbours(one):
        return True
    return not set(names.scopes(one.name)[:2]).isdisjoint(names.scopes(other.name)[:2])


def _concern(evidence: Evidence, cause: list[Outlier]) -> Concern:
    first = cause[0]
    if first.block is not None:
        others = f"{span(first.rest)} in {counted(len(first.rest), 'sibling layer')}"
    elif first.is_large:
        others = f"at most {figure(first.rest[-1])} around it"
    else:
        others = f"at least {figure(first.rest[0])} around it"
    message = f"range {figure(first.entry.amax)} against {others}"
    if more := {each.entry.name: figure(each.entry.amax) for each in cause[1:]}:
        message += f"; likewise {detailed(more, 2)}"
    kind = "outlier-range" if first.is_large else "outlier-range/small"
    return evidence.concern(kind, [each.entry for each in cause], message)
