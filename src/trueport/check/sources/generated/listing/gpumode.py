"""A task of GPU MODE: `task.yml`, and the Python files that it lists."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import yaml
from pydantic import BaseModel, Field, ValidationError

from trueport.check.sources.generated.listing.documents import first_fault
from trueport.check.sources.generated.listing.files import expanded, files_in, is_safe, problem_text
from trueport.check.sources.generated.listing.scripts import REPLIES, script_in_file
from trueport.check.sources.generated.submission import Statement, Submission
from trueport.errors import InputError, describe, located

FORMAT = "gpumode"
TASK_FILE = "task.json"
REFERENCE_FILE = "reference.py"
MOST_FILES, MOST_CASES, MOST_ARGUMENTS = 100, 1000, 100

_Plain = bool | int | float | str | None
_Case = Annotated[
    dict[str, _Plain | Annotated[list[_Plain], Field(max_length=MOST_ARGUMENTS)]],
    Field(max_length=MOST_ARGUMENTS),
]


class _File(BaseModel):
    name: str
    source: str


class Task(BaseModel):
    files: list[_File] = Field(max_length=MOST_FILES)
    tests: list[_Case] = Field([], max_length=MOST_CASES)
    benchmarks: list[_Case] = Field([], max_length=MOST_CASES)
    multi_gpu: bool = False


def of_task(problem: str, path: Path, answers: Sequence[str]) -> list[Submission]:
    text = problem_text(path)
    with located(path):
        task = _parsed(text)
        sources = {each.name: path.parent / each.source for each in task.files if _is_code(each)}
        if REFERENCE_FILE not in sources:
            raise InputError(f"its files include no {REFERENCE_FILE}")
        files = [(name, problem_text(source).encode()) for name, source in sources.items()]
    statement = Statement(problem, FORMAT, ((TASK_FILE, task.model_dump_json().encode()), *files))

    def members(folder: str) -> list[Path]:
        is_own = path.parent.samefile(folder)  # whose prose is no reply
        found = files_in(folder, ".py", *(() if is_own else REPLIES))
        return [each for each in found if each.name not in {*sources, "eval.py"}]

    return [script_in_file(name, statement, "custom_kernel") for name in expanded(answers, members)]


def _parsed(text: str) -> Task:
    try:
        task = Task.model_validate(yaml.safe_load(text))
    except ValidationError as errors:
        raise InputError(first_fault(errors)) from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{line}{error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(describe(error)) from None
    if task.multi_gpu:
        raise InputError("a task for several GPUs cannot be judged")
    if not task.tests and not task.benchmarks:
        raise InputError("it has no tests and no benchmarks")
    if unsafe := [each.name for each in task.files if not is_safe(each.name)]:
        raise InputError(f"the name {unsafe[0][:80]!r} is not a plain relative path")
    return task


def _is_code(file: _File) -> bool:
    """Of the problem, so neither the answer nor the harness."""
    return file.source.endswith(".py") and file.source.isprintable() and file.name != "eval.py"
