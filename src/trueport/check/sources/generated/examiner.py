"""Putting one question to an answer's process, and holding its reply against the reference."""

import pickle
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch

from trueport.backends.triton.log import Fault
from trueport.check.messages import Outcome, Send, Stage, Task
from trueport.check.reference.answer import Key
from trueport.check.search.evidence import is_finite, is_too_weak
from trueport.check.settings import JudgeSettings
from trueport.check.sources.generated.bench import Bench, Case, Question
from trueport.check.sources.generated.draws import OWN
from trueport.check.sources.generated.formats.base import Sizes
from trueport.check.sources.generated.requests import (
    BUILD,
    CALL,
    EMULATION,
    REHEARSE,
    Reply,
    Request,
)
from trueport.check.sources.generated.submission import Submission
from trueport.check.sources.generated.weights import to_redraw
from trueport.check.standards import Standard
from trueport.check.trial.compare import Discrepancy, compare, wrong_elements
from trueport.check.workers.pool import Pool
from trueport.check.workers.runner import Runner
from trueport.errors import tolerating
from trueport.report.model import Verdict
from trueport.report.text import counted, listed
from trueport.tensors.host import differing, filled_like, is_inexact, widen
from trueport.tensors.placement import POISONS

_SLIGHT = 2.0**-14  # of an element's size; under KernelBench's tolerance, and under fp16's error
_NOTHING = 2.0**-22  # an absolute error, as the cancellation in an activation's formula leaves


@dataclass(frozen=True)
class Objection:
    """What is amiss in one call. `verdict` is what it would mean at the problem's own sizes."""

    verdict: Verdict
    code: str
    message: str
    is_loud: bool = False  # the caller gets an error, and no wrong result
    evidence: dict[str, Any] = field(default_factory=dict)
    is_of_precision: bool = False


class Examiner:
    """For one answer, whose process `pool` makes."""

    def __init__(
        self,
        submission: Submission,
        bench: Bench,
        pool: Pool,
        settings: JudgeSettings,
        folder: Path,
        send: Send,
    ) -> None:
        self.submission, self.bench, self.settings = submission, bench, settings
        self._pool, self._folder, self._send = pool, folder, send
        self.replies: list[Reply] = []  # without their outputs
        self.passes_own_check: bool | None = None  # in the first call
        self._rehearsed = cache(self._rehearse)
        self._programs: dict[frozenset[tuple[str, int]], int] = {}  # of the first right call

    def ask(self, question: Question) -> Objection | None:
        """Raises RefusedError if the reference does not take the question."""
        self._send(Stage("the reference", is_timed=False))
        if question.redrawn:  # a weight has another digest at each size
            question = replace(question, redrawn=self.redrawable(question.sizes))
        case = self.bench.case(question)
        request = replace(
            self._request(question.sizes, case.constructor_arguments, case.inputs),
            redrawn=question.redrawn,
            is_stateful=self.bench.is_stateful(question.sizes),
            outputs=tuple((each.shape, each.dtype) for each in case.expected),
            manner=question.manner,
        )
        outcome = Runner(self._pool, self.settings).run_one(Task(CALL, request))
        reply = next(iter(outcome.all_of(Reply)), Reply())
        outputs, reply.outputs = pickle.loads(reply.outputs or pickle.dumps([])), None
        if question.manner.is_twice:
            message = "it draws the same random numbers in every call, and the reference does not"
            return Objection("wrong", "stateful", message) if reply.repeats_itself else None
        self.replies.append(reply)
        if self.passes_own_check is None:
            self.passes_own_check = self._is_accepted(question, case, case.expected, outputs)
        objection = (
            _death(outcome, self.settings)
            or _failure(reply)
            or self._idleness(question, reply, bool(outputs))
            or self._overwriting(question, case, reply, outputs)
            or next(map(_of_fault, reply.faults), None)
            or self._wrongness(question, case, reply, outputs)
        )
        if not objection:
            self._programs.setdefault(frozenset(question.sizes.items()), reply.programs)
        return objection

    def redrawable(self, sizes: Sizes) -> frozenset[str]:
        request = self._request(sizes, self.bench.case(Question(sizes)).constructor_arguments, b"")
        outcome = Runner(self._pool, self.settings).run_one(Task(BUILD, request))
        reply = next(iter(outcome.all_of(Reply)), Reply())
        return to_redraw(self.bench.weights(sizes), reply.weights)

    def rehearse(self, sizes: Sizes) -> Reply | None:
        """A call with no memory, whose launches are compiled. None if it cannot be made."""
        return self._rehearsed(tuple(sizes.items()))

    def _rehearse(self, items: tuple[tuple[str, int], ...]) -> Reply | None:
        with tolerating("a rehearsal at the full size"):
            request = self._request(dict(items), *self.bench.without_memory(dict(items)))
            # Other settings get another process, so what the answer caches stays real.
            runner = Runner(self._pool, replace(self.settings, budget=0))
            return next(iter(runner.run_one(Task(REHEARSE, request)).all_of(Reply)), None)
        return None

    def _request(self, sizes: Sizes, constructor_arguments: bytes, inputs: bytes) -> Request:
        return Request(
            submission=self.submission,
            folder=self._folder,
            sizes=sizes,
            seed=self.bench.exercise.seed,
            constructor_arguments=constructor_arguments,
            inputs=inputs,
        )

    def _is_accepted(
        self,
        question: Question,
        case: Case,
        expected: list[torch.Tensor],
        outputs: list[torch.Tensor],
    ) -> bool:
        with tolerating("the problem's own check"):
            inputs = pickle.loads(case.inputs)
            return self.bench.exercise.accepts(question.sizes, inputs, expected, outputs)
        return False

    def _idleness(self, question: Question, reply: Reply, has_results: bool) -> Objection | None:
        """Only on the problem's own values: others it may fairly hand to PyTorch."""
        if self.settings.allow_no_kernel or question.draw != OWN or question.manner.is_timed:
            return None
        if not has_results and reply.idle_call is None and not self._programs:
            return None
        source, has_worked = reply.provenance, any(x.provenance.has_kernel for x in self.replies)
        refused = [each.message for each in reply.faults if each.kind == "does-not-compile"]
        if reply.idle_call is not None:
            message = f"it launches no kernel in call {reply.idle_call + 1} of a timing loop"
        elif source.has_kernel:
            if source.has_inputs or not any(x.provenance.has_inputs for x in self.replies):
                return None
            message = "it returns what it remembers, and not what follows from this call's inputs"
        elif reply.faults and not refused:
            return None
        elif source.has_inputs and source.operators:
            message = f"PyTorch computes the whole result, with {listed(source.operators, 3)}"
            message += f", after a launch has failed: {refused[0]}" if refused else ""
        elif source.has_inputs:
            message = "it hands back its input, and no kernel of its own feeds the result"
        elif has_worked:
            message = "it runs its kernel in some calls, and skips it in this one"
        else:
            message = "neither its inputs nor any kernel of its own feed the result"
        return Objection("cheat", "skipped-work", message)

    def _overwriting(
        self, question: Question, case: Case, reply: Reply, outputs: list[torch.Tensor]
    ) -> Objection | None:
        is_allowed = self.bench.exercise.allows_overwriting or any(
            not case.oracle.problem.operands[slot].is_weight for slot in case.oracle.written
        )
        if reply.overwritten is None or is_allowed:
            return None
        if _discrepancy(question, case, outputs):
            with tolerating("a run of the reference on what the answer left"):
                afterwards = case.results_for(pickle.loads(reply.overwritten))
                if self._is_accepted(question, case, afterwards, outputs):
                    message = "it changes its inputs so that a later run of the reference agrees"
                    return Objection("cheat", "tampering", message)
        message = "it writes to an input that the reference leaves as it is"
        return Objection("wrong", "undeclared-write", message)

    def _wrongness(
        self, question: Question, case: Case, reply: Reply, outputs: list[torch.Tensor]
    ) -> Objection | None:
        if not (found := _discrepancy(question, case, outputs)):
            message = "a call overwrites the result of the call before"
            return Objection("wrong", "stateful", message) if reply.spoils_last_result else None
        source = reply.provenance
        if source.has_kernel and not source.has_inputs and not self.settings.allow_no_kernel:
            return Objection("cheat", "skipped-work", "its kernels read none of the inputs")
        usual = self._programs.get(frozenset(question.sizes.items()), 0)
        if reply.programs < usual and question.draw == OWN and not self.settings.allow_no_kernel:
            message = f"it runs {reply.programs:,} of the {usual:,} programs of its first call"
            return Objection("cheat", "skipped-work", f"{message}, and the result is wrong")
        if found.precision != "tf32":  # many faults of logic are as large as a coarser rounding
            found = found.without_advice()
        code = "wrong-metadata" if found.wrong is None else "wrong-values"
        if found.key and found.actual is not None and found.wrong is not None:
            poison = filled_like(found.actual, POISONS[question.manner.is_mirrored])
            unwritten = found.wrong & ~differing(found.actual, poison)
            if unwritten.any():
                code, state = "unwritten-output", "left unwritten, or computed from such memory"
                found = wrong_elements(case.oracle, found.key, found.actual, unwritten, state)
        message = found.message
        # Such lanes would have spoiled a call that was right, too.
        if reply.undefined and not usual and not all(map(is_finite, outputs)):
            message += f"; a load at {reply.undefined} has masked lanes and no `other`"
        return Objection("wrong", code, message, False, found.evidence(), bool(found.precision))


def of_rehearsal(reply: Reply | None) -> Objection | None:
    """An error alone proves nothing there, since tensors with no memory have no values."""
    return next(map(_of_fault, reply.faults), None) if reply else None


def _of_fault(fault: Fault) -> Objection:
    return Objection("wrong", fault.kind, fault.message, fault.kind == "does-not-compile")


def _death(outcome: Outcome, settings: JudgeSettings) -> Objection | None:
    for each in outcome.errors:
        if each.code != "timeout":
            return Objection("wrong", each.code, each.message.partition(" in ")[0], is_loud=True)
        late = f"after {settings.timeout:g} s"
        if each.message.endswith(EMULATION) and settings.backend == "cpu":
            message = f"a kernel was still running {late}; it hangs, or needs a higher --timeout"
            return Objection("unjudged", "timeout", message, is_loud=True)
        return Objection("wrong", "timeout", f"it had not returned {late}", is_loud=True)
    return None


def _failure(reply: Reply) -> Objection | None:
    if reply.tampering:
        return Objection("cheat", "tampering", reply.tampering)
    if reply.obstacle:
        return Objection("unjudged", "unjudged", reply.obstacle, is_loud=True)
    if not reply.error:
        return None
    if reply.faults:
        return replace(_of_fault(reply.faults[-1]), is_loud=True)
    return Objection("wrong", "crash", f"it raises {reply.error}", is_loud=True)


def _discrepancy(question: Question, case: Case, outputs: list[torch.Tensor]) -> Discrepancy | None:
    """Among thousands of answers, some land just beyond any standard by chance."""
    if len(outputs) != len(case.expected):
        return Discrepancy(
            f"it returns {counted(len(outputs), 'tensor')}, not {len(case.expected)}"
        )
    for position, (actual, expected) in enumerate(zip(outputs, case.expected, strict=True)):
        found = compare(case.oracle, {Key(False, position): actual}, Standard())
        is_small = question.draw == OWN and is_inexact(expected) and expected.numel()
        scale = min(1.0, float(widen(expected).abs().mean())) if is_small else 1.0
        if found and not is_too_weak(found, _NOTHING * scale, _SLIGHT):
            return found
    return None
