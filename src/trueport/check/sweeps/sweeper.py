"""A worker's part in a sweep: it lists operators, draws samples from a source, or examines one."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import torch

from trueport.backends.allocator import filled_by_malloc, limit_memory
from trueport.backends.base import Backend, seed_host
from trueport.cases.draw import torch_dtype
from trueport.cases.model import Case
from trueport.check.examiner import Examiner
from trueport.check.kept.call import UnfitError
from trueport.check.kept.description import describe_call
from trueport.check.live.script import run_script
from trueport.check.messages import Done, Message, Stage, Subject, Task
from trueport.check.probes import meta, run_probes
from trueport.check.reference.answer import RefusedError, lacks_support
from trueport.check.settings import SweepSettings
from trueport.check.standards import Standard
from trueport.check.sweeps import tables
from trueport.check.sweeps.plans import call_of, plan_sample
from trueport.check.sweeps.recorder import Recorder
from trueport.check.sweeps.samples import Listing, Sample, Source
from trueport.check.sweeps.scope import load_libraries, operators_in_scope, overload_named
from trueport.check.sweeps.search import Search
from trueport.check.trial.trial import Trial
from trueport.errors import InputError, describe, tolerating

_MOST_ELEMENTS = {"table": 30_000, "script": 4_000_000, "schema": 4_000_000}
_GUESSED_FLOATS = torch.float32, torch.bfloat16, torch.float16


class Sweeper(Examiner):
    settings: SweepSettings

    def __init__(self, settings: SweepSettings, send: Callable[[Message], None], seat: int) -> None:
        load_libraries(settings.load)
        super().__init__(settings, send, seat)
        self.dtypes = [torch_dtype(name) for name in settings.dtype]
        if settings.backend == "cpu":
            # Both sides would run the same code on the same special values.
            if settings.probes is None:
                del self.probes["special"]
            limit_memory(settings.max_memory)  # a stray read can become the size of a tensor

    @cached_property
    def scope(self) -> frozenset[str]:
        return frozenset(operators_in_scope(self.settings.load, self.settings.op))

    def _examine(self, task: Task) -> Done:
        if isinstance(task.case, Sample) and task.script_for:
            with suppress(UnfitError):
                call, _ = call_of(task.case, self.settings.seed)
                where = str(task.case.source)
                self.send(Case.model_validate(describe_call(call, 0, where, keeps_floats=True)))
            return Done()
        if isinstance(task.case, Sample):
            with _silenced():
                return self._examine_sample(task.case, task)
        assert isinstance(task.case, Source)
        source = task.case
        if source.kind == "listing":
            needs_tables = any(name.startswith("aten::") for name in self.scope)
            names = tuple(tables.entries()) if needs_tables else ()
            self.send(Listing(tuple(sorted(self.scope)), names))
            return Done()
        is_covered = partial(tables.has_another_entry, source)
        recorder = Recorder(source, self.scope, _MOST_ELEMENTS[source.kind], self.send, is_covered)
        with filled_by_malloc(0):  # so that what `empty` returns is the same in every run
            if source.kind == "script":
                self._run_script(source.name, recorder)
                return Done(tainted=True)
            with _silenced():
                (self._run_table if source.kind == "table" else self._guess)(source, recorder)
        return Done(tainted=source.kind == "schema" and self.backend.is_host)

    def _run_script(self, script: str, recorder: Recorder) -> None:
        self.send(Stage(script, is_timed=False))
        seed_host(self.settings.seed % 2**32)
        with recorder.recording_composites_too():
            if failure := run_script(Path(script), ()):
                raise InputError(f"--examples {script}: {failure.message}")

    def _run_table(self, source: Source, recorder: Recorder) -> None:
        exercises = tables.entries()[source.name](self.dtypes)
        seed_host(self.settings.seed % 2**32)
        for exercise in exercises:
            self.send(Stage(str(source)))
            with tolerating("a sample that raises"), recorder.recording():
                exercise()

    def _guess(self, source: Source, recorder: Recorder) -> None:
        floats = [each for each in self.dtypes if each.is_floating_point] or _GUESSED_FLOATS
        operator, seed = overload_named(source.name), self.settings.seed
        # A backend that translates, or has no data, can say nothing of a guess.
        is_device = type(self.backend) is Backend
        search = Search(
            operator,
            self.backend if is_device else Backend(),
            floats,
            seed,
            source.fatal_guesses,
            self.send,
        )
        for call, result in search.calls():
            recorder.keep(call, result)

    def _examine_sample(self, sample: Sample, task: Task) -> Done:
        self.send(Subject(sample.name))
        self.send(Stage("the dense call"))
        try:
            plan = plan_sample(sample, self.backend, self.settings.seed)
        except Exception as error:
            raise RefusedError(describe(error)) from None
        if self.backend.device.type == "meta":
            return meta.examine(plan, plan.draw(0), self.send)
        trial = Trial(plan, self.backend, Standard(), self.probes, self.send)
        trial.begin(plan.draw(task.first_draw))
        done = run_probes(trial, bool(task.first_draw), self._is_out_of_scope)
        # Where a stray write has been seen, the unguarded runs may have made one too.
        return replace(done, tainted=done.tainted or trial.has_reported("out-of-bounds-write"))

    def _is_out_of_scope(self, error: BaseException) -> bool:
        """A schema does not say which tensors a device's kernel wants on the host."""
        wants_host = not self.backend.is_host and re.search(r"\bcpu\b", str(error), re.IGNORECASE)
        return lacks_support(error) or bool(wants_host)


@contextmanager
def _silenced() -> Iterator[None]:
    """Thousands of odd calls draw thousands of warnings, many from C++."""
    saved = [os.dup(stream) for stream in (1, 2)]
    with Path(os.devnull).open("w") as nowhere:
        for stream in (1, 2):
            os.dup2(nowhere.fileno(), stream)
    try:
        yield
    finally:
        for stream, original in enumerate(saved, 1):
            os.dup2(original, stream)
            os.close(original)
