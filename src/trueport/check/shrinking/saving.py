"""Saving a finding as a small case, and as a script that was seen to fail."""

import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from trueport.cases.model import Case
from trueport.cases.writer import Written, spell_case, write_cases
from trueport.check.messages import Observation, Script, Task
from trueport.check.pool.scheduler import Outcome
from trueport.check.shrinking.reduction import reduce
from trueport.errors import InputError, describe
from trueport.report.files import replacing

_SCRIPT_TIMEOUT = 300  # seconds; it may compile


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot hold findings: {describe(error)}") from None


def save(
    subject: str, error: Observation, task: Task, folder: Path, run: Callable[[Task], Outcome]
) -> tuple[Path, ...]:
    """The files that were written. A case that does not fail alone is saved as it is."""

    def outcome_of(written: Written, script_for: str | None = None) -> Outcome:
        return run(replace(task, case=Case.model_validate(written), script_for=script_for))

    def still_fails(written: Written) -> bool:
        with suppress(InputError, ValueError):  # a smaller case may make no sense
            return any(each.key == error.key for each in outcome_of(written).errors)
        return False

    assert isinstance(task.case, Case)
    case, scripts = spell_case(task.case), []
    if error.code != "timeout" and still_fails(case):  # each try of a hang takes the whole timeout
        case = reduce(case, still_fails)
        scripts = [each for each in outcome_of(case, error.code).yields if isinstance(each, Script)]
    make_folder(folder)
    stem = re.sub(r"\W+", "_", f"{subject} {error.code} {error.cause}"[:120], flags=re.ASCII).strip(
        "_"
    )
    case_file, script_file = folder / f"{stem}.json", folder / f"{stem}.py"
    write_cases(case_file, [case])
    if not scripts or not _fails(scripts[-1].text, error.code):
        return (case_file,)
    with replacing(script_file) as file:
        file.write(scripts[-1].text)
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
