"""Counting `judge`'s verdicts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from trueport.report.model import CaseResult, Verdict

VERDICTS: tuple[str, ...] = get_args(Verdict)
ACCEPTED = "pass the problem's own check"


def count_verdicts(results: Iterable[CaseResult]) -> Counter[str]:
    counts = Counter[str]()
    for each in results:
        counts.update([str(each.verdict), *[ACCEPTED] * bool(each.passes_own_check)])
    return counts


def by_problem(results: Sequence[CaseResult]) -> list[tuple[str, Counter[str]]]:
    """After a row for all of them, if there are several."""
    groups: dict[str, list[CaseResult]] = {}
    for each in results:
        if each.verdict:
            groups.setdefault(each.file, []).append(each)
    rows = [(name, count_verdicts(group)) for name, group in groups.items()]
    return [("all", count_verdicts(results))] * (len(rows) > 1) + rows
