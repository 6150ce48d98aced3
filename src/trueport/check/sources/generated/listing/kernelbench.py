"""KernelBench's problems, and which of them each file of a run folder answers."""

import re
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from trueport.check.sources.generated.listing.files import (
    MOST_PROBLEM_BYTES,
    answered,
    decoded,
    expanded,
    files_in,
    problem_text,
)
from trueport.check.sources.generated.listing.scripts import (
    SCRIPTS,
    script_in_file,
    script_in_text,
    syntax_error,
)
from trueport.check.sources.generated.submission import Statement, Submission
from trueport.errors import InputError, located

FORMAT = "kernelbench"
PROBLEM_FILE = "problem.py"

_ENTRY = "ModelNew"
_RUN = re.compile(r"level_(\d+)_problem_(\d+)_sample_(\d+)_(\w+)\.\w+")

_Key = tuple[int | None, int]  # a problem's level, if its folder tells it, and its number


def from_text(problem: str, answer: str, name: str) -> Submission:
    with located("the problem"):
        source = decoded(problem.encode(errors="surrogatepass"), MOST_PROBLEM_BYTES)
    return script_in_text(name, _statement("the problem", source), _ENTRY, answer)


def of_file(problem: str, answers: Sequence[str]) -> list[Submission]:
    statement = _statement(problem, problem_text(problem))
    key, itself = _key_of(Path(problem)), Path(problem).resolve()

    def members(folder: str) -> list[Path]:
        files = [each for each in files_in(folder, *SCRIPTS) if each.resolve() != itself]
        others = [each for each in files if not _RUN.fullmatch(each.name)]
        return [each for each in _run(files) if not key or key in _keys_for(each)] + others

    return [script_in_file(name, statement, _ENTRY) for name in expanded(answers, members)]


def of_folder(folder: str, answers: Sequence[str]) -> list[Submission]:
    problems = problems_in(Path(folder))
    levels = {level for level, _ in problems}
    unknown = Statement(folder, FORMAT, ())

    def members(run: str) -> list[Path]:
        files = _run(files_in(run, *SCRIPTS))
        return [each for each in files if any(level in levels for level, _ in _keys_for(each))]

    @cache
    def statement(path: Path) -> Statement:
        return _statement(str(path), problem_text(path))

    def submission(name: str) -> Submission:
        if not (keys := _keys_for(Path(name))):
            raise InputError("its name is not level_<L>_problem_<id>_sample_<n>_kernel.py")
        if not (paths := [path for key in keys for path in problems.get(key, ())]):
            raise InputError(f"{folder} has no problem {keys[0][1]} of level {keys[0][0]}")
        if len(paths) > 1:
            raise InputError(f"{paths[0]} and {paths[1]} have the same number")
        return script_in_file(name, statement(paths[0]), _ENTRY)

    return [
        answered(name, unknown, partial(submission, name)) for name in expanded(answers, members)
    ]


def problems_in(folder: Path) -> dict[_Key, list[Path]]:
    """Of a level, the folder of levels, or the repository."""
    levels = [*folder.glob("level*/"), *folder.glob("KernelBench/level*/")]
    problems: dict[_Key, list[Path]] = {}
    for level in [each for each in levels if _level_of(each) is not None] or [folder]:
        for path in files_in(level, ".py"):
            if key := _key_of(path):
                problems.setdefault(key, []).append(path)
    return problems


def _statement(name: str, source: str) -> Statement:
    if error := syntax_error(source):
        raise InputError(f"{name}: {error}")
    return Statement(name, FORMAT, ((PROBLEM_FILE, source.encode()),))


def _level_of(folder: Path) -> int | None:
    level = re.fullmatch(r"level_?(\d+)", folder.absolute().name)
    return int(level[1]) if level else None


def _key_of(problem: Path) -> _Key | None:
    number = re.match(r"(\d+)_", problem.name)
    return (_level_of(problem.parent), int(number[1])) if number else None


def _keys_for(answer: Path) -> list[_Key]:
    run = _RUN.fullmatch(answer.name)
    return [(int(run[1]), int(run[2])), (None, int(run[2]))] if run else []


def _run(files: Sequence[Path]) -> list[Path]:
    """The kernels of a run, without its prompts, in the order of their numbers."""
    runs = [(run, each) for each in files if (run := _RUN.fullmatch(each.name))]
    kernels = [(list(map(int, run.groups()[:3])), each) for run, each in runs if run[4] == "kernel"]
    return [path for _, path in sorted(kernels)]
