"""Workers on a cluster, one to an accelerator. One that is lost costs no job."""

import importlib.util
import logging
import os
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, TypeVar
from urllib.parse import urlsplit

from typing_extensions import Self

from trueport.errors import InputError, describe

Job = TypeVar("Job")

MOST_LOSSES = 3  # then the job is taken to be the cause

_PATIENCE = 600  # seconds with no worker at all; a cluster may be starting machines
_RESOURCES = {"cuda": "GPU", "xpu": "GPU", "mps": "GPU", "xla": "TPU", "npu": "NPU", "hpu": "HPU"}


class _Actor:
    """The Ray actor. It holds the role that does the work, and returns a refusal as a value."""

    def begin(self, release: str, role: Callable[..., Any], *arguments: Any) -> InputError | None:
        if (own := version("trueport")) != release:
            return InputError(f"--ray: the cluster has trueport {own}, and this is {release}")
        self._stack = ExitStack()
        try:
            self._role = self._stack.enter_context(role(*arguments))
        except InputError as error:
            return error
        return None

    def work(self, job: Any) -> Any:
        try:
            return self._role(job)
        except InputError as error:
            return error

    def end(self) -> None:
        self._stack.close()


@dataclass(frozen=True)
class _Call:
    actor: Any
    job: Any = None  # None while the actor starts
    losses: int = 0


class ActorPool:
    """A context manager.

    On each worker `role(*arguments)` is entered, and gives the function that does a job.
    """

    def __init__(
        self, address: str, device: str, size: int | None, role: Callable[..., Any], *arguments: Any
    ) -> None:
        self._address, self._device, self._wanted = address, device, size
        self._role = role, *arguments
        self._free: list[Any] = []
        self._calls: dict[Any, _Call] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(_connected(self._address))
            import ray

            offered = ray.cluster_resources()
            named = self._device.upper()
            resource = named if named in offered else _RESOURCES.get(self._device, "CPU")
            self.size = self._wanted or int(offered.get(resource, 0))
            if not self.size:
                raise InputError(f"--ray: the cluster has no {resource}; --jobs waits for some")
            needs = {"CPU": {"num_cpus": 1}, "GPU": {"num_gpus": 1, "num_cpus": 0}}.get(
                resource, {"resources": {resource: 1}, "num_cpus": 0}
            )
            self._actor_class: Any = ray.remote(**needs)(_Actor)
            self._stored = [ray.put(each) for each in self._role]
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *details: object) -> None:
        import ray

        with self._stack:
            if endings := [actor.end.remote() for actor in self._free]:
                ray.wait(endings, num_returns=len(endings), timeout=5)
            for actor in [*self._free, *(call.actor for call in self._calls.values())]:
                ray.kill(actor)

    def tell(self, job: Any, worker: Any = None) -> None:
        """Give one idle worker, or all, a job whose result is not wanted."""
        for actor in [worker] if worker else self._free:
            actor.work.remote(job)

    def run(
        self, jobs: Iterable[Job], most: int, urgent: deque[Job] | None = None
    ) -> Iterator[tuple[Job, Any, Any]]:
        """Each job as it ends, with its result and its worker. Jobs may be added to `urgent`.

        The result is None for a job that has lost `MOST_LOSSES` workers.
        """
        import ray

        urgent, waiting = deque() if urgent is None else urgent, iter(jobs)
        queue: deque[tuple[Job, int]] = deque()
        running, served = 0, time.monotonic()
        while True:
            while running < most:
                if not queue and (job := urgent.popleft() if urgent else next(waiting, None)):
                    queue.append((job, 0))
                if not (queue and self._free):
                    break
                actor, (job, losses) = self._free.pop(), queue.popleft()
                self._calls[actor.work.remote(job)] = _Call(actor, job, losses)
                running += 1
            if not (running or queue):
                return
            while len(self._free) + len(self._calls) < min(self.size, most):
                self._start()
            if running:
                served = time.monotonic()
            elif time.monotonic() > served + _PATIENCE:
                raise InputError(f"--ray: the cluster has had no room for {_PATIENCE} s")
            for reference in ray.wait(list(self._calls), timeout=1)[0]:
                call = self._calls.pop(reference)
                running -= call.job is not None
                try:
                    result = ray.get(reference)
                except ray.exceptions.RayError as error:
                    self._replace(call, error)
                    if call.job is not None and call.losses + 1 < MOST_LOSSES:
                        queue.append((call.job, call.losses + 1))
                    elif call.job is not None:
                        yield call.job, None, call.actor
                    continue
                self._free.append(call.actor)
                if isinstance(result, InputError):
                    raise result
                if call.job is not None:
                    yield call.job, result, call.actor

    def _start(self, losses: int = 0) -> None:
        actor = self._actor_class.remote()
        begun = actor.begin.remote(version("trueport"), *self._stored)
        self._calls[begun] = _Call(actor, losses=losses)

    def _replace(self, call: _Call, error: Exception) -> None:
        import ray

        ray.kill(call.actor)
        is_raised = isinstance(error, ray.exceptions.RayTaskError)
        if is_raised or (call.job is None and call.losses + 1 == MOST_LOSSES):
            raise InputError(f"--ray: a worker has failed: {str(error).strip().splitlines()[-1]}")
        self._start(call.losses + 1 if call.job is None else 0)


@contextmanager
def _connected(address: str) -> Iterator[None]:
    """A connection that the calling program has made is used, and left open."""
    if not importlib.util.find_spec("ray"):
        raise InputError("--ray needs Ray: install trueport with the extra [ray]")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    if ray.is_initialized():
        yield
        return
    if address != "auto":
        _knock(address)
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"--ray {address}: {describe(error)}") from None
    try:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)  # Ray's own would lose the report
        yield
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray would try a wrong address for minutes, and would start a cluster for `local`."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except ValueError:
        raise InputError(f"--ray {address}: write auto, HOST:PORT or ray://HOST:PORT") from None
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"--ray {address}: no cluster answers there: {cause}") from None
