"""Choosing cases by id, range, dtype or a seeded sample."""

import hashlib
import heapq
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from trueport.atk.window import Window
from trueport.cases.model import Case
from trueport.cases.reader import read_cases
from trueport.errors import InputError
from trueport.tensors.dtypes import chosen_dtypes

_ID_OR_RANGE = re.compile(r"\s*(-?\d{1,30})(?:-(\d{1,30}))?\s*")


def select_cases(
    paths: Sequence[Path],
    *,
    ids: str | None = None,
    dtypes: Sequence[str] = (),
    sample: int | None = None,
    seed: int = 0,
    window: Window | None = None,
) -> Iterator[tuple[Path, Case]]:
    """The chosen cases in file order. A case has a dtype if any of its tensors has."""
    spans = None if ids is None else _spans(ids)
    wanted = chosen_dtypes(dtypes)
    every = (
        (path, case)
        for path in paths
        for position, case in enumerate(read_cases(path))
        if window is None or window(position, case.id)
    )
    chosen: Iterable[tuple[Path, Case]] = (
        (path, case)
        for path, case in (every if spans is None else _within(every, spans))
        if not wanted or any(tensor.dtype in wanted for tensor in case.tensors())
    )
    if sample is not None:
        drawn = heapq.nsmallest(sample, enumerate(chosen), key=lambda item: _lot(seed, item[0]))
        chosen = [item for _, item in sorted(drawn)]
    nothing = True
    for item in chosen:
        nothing = False
        yield item
    if nothing:
        cause = "no case matches the selection" if ids or dtypes or sample or window else "no cases"
        raise InputError(f"{', '.join(map(str, paths))}: {cause}")


def spell_ids(ids: Iterable[int]) -> str:
    """Ids as `select_cases` reads them, with runs joined."""
    runs: list[list[int]] = []
    for number in sorted(set(ids)):
        if runs and 0 < number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def _within(cases: Iterable[tuple[Path, Case]], spans: list[range]) -> Iterator[tuple[Path, Case]]:
    """A mistyped id must not make a run smaller in silence."""
    unmet = dict.fromkeys(spans)
    for path, case in cases:
        if met := [span for span in spans if case.id in span]:
            yield path, case
        for span in met:
            unmet.pop(span, None)
    if unmet and len(unmet) < len(set(spans)):
        first = next(iter(unmet))
        missing = (
            f"the id {first[0]}" if first[0] == first[-1] else f"an id in {first[0]}-{first[-1]}"
        )
        raise InputError(f"--ids: no case has {missing}")


def _spans(ids: str) -> list[range]:
    spans = []
    for part in ids.split(","):
        found = _ID_OR_RANGE.fullmatch(part)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not span:
            raise InputError(f"--ids: {part!r} is not an id or a range such as 10-20")
        spans.append(span)
    return spans


def _lot(seed: int, position: int) -> bytes:
    return hashlib.blake2b(f"{seed} {position}".encode(), digest_size=8).digest()
