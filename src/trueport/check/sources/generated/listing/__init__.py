"""From the paths that the user names to submissions. No code is run, and torch is not imported."""

import os
from collections.abc import Sequence
from pathlib import Path

from trueport.check.sources.generated.listing import gpumode, kernelbench, solutions
from trueport.check.sources.generated.submission import Submission
from trueport.errors import InputError, reading

Named = str | os.PathLike[str]


def submissions_of(problem: Named, answers: Sequence[Named]) -> list[Submission]:
    """In the order given. In a collection, a broken problem is an obstacle to its own answers."""
    name, names = os.fspath(problem), [os.fspath(each) for each in answers]
    for each in name, *names:
        with reading(each):
            Path(each).stat()
    path = Path(name)
    inside = [each for each in (path / "definition.json", path / "task.yml") if each.is_file()]
    if inside or not path.is_dir():
        file = inside[0] if inside else path
        match file.suffix.lower():
            case ".json":
                return solutions.of_definition(name, file, names)
            case ".yml" | ".yaml":
                return gpumode.of_task(name, file, names)
            case ".jsonl":
                raise InputError(f"{name}: these are workloads; name their definition instead")
        return kernelbench.of_file(name, names)
    if kernelbench.problems_in(path):
        return kernelbench.of_folder(name, names)
    if solutions.definitions_in(path):
        return solutions.of_data_set(name, names)
    raise InputError(f"{name}: the folder holds no definition, no task.yml and no <id>_<name>.py")


def submission_from_text(problem: str, answer: str, name: str) -> Submission:
    """For a problem in KernelBench's form. The answer is Python, or a Markdown reply."""
    return kernelbench.from_text(problem, answer, name)
