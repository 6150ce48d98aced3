"""Showing how far a run has come: a bar on a terminal, and in a log a line every ten seconds."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Update = Callable[[int, int], None]


def progress_display() -> AbstractContextManager[Update]:
    return _bar() if sys.stderr.isatty() else _log()


@contextmanager
def _bar() -> Iterator[Update]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("checking", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def _log() -> Iterator[Update]:
    logged = time.monotonic()

    def update(done: int, total: int) -> None:
        nonlocal logged
        if time.monotonic() > logged + 10:
            logged = time.monotonic()
            print(f"checked {done} of {total}", file=sys.stderr)

    yield update
