"""The answers to definitions of FlashInfer-Bench and SOL-ExecBench."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath

from trueport.check.sources.generated.listing.definitions import FORMAT, read_problem
from trueport.check.sources.generated.listing.documents import (
    Definition,
    Heading,
    Solution,
    Source,
    parsed,
)
from trueport.check.sources.generated.listing.files import (
    MOST_ANSWER_BYTES,
    MOST_PROBLEM_BYTES,
    Flaw,
    answered,
    expanded,
    files_in,
    is_safe,
    read_text,
)
from trueport.check.sources.generated.listing.scripts import script_in_file, syntax_error
from trueport.check.sources.generated.submission import Statement, Submission
from trueport.errors import InputError, reading

MOST_SOURCES = 100

_RUNNABLE = {"python", "pytorch", "triton"}
_NO_ANSWERS = {"definition.json", "config.json", "reference.py"}


def of_definition(problem: str, path: Path, answers: Sequence[str]) -> list[Submission]:
    definition, statement = read_problem(problem, path)

    def members(folder: str) -> list[Path]:
        """Python files beside solutions are those solutions' sources."""
        documents = [each for each in _documents(folder) if not each.samefile(path)]
        owners = {each: _heading(each).definition for each in documents}
        solutions = [each for each, owner in owners.items() if owner in (None, definition.name)]
        scripts = [each for each in files_in(folder, ".py", ".md") if each.name not in _NO_ANSWERS]
        return solutions or scripts or documents

    def submission(name: str) -> Submission:
        if Path(name).suffix.lower() != ".json":
            return _script(name, statement, definition)
        solution = _read(name)
        if solution.definition != definition.name:
            raise InputError(f"it answers {solution.definition!r}, not {definition.name!r}")
        return _submission(name, statement, solution)

    names = expanded(answers, members)
    return [answered(name, statement, partial(submission, name)) for name in names]


def of_data_set(root: str, answers: Sequence[str]) -> list[Submission]:
    paths = {_heading(each).name or each.stem: each for each in definitions_in(Path(root))}

    @cache
    def statement(path: Path) -> Statement:
        return read_problem(str(path), path)[1]

    def submission(name: str) -> Submission:
        if Path(name).suffix.lower() != ".json":
            raise InputError("only a solution's JSON tells which definition it answers")
        solution = _read(name)
        if solution.definition not in paths:
            raise InputError(f"{root} has no definition {solution.definition!r}")
        found = statement(paths[solution.definition])
        return answered(name, found, partial(_submission, name, found, solution))

    unknown, names = Statement(root, FORMAT, ()), expanded(answers, _documents)
    return [answered(name, unknown, partial(submission, name)) for name in names]


def definitions_in(root: Path) -> list[Path]:
    """Of FlashInfer-Bench's data set, or of a folder of SOL-ExecBench's problems."""
    if (root / "definitions").is_dir():
        return files_in(root / "definitions", ".json", deep=True)
    return [each for each in files_in(root, ".json", deep=True) if each.name == "definition.json"]


def _documents(folder: str) -> list[Path]:
    solutions = Path(folder, "solutions")
    found = files_in(solutions if solutions.is_dir() else folder, ".json", deep=True)
    return [each for each in found if each.name not in _NO_ANSWERS]


def _heading(path: Path) -> Heading:
    """Empty for a broken file, whose fault is told when it is read in full."""
    try:
        return parsed(Heading, read_text(path, MOST_PROBLEM_BYTES))
    except (InputError, OSError):
        return Heading()


def _read(name: str) -> Solution:
    return parsed(Solution, read_text(name, MOST_ANSWER_BYTES), Flaw)


def _submission(name: str, statement: Statement, solution: Solution) -> Submission:
    spec = solution.spec
    languages = {each.lower() for each in (spec.language, *spec.languages) if each}
    if others := languages - _RUNNABLE:
        raise InputError(f"it is in {min(others)[:40]}, and only Python and Triton can be judged")
    if len(solution.sources) > MOST_SOURCES:
        raise InputError(f"it has more than the limit of {MOST_SOURCES} sources")
    files: dict[PurePosixPath, bytes] = {}
    for source in solution.sources:
        if not is_safe(source.path):
            raise Flaw(f"its source {source.path[:80]!r} is not a plain relative path")
        path = PurePosixPath(source.path)
        if any(path.is_relative_to(other) or other.is_relative_to(path) for other in files):
            raise Flaw(f"two of its sources claim {path}")
        files[path] = _content(source, Path(name).parent).encode()
    file, _, function = spec.entry_point.partition("::")
    if PurePosixPath(file) not in files or not function.isidentifier():
        raise Flaw(f"its entry point {spec.entry_point[:80]!r} is not SOURCE::FUNCTION")
    named = tuple((str(path), content) for path, content in files.items())
    entry = f"{PurePosixPath(file)}::{function}"
    return Submission(name, statement, named, entry, spec.destination_passing_style)


def _content(source: Source, folder: Path) -> str:
    if source.content is not None:
        return source.content
    with reading(source.path):
        return read_text(folder / source.path, MOST_ANSWER_BYTES)


def _script(name: str, statement: Statement, definition: Definition) -> Submission:
    """Its `run` fills the outputs if it needs more arguments than there are inputs."""
    submission = script_in_file(name, statement, "run")
    if not submission.files or syntax_error(source := submission.files[0][1].decode()):
        return submission
    counts = [
        len(node.args.posonlyargs) + len(node.args.args) - len(node.args.defaults)
        for node in ast.parse(source).body
        if isinstance(node, ast.FunctionDef) and node.name == "run"
    ]
    return replace(submission, fills_outputs=bool(counts) and counts[-1] > len(definition.inputs))
