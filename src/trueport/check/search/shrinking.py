"""Making a failing case smaller and plainer, and saving it with a script that was seen to fail."""

import copy
import math
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from trueport.cases.model import Case
from trueport.cases.writer import Written, spell_case, write_cases
from trueport.check.messages import Observation, Outcome, Task
from trueport.check.workers.runner import Runner
from trueport.errors import InputError, describe
from trueport.report.files import replacing

_SCRIPT_TIMEOUT = 300  # seconds; it may compile
_PATIENCE = 120  # seconds for one case
# Faults in tails need a size just past a block, so those are tried beside the powers of two.
_SIZES = sorted({1, 2, 3, *(2**power + more for power in range(2, 21) for more in (0, 1))})


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot hold findings: {describe(error)}") from None


def save_shrunk(
    subject: str, error: Observation, task: Task, folder: Path, runner: Runner
) -> tuple[Path, ...]:
    """The files that were written. A case that does not fail alone is saved as it is."""

    def outcome_of(written: Written, script_for: str | None = None) -> Outcome:
        case = Case.model_validate(written)
        return runner.run_alone(replace(task, item=case, script_for=script_for))

    def still_fails(written: Written) -> bool:
        with suppress(InputError, ValueError):  # a smaller case may make no sense
            return any(each.key == error.key for each in outcome_of(written).errors)
        return False

    case, scripts = spell_case(task.item), []
    if error.code != "timeout" and still_fails(case):  # each try of a hang takes the whole timeout
        case = reduce(case, still_fails)
        scripts = outcome_of(case, error.code).all_of(str)
    make_folder(folder)
    stem = re.sub(r"\W+", "_", f"{subject} {error.code} {error.cause}"[:120], flags=re.ASCII).strip(
        "_"
    )
    case_file, script_file = folder / f"{stem}.json", folder / f"{stem}.py"
    write_cases(case_file, [case])
    if not scripts or not _fails(scripts[-1], error.code):
        return (case_file,)
    with replacing(script_file) as file:
        file.write(scripts[-1])
    return case_file, script_file


def _fails(script: str, code: str) -> bool:
    """For the reason given, and not for a flaw in the script."""
    try:
        ended = subprocess.run(
            [sys.executable, "-"],
            input=script,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SCRIPT_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        return False
    if code == "crash":
        return ended.returncode < 0 or bool(ended.returncode and ", in kernel\n" in ended.stderr)
    return bool(ended.returncode and "\nAssertionError" in ended.stderr)


def reduce(case: Written, still_fails: Callable[[Written], bool]) -> Written:
    """Step by step, for as long as it still fails."""
    end, tried = time.monotonic() + _PATIENCE, {repr(case)}

    def is_better(candidate: Written) -> bool:
        is_new = repr(candidate) not in tried
        tried.add(repr(candidate))
        return is_new and time.monotonic() < end and still_fails(candidate)

    while smaller := next(filter(is_better, _candidates(case)), None):
        case = smaller
    return case


def _candidates(case: Written) -> Iterator[Written]:
    """The boldest first."""
    tensors = _tensors(case)
    for size in sorted(
        {size for each in tensors for size in each["shape"] if size > 1}, reverse=True
    ):
        places = {
            (position, axis)
            for position, each in enumerate(tensors)
            for axis, length in enumerate(each["shape"])
            if length == size
        }
        # Axes may be equal by chance, so those in one place, and each alone, are tried too.
        parts = [{each for each in places if each[1] == axis} for _, axis in sorted(places)]
        parts += [{place} for place in sorted(places)]
        for smaller in (each for each in (*_SIZES, size // 2) if each < size):
            for numbers_too in (False, True):
                yield _resized(case, size, smaller, places, numbers_too)
            if smaller < 4:
                yield from (_resized(case, size, smaller, part, False) for part in parts)
    for position, tensor in enumerate(tensors):
        if "strides" in tensor.get("trueport", {}):
            yield from _plainer(case, position)
    for rank in sorted({len(each["shape"]) for each in tensors if each["shape"][:1] == [1]}):
        yield _without_first_axis(case, rank)


def _resized(
    case: Written, size: int, smaller: int, places: set[tuple[int, int]], numbers_too: bool
) -> Written:
    """`places` are tensors and axes. Numbers that equal the size, and indices, may follow."""
    case = copy.deepcopy(case)
    for position, each in enumerate(_tensors(case)):
        old, extras, values = each["shape"], each.get("trueport", {}), each["range_values"]
        each["shape"] = [smaller if (position, axis) in places else n for axis, n in enumerate(old)]
        if "values" in extras:
            corner = np.array(extras["values"], object).reshape(old)[
                tuple(map(slice, each["shape"]))
            ]
            extras["values"] = list(np.ravel(np.array(corner, object)))
        if numbers_too and each["dtype"] in ("int32", "int64") and _is_below(values, size):
            each["range_values"] = [min(end, smaller - 1) for end in values]
            if "values" in extras:
                extras["values"] = [min(index, smaller - 1) for index in extras["values"]]
    for each in _descriptors(case) if numbers_too else ():
        if "shape" not in each and each["range_values"] == [size] and "int" in each["dtype"]:
            each["range_values"] = [smaller]
    return case


def _is_below(values: Any, size: int) -> bool:
    return isinstance(values, list) and all(
        isinstance(each, int) and each < size for each in values
    )


def _plainer(case: Written, position: int) -> Iterator[Written]:
    """Dense; then with no sharing, no offset, and the least strides in the same order."""
    tensor = _tensors(case)[position]
    shape, extras = tensor["shape"], tensor["trueport"]
    dense = {key: value for key, value in extras.items() if key == "values"}
    options = [
        dense,
        *({k: v for k, v in extras.items() if k != key} for key in ("storage", "offset")),
    ]
    order = sorted(range(len(shape)), key=lambda axis: extras["strides"][axis])
    for step, padding in ((1, 0), (1, 1), (2, 0)):
        sizes = [shape[axis] + padding * (at == 0) for at, axis in enumerate(order)]
        strides = [
            step * math.prod(sizes[: order.index(axis)]) if stride else 0
            for axis, stride in enumerate(extras["strides"])
        ]
        if sum(strides) < sum(extras["strides"]):
            options.append(extras | {"strides": strides})
    for option in (each for each in options if each != extras):
        changed = copy.deepcopy(case)
        _tensors(changed)[position]["trueport"] = option
        yield changed


def _without_first_axis(case: Written, rank: int) -> Written:
    case = copy.deepcopy(case)
    for each in _tensors(case):
        if len(each["shape"]) == rank and each["shape"][0] == 1:
            del each["shape"][0]
            del each.get("trueport", {}).get("strides", [])[:1]
    return case


def _descriptors(case: Written) -> list[Written]:
    arguments = [case.get("tensor_input") or [], *case["inputs"], *case.get("method_inputs", [])]
    return [member for each in arguments for member in (each if isinstance(each, list) else [each])]


def _tensors(case: Written) -> list[Written]:
    return [each for each in _descriptors(case) if each.get("shape") is not None]
