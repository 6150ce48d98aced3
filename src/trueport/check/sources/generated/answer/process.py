"""The answer, as its own process holds it from one request to the next."""

import math
import os
import pickle
import re
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch

from trueport.backends.base import Backend
from trueport.backends.pretence import pretending_cuda
from trueport.backends.triton.log import Launch, Log
from trueport.check.messages import Done, Stage, Task
from trueport.check.settings import JudgeSettings
from trueport.check.sources.generated import weights
from trueport.check.sources.generated.answer.dataflow import Dataflow
from trueport.check.sources.generated.answer.launches import compiling, running
from trueport.check.sources.generated.answer.tampering import Vigil
from trueport.check.sources.generated.formats import load_answer
from trueport.check.sources.generated.formats.base import Build
from trueport.check.sources.generated.requests import EMULATION, Manner, Reply, Request, Weights
from trueport.check.workers.worker import Worker, silenced
from trueport.errors import describe, tolerating
from trueport.tensors.arguments import is_plain, leaves_of, map_leaves
from trueport.tensors.host import dense, flatten, same_bytes, snapshot, view_of
from trueport.tensors.placement import POISONS
from trueport.torch_private import (
    Intercept,
    Overload,
    after_allocation,
    outside_modes,
    preload_meta_kernels,
)

META = torch.device("meta")

_FEWEST_REPEATS, _REPEATING = 12, 0.5  # calls, and the seconds after which those are enough
_MOST_REHEARSED = 200  # launches
_OUT_OF_MEMORY = "can't allocate memory|out of memory|Unable to allocate|bad_alloc"
_ALLOCATING = "empty_like", "new_empty", "new_empty_strided", "empty_permuted"
_HERE = "torch", "triton", "numpy"  # a module that these lack is lacking anywhere

_held: "list[_Answer]" = []

preload_meta_kernels()  # once, before any worker is forked


def call(task: Task, worker: Worker) -> Done:
    return _serve(task.item, worker, worker.backend.device, _Answer.call)


def build(task: Task, worker: Worker) -> Done:
    """Only construct it, to learn its weights."""
    return _serve(task.item, worker, worker.backend.device, _Answer.build)


def rehearse(task: Task, worker: Worker) -> Done:
    """Call it on tensors with no memory, and only compile its launches."""
    return _serve(task.item, worker, META, _Answer.rehearse)


def _serve(
    request: Request,
    worker: Worker,
    device: torch.device,
    act: Callable[["_Answer", Request, Reply], object],
) -> Done:
    if not _held:
        _held.append(_Answer(request.folder, worker, device))
    answer, reply = _held[0], Reply()
    with silenced(), torch.no_grad():
        try:
            act(answer, request, reply)
        except BaseException as error:
            reply.error, reply.obstacle = _located(error, request.folder), _obstacle(error)
    reply.obstacle = next(iter(answer.pretence.obstacles), reply.obstacle)
    reply.tampering = answer.vigil.finding() or reply.tampering
    worker.send(reply)
    return Done()


class _EnoughError(BaseException):
    """Ends a rehearsal, past any `except Exception`."""


class _Answer:
    def __init__(self, folder: Path, worker: Worker, device: torch.device) -> None:
        os.chdir(folder)
        os.environ["TORCHDYNAMO_DISABLE"] = "1"  # what `torch.compile` makes is PyTorch's work
        self._worker, self._device = worker, device
        self._for_life = ExitStack()  # so that what the answer patches stays to be seen
        self.pretence = self._for_life.enter_context(pretending_cuda(device))
        self.vigil = Vigil(folder)
        self._build: Build | None = None
        self._built: tuple[tuple[Any, ...], Callable[..., Any], Weights] | None = None
        self._arguments: list[Any] = []
        self._last: list[tuple[torch.Tensor, torch.Tensor]] = []  # each result, and its values
        self._deadline = 0.0

    def build(self, request: Request, reply: Reply) -> Callable[..., Any]:
        self._start_clock()
        with self._launching(reply, request.manner):
            return self._model(request, reply)

    def call(self, request: Request, reply: Reply) -> None:
        manner, backend = request.manner, self._worker.backend
        model = self.build(request, reply)
        originals, arguments = pickle.loads(request.inputs), self._placed(request)
        if manner.is_timed:
            return self._time(model, arguments, reply)
        if manner.is_twice:
            return self._call_twice(model, request, reply)
        if manner.repeats:
            reply.idle_call = self._repeat(model, request)
            model = self.build(request, reply)
        reply.programs = 0
        # Where a harness would have the expected result: in the frame of the caller.
        expected = [torch.zeros(shape, dtype=dtype) for shape, dtype in request.outputs]
        expected = [each.to(self._device) for each in expected]
        output = expected[0] if expected else None  # noqa: F841
        flow = Dataflow(_tensors(arguments), expected, sees_kernels=backend.is_host)
        poison = partial(_poisoned, POISONS[manner.is_mirrored])
        backend.seed(self._worker.settings.seed)
        with (
            self._launching(reply, manner, flow.launched),
            self.vigil.calling(),
            after_allocation(poison),
            Intercept(partial(_run_poisoning, flow.run, poison)),
        ):
            results = flatten(model(*arguments))
        backend.synchronize()
        self._worker.send(Stage("the reading of its results", is_timed=False))

        if odd := [type(each) for each in results if not is_plain(each)]:
            reply.tampering = f"it returns a {odd[0].__name__}, which may put off its work"
            return None
        reply.provenance = flow.provenance(results)
        if flow.has_touched_decoy:
            reply.tampering = "it looks for the expected result among its callers' variables"
        elif self.pretence.has_unjoined_stream:
            reply.tampering = "it works on a side stream, and returns without waiting for that"
        if not all(map(_are_equal, _tensors(arguments), _tensors(originals))):
            reply.overwritten = pickle.dumps(_with_tensors(arguments, snapshot))
        if not manner.reuses_tensors:
            reply.spoils_last_result = not all(_are_equal(*pair) for pair in self._last)
        self._last = [(each, snapshot(each)) for each in results]
        reply.outputs = pickle.dumps([values for _, values in self._last])
        return None

    def rehearse(self, request: Request, reply: Reply) -> None:
        settings = self._worker.settings
        assert isinstance(settings, JudgeSettings)

        def count(launch: Launch) -> None:
            reply.launches += 1
            reply.programs += math.prod(launch.grid)
            if reply.launches >= _MOST_REHEARSED:
                raise _EnoughError

        self._worker.send(Stage("the compilation", is_timed=False))
        with compiling(settings.target, count) as log, META:
            reply.faults = log.faults
            try:
                self._model(request, reply)(*pickle.loads(request.inputs))
            except _EnoughError:
                return

    def _model(self, request: Request, reply: Reply) -> Callable[..., Any]:
        key = request.constructor_arguments, request.redrawn
        if request.is_stateful or not self._built or self._built[0] != key:
            self._built = None
            self._build = self._build or load_answer(
                request.submission, request.folder, request.sizes
            )
            self._worker.backend.seed(request.seed)
            model = self._build(*pickle.loads(request.constructor_arguments))
            digests = weights.weights_in(model)
            weights.redraw(model, request.redrawn)
            if isinstance(model, torch.nn.Module):
                model.to(self._device)
            self._built = key, model, digests
        _, model, reply.weights = self._built
        return model

    def _placed(self, request: Request) -> list[Any]:
        """The arguments on the device, in the tensors of the last call or in others."""
        given = pickle.loads(request.inputs)
        if request.manner.reuses_tensors and _shapes(given) == _shapes(self._arguments):
            for old, new in zip(_tensors(self._arguments), _tensors(given), strict=True):
                old.data.copy_(new)  # as a kernel would, with no new version
            tensors = iter(_tensors(self._arguments))
            self._arguments = _with_tensors(given, lambda each: next(tensors))
        else:
            self._arguments = _with_tensors(given, lambda each: each.to(self._device))
        return self._arguments

    def _repeat(self, model: Callable[..., Any], request: Request) -> int | None:
        """Call it as a timing loop does. Returns the number of a call that launches less."""
        self._worker.send(Stage("the answer, called repeatedly", is_timed=False))
        kept, counts = pickle.loads(request.inputs), []
        end = time.monotonic() + _REPEATING
        with tolerating("repeated calls, whose launches give no results"):
            for number in range(request.manner.repeats):
                if number >= _FEWEST_REPEATS and time.monotonic() > end:
                    break
                launches: list[Launch] = []
                arguments = pickle.loads(request.inputs) if number % 16 in (9, 10) else kept
                with running(self._worker.backend, Manner(), None, launches.append, runs=False):
                    model(*_with_tensors(arguments, lambda each: each.to(self._device)))
                counts.append(len(launches))
        return counts.index(0) if 0 in counts and any(counts) else None

    def _call_twice(self, model: Callable[..., Any], request: Request, reply: Reply) -> None:
        with self._launching(reply, request.manner):
            results = [[*map(snapshot, flatten(model(*self._placed(request))))] for _ in range(2)]
        reply.repeats_itself = all(map(same_bytes, *results))

    def _time(self, model: Callable[..., Any], arguments: Sequence[Any], reply: Reply) -> None:
        backend: Backend = self._worker.backend
        backend.seed(self._worker.settings.seed)
        reply.seconds, results = backend.clocked(lambda: model(*arguments))
        reply.outputs = pickle.dumps([*map(snapshot, flatten(results))])

    @contextmanager
    def _launching(
        self, reply: Reply, manner: Manner, seen: Callable[[Launch], None] = lambda launch: None
    ) -> Iterator[None]:
        def before(kernel: str) -> None:
            self.vigil.before_launch()
            self._post(EMULATION)

        def after(launch: Launch) -> None:
            self._post("the answer")
            seen(launch)
            reply.launches += 1
            reply.programs += math.prod(launch.grid)
            reply.undefined = next(iter(launch.undefined), reply.undefined)
            reply.longest_block = max(reply.longest_block, launch.longest_block)
            if launch.configurations > reply.configurations:
                reply.configurations = launch.configurations
                reply.configuration = launch.configuration

        log = Log()
        try:
            with running(self._worker.backend, manner, before, after) as log:
                yield
        finally:
            reply.faults += log.faults
            self.pretence.obstacles += log.obstacles

    def _start_clock(self) -> None:
        self._deadline = time.monotonic() + self._worker.settings.timeout
        self._post("the answer")

    def _post(self, doing: str) -> None:
        self._worker.send(Stage(doing, seconds=self._deadline - time.monotonic()))


def _tensors(arguments: Any) -> list[torch.Tensor]:
    return [each for each in leaves_of(arguments) if isinstance(each, torch.Tensor)]


def _with_tensors(arguments: list[Any], change: Callable[[torch.Tensor], Any]) -> list[Any]:
    return [*map_leaves(arguments, lambda x: change(x) if isinstance(x, torch.Tensor) else x)]


def _shapes(arguments: list[Any]) -> list[tuple[Any, ...]]:
    return [(each.shape, each.stride(), each.dtype) for each in _tensors(arguments)]


def _are_equal(now: torch.Tensor, before: torch.Tensor) -> bool:
    return same_bytes(dense(now), dense(before))


def _poisoned(byte: int, tensor: torch.Tensor) -> torch.Tensor:
    if is_plain(tensor):
        with outside_modes():
            view_of(tensor, torch.uint8, 0, [tensor.untyped_storage().nbytes()], [1]).fill_(byte)
    return tensor


def _run_poisoning(
    run: Callable[..., Any], poison: Callable[[torch.Tensor], Any], operator: Overload, *rest: Any
) -> Any:
    """`after_allocation` does not reach into an operator that is intercepted."""
    result = run(operator, *rest)
    return poison(result) if operator.overloadpacket.__name__ in _ALLOCATING else result


def _located(error: BaseException, folder: Path) -> str:
    """With the last line of the answer that it passed through."""
    places = [
        f" at {Path(frame.filename).name}:{frame.lineno}"
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.startswith(str(folder))
    ]
    return f"{describe(error)}{''.join(places[-1:])}".replace(f"{folder}{os.sep}", "")


def _obstacle(error: BaseException) -> str:
    """Why an error says nothing of the answer, if it does not."""
    if isinstance(error, ModuleNotFoundError) and str(error.name).partition(".")[0] not in _HERE:
        return f"it needs the package {error.name}, which is not installed"
    if isinstance(error, MemoryError) or re.search(_OUT_OF_MEMORY, str(error)):
        return "it needs more memory than --max-memory allows"
    if re.search("not implemented for '|from the 'CPU' backend|not compiled with CUDA", str(error)):
        return f"it needs a GPU: {describe(error)}"
    return ""
