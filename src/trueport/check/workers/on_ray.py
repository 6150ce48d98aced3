"""Workers on a Ray cluster. Each actor runs its tasks as this machine would, in a forked worker."""

import os
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from trueport.check.messages import OUTSIDE_THE_KERNEL, Observation, Outcome, Task
from trueport.check.settings import Settings
from trueport.check.workers.forked import forked_pool
from trueport.check.workers.pool import Pool
from trueport.check.workers.user_files import portable, search_path, user_files
from trueport.cluster.actors import MOST_LOSSES, ActorPool
from trueport.cluster.bundle import FileBundle
from trueport.errors import InputError

_MAX_CODE = 1 << 30


@contextmanager
def ray_pool(
    address: str, settings: Settings, jobs: int | None, sources: Sequence[str]
) -> Iterator[Pool]:
    if settings.save_data or settings.load_data:
        raise InputError("--ray: saved data does not travel; save and load it on one machine")
    device, _, index = settings.backend.partition(":")
    if index.isdigit():
        raise InputError(f"--ray: the cluster gives each worker a device; write --backend {device}")
    files = user_files(settings)
    if sum(file.stat().st_size for file in files) > _MAX_CODE:
        raise InputError(f"--ray: your code is over {_MAX_CODE >> 30} GiB; install it on the nodes")
    bundle = FileBundle(files)
    with ActorPool(address, device, jobs, _serve, bundle, search_path(), sources) as actors:
        yield _RayPool(actors)


@dataclass(frozen=True)
class _Request:
    libraries: tuple[str, ...]  # to preload
    needs_fresh_process: bool = False
    work: tuple[Settings, Task] | None = None


class _RayPool(Pool):
    def __init__(self, actors: ActorPool) -> None:
        super().__init__(actors.size)
        self._actors = actors
        self._libraries: tuple[str, ...] = ()

    def run(
        self, settings: Settings, tasks: Iterable[Task], jobs: int, threads: int
    ) -> Iterator[tuple[Outcome, Hashable]]:
        """A worker has one core, whatever `threads` says."""
        asked: dict[int, Task] = {}
        travelling = portable(settings)

        def request_for(task: Task, is_retry: bool = False) -> _Request:
            work = travelling, replace(task, file=Path(os.path.relpath(task.file)))
            asked[id(request := _Request(self._libraries, is_retry, work))] = task
            return request

        urgent: deque[_Request] = deque()
        for request, answer, actor in self._actors.run(map(request_for, tasks), jobs, urgent):
            task = asked.pop(id(request))
            yield replace(answer, task=task) if answer else _lost(task), actor
            while self._retries:
                urgent.append(request_for(self._retries.popleft(), is_retry=True))

    def dismiss(self, worker: Hashable = None) -> None:
        self._actors.tell(_Request(self._libraries, needs_fresh_process=True), worker)

    def preload(self, libraries: tuple[str, ...]) -> None:
        self._libraries = portable(Settings(load=libraries)).load


def _lost(task: Task) -> Outcome:
    message = f"the cluster lost its worker in each of {MOST_LOSSES} tries"
    if task.dry:
        raise InputError(f"--ray: {message} to load the kernel")
    return Outcome(task, task.name, [Observation.of("crash", message, OUTSIDE_THE_KERNEL)])


@contextmanager
def _serve(
    bundle: FileBundle, search_path: list[str], sources: Sequence[str]
) -> Iterator[Callable[[_Request], Outcome | None]]:
    """What an actor does."""
    libraries: tuple[str, ...] = ()

    def answer(request: _Request) -> Outcome | None:
        nonlocal libraries
        if request.libraries != libraries:
            pool.preload(libraries := request.libraries)
        if request.needs_fresh_process:
            pool.dismiss()
        if not request.work:
            return None
        settings, task = request.work
        ((outcome, _),) = pool.run(settings, [task], jobs=1, threads=1)
        return replace(outcome, loaded=frozenset())  # those files are this node's

    with bundle.opened():
        sys.path[:0] = [str(Path(folder).resolve()) for folder in search_path]
        with forked_pool(1, sources) as pool:
            yield answer
