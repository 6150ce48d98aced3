"""The chosen cases, kept on disk between being read and being run."""

import hashlib
import json
import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from trueport.cases.model import Case
from trueport.cases.writer import spell_case
from trueport.check.messages import Task


class Spool:
    """All cases are read first, so that a bad one stops the run before it has begun.

    `file` is a private temporary file: nothing that a user wrote is ever unpickled.
    """

    def __init__(self, cases: Iterable[tuple[Path, Case]], file: IO[bytes]) -> None:
        self._file = file
        self._count = 0
        self._first_of_kind: dict[int, int] = {}
        for path, case in cases:
            self._first_of_kind.setdefault(_kind(case), file.tell())
            pickle.dump(Task(path, case, self._count), file)
            self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Task]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))

    def digest(self) -> str:
        digest = hashlib.sha256()
        for task in self:
            assert isinstance(task.case, Case)
            digest.update(json.dumps([spell_case(task.case), task.case.least_speed]).encode())
        return digest.hexdigest()

    def one_of_each_kind(self) -> Iterator[Task]:
        """A case for each different operator, way of calling it, and standard."""
        for offset in self._first_of_kind.values():
            self._file.seek(offset)
            yield pickle.load(self._file)


def _kind(case: Case) -> int:
    arguments = [
        (argument.name, first.type, first.shape is None and first.dtype)
        for argument in case.arguments + case.constructor_arguments
        for first in argument.members[:1]
    ]
    return hash((case.name, case.aclnn_name, case.api_type, repr(case.standard), *arguments))
