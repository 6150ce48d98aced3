"""The outcomes of a run, written down as they come, so that another run can go on from them."""

import fcntl
import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from pydantic import TypeAdapter

from trueport.check.messages import Judgement, Observation, Outcome, Task, Timing
from trueport.check.workers.user_files import digest
from trueport.errors import InputError, located
from trueport.report.files import refuse_over

FORMAT = 1
MAX_LINE = 64 << 20

_MARK = b'{"trueport": "journal"'
_SYNC_INTERVAL = 1.0  # seconds


@dataclass(frozen=True)
class _Entry:
    key: str
    subject: str
    skipped: bool = False
    observations: tuple[Observation, ...] = ()
    timings: tuple[Timing, ...] = ()
    probes: tuple[str, ...] = ()
    judgements: tuple[Judgement, ...] = ()
    loaded: dict[str, str] = field(default_factory=dict)  # digests that no earlier entry has


@contextmanager
def open_journal(name: str | os.PathLike[str] | None, resume: bool) -> Iterator["Journal | None"]:
    if name is None:
        if resume:
            raise InputError("--resume needs the first run's --journal, --json, --junit or --html")
        yield None
        return
    path = Path(name)
    try:
        file = path.open("a+b")
    except OSError as error:
        raise InputError(f"{path}: cannot keep a journal there: {error.strerror}") from None
    with file:
        journal = Journal(path, file, resume)
        try:
            yield journal
        finally:
            if not file.seek(0, os.SEEK_END):  # the run was refused
                path.unlink()


class Journal:
    """JSON lines: the first says what is run, and each other one how a task ended."""

    def __init__(self, path: Path, file: BinaryIO, resume: bool) -> None:
        self._path, self._file, self._resumes = path, file, resume
        self._offsets: dict[str, int] = {}
        self._loaded: set[str] = set()
        self._entries, self._synced = TypeAdapter(_Entry), 0.0
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{path}: another run is writing this journal") from None
        file.seek(0)
        if not _MARK.startswith(file.read(len(_MARK)).rstrip(b"\0")):
            raise InputError(f"{path}: not a journal, so it is left alone")

    def begin(self, facts: Mapping[str, str]) -> None:
        """`facts` are all that the outcomes depend on, by the words that name them to a user."""
        self._file.seek(0)
        if self._resumes and (first := self._line()).endswith(b"\n"):
            self._refuse_changes(first, facts)
            self._index()
        else:
            self._file.truncate(0)
            self._write({"trueport": "journal", "format": FORMAT, "facts": facts})

    def __contains__(self, key: str) -> bool:
        return key in self._offsets

    def outcome(self, key: str, task: Task) -> Outcome:
        self._file.seek(self._offsets[key])
        entry = self._read(self._line())
        seen, products = [*entry.observations], (*entry.timings, *entry.judgements)
        fields = entry.subject, seen, [*products], entry.skipped, entry.probes
        return Outcome(task, *fields, is_resumed=True)

    def add(self, key: str, outcome: Outcome) -> None:
        seen, timings = tuple(outcome.observations), tuple(outcome.all_of(Timing))
        judged = tuple(outcome.all_of(Judgement))
        loaded = _digests(sorted(outcome.loaded - self._loaded))
        self._loaded |= outcome.loaded
        entry = _Entry(
            key, outcome.subject, outcome.skipped, seen, timings, outcome.probes, judged, loaded
        )
        self._write(self._entries.dump_python(entry, exclude_defaults=True))

    def _refuse_changes(self, first: bytes, facts: Mapping[str, str]) -> None:
        try:
            head = json.loads(first)
            if head["format"] != FORMAT:
                raise InputError(f"{self._path}: has format {head['format']}, not {FORMAT}")
            changed = [
                name
                for name in {**facts, **head["facts"]}
                if head["facts"].get(name) != facts.get(name)
            ]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise InputError(f"{self._path}: the journal's first line is damaged") from None
        self._refuse(changed)

    def _refuse(self, changed: Sequence[str]) -> None:
        if changed:
            raise InputError(
                f"--resume: changed since {self._path} was begun: {', '.join(changed[:6])}; "
                "undo that, or start again without --resume"
            )

    def _index(self) -> None:
        """A line that a kill or a power cut has torn ends the journal, and its case runs again."""
        offset = self._file.tell()
        loaded: dict[str, str] = {}
        with suppress(ValueError, RecursionError):
            while (line := self._line()).endswith(b"\n"):
                entry = self._read(line)
                self._offsets[entry.key] = offset
                loaded |= entry.loaded
                offset += len(line)
        # One that is gone was compiled into a temporary folder, from sources that are counted.
        self._refuse([name for name, now in _digests(loaded).items() if now != loaded[name]])
        self._file.truncate(offset)

    def _line(self) -> bytes:
        line = self._file.readline(MAX_LINE + 1)
        with located(self._path):
            refuse_over(MAX_LINE, len(line), "a line of a journal")
        return line

    def _read(self, line: bytes) -> _Entry:
        return self._entries.validate_python(json.loads(line))

    def _write(self, record: object) -> None:
        try:
            os.write(self._file.fileno(), json.dumps(record).encode() + b"\n")
            if time.monotonic() > self._synced + _SYNC_INTERVAL:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()
        except OSError as error:
            raise InputError(f"{self._path}: cannot write: {error.strerror}") from None


def _digests(names: Iterable[str]) -> dict[str, str]:
    """Of the files that exist. Those of the project go by relative names, since it may move."""
    files = (each for each in map(Path, names) if os.path.isfile(each))  # noqa: PTH113
    return {str(each).removeprefix(f"{Path.cwd()}/"): digest(each) for each in files}
