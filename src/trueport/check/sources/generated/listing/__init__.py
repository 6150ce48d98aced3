"""From the paths that the user names to submissions. No code is run, and torch is not imported."""

import os
from collections.abc import Sequence
from pathlib import Path

from trueport.check.sources.generated.listing import kernelbench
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
    if not path.is_dir():
        return kernelbench.of_file(name, names)
    if kernelbench.problems_in(path):
        return kernelbench.of_folder(name, names)
    raise InputError(f"{name}: the folder holds no problem")


def submission_from_text(problem: str, answer: str, name: str) -> Submission:
    """For a problem in KernelBench's form. The answer is Python, or a Markdown reply."""
    return kernelbench.from_text(problem, answer, name)
