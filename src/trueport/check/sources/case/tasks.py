"""Cases as tasks. The main process keeps them on disk between reading and running them."""

import hashlib
import json
import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from trueport.cases.model import BUILT_IN_EXECUTORS, Case
from trueport.cases.writer import spell_case
from trueport.check import sources
from trueport.check.codes import CODES
from trueport.check.messages import Task
from trueport.report import Finding
from trueport.report.text import listed


def case_task(file: Path, case: Case, position: int = 0, source: str = sources.CASE) -> Task:
    facts = case.name, case.dtype, case.elements, case.least_speed or (0, 0)
    return Task(source, case, file, case.id, position, *facts)


class CaseTasks:
    """All cases are read first, so that a bad one stops the run before it has begun.

    `file` is a private temporary file: nothing that a user wrote is ever unpickled.
    """

    def __init__(self, cases: Iterable[tuple[Path, Case]], source: str, file: IO[bytes]) -> None:
        self._file = file
        self._count = 0
        self.has_recordings = False
        self._executors: dict[Path, set[str]] = {}
        self._with_data: set[Path] = set()
        self._first_of_kind: dict[int, int] = {}
        for path, case in cases:
            self._first_of_kind.setdefault(_kind(case), file.tell())
            pickle.dump(case_task(path, case, self._count, source), file)
            self._count += 1
            self.has_recordings |= bool(case.origin)
            if case.api_type not in BUILT_IN_EXECUTORS:
                self._executors.setdefault(path, set()).add(case.api_type)
            if case.api_type in BUILT_IN_EXECUTORS or _has_data(case):
                self._with_data.add(path)

    def placeholders(self) -> list[Finding]:
        """For the files whose executor is to make the real inputs."""
        message = "no tensor in it has more than one element, and the executor {} is not loaded"
        return [
            CODES.finding("placeholder-inputs", str(path), message.format(listed(sorted(names))))
            for path, names in self._executors.items()
            if path not in self._with_data
        ]

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Task]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))

    def digest(self) -> str:
        digest = hashlib.sha256()
        for task in self:
            digest.update(json.dumps([spell_case(task.item), task.item.least_speed]).encode())
        return digest.hexdigest()

    def one_of_each_kind(self) -> Iterator[Task]:
        """A case for each different operator, way of calling it, and standard."""
        for offset in self._first_of_kind.values():
            self._file.seek(offset)
            yield pickle.load(self._file)


def _has_data(case: Case) -> bool:
    members = (each for argument in case.arguments for each in argument.members)
    return any(each.shape is not None and each.elements > 1 for each in members)


def _kind(case: Case) -> int:
    arguments = [
        (argument.name, first.type, first.shape is None and first.dtype)
        for argument in case.arguments + case.constructor_arguments
        for first in argument.members[:1]
    ]
    return hash((case.name, case.aclnn_name, case.api_type, repr(case.standard), *arguments))
