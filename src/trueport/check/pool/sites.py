"""Where workers run: on this machine, or on a cluster."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Protocol

from trueport.check.pool.processes import Nursery
from trueport.check.settings import Settings, require_torch

if TYPE_CHECKING:
    from trueport.check.pool.scheduler import Scheduler


class Site(Protocol):
    jobs: int

    def scheduler(self, settings: Settings, threads: int = 1) -> "Scheduler": ...

    def preload(self, libraries: tuple[str, ...]) -> None:
        """End all workers. Later ones may inherit these libraries, and so start faster."""


@contextmanager
def open_site(
    settings: Settings, jobs: int | None = None, ray: str | None = None
) -> Iterator[Site]:
    if ray is not None:
        from trueport.check.pool.remote import open_cluster

        with open_cluster(ray, settings, jobs) as cluster:
            yield cluster
        return
    require_torch()
    with ExitStack() as stack:
        yield _Machine(stack, jobs or settings.usual_jobs)


class _Machine:
    def __init__(self, stack: ExitStack, jobs: int) -> None:
        self.jobs, self._stack = jobs, stack
        self.preload(())

    def scheduler(self, settings: Settings, threads: int = 1) -> "Scheduler":
        from trueport.check.pool.local import LocalScheduler  # while the nursery imports torch

        return LocalScheduler(self._nursery, settings, threads)

    def preload(self, libraries: tuple[str, ...]) -> None:
        self._stack.close()
        self._nursery = self._stack.enter_context(Nursery(libraries))
