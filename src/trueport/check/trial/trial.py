"""One problem under examination: what every probe works with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch

from trueport.backends.base import Backend, Kernel
from trueport.check.codes import severity_of
from trueport.check.messages import Observation, Send, Stage
from trueport.check.problem import Problem, on_device
from trueport.check.reference.answer import Key, Outputs, RefusedError
from trueport.check.reference.oracle import Oracle, with_workspaces
from trueport.check.standards import Standard
from trueport.check.trial.call import Call, Setup, place
from trueport.check.trial.compare import Discrepancy, compare
from trueport.errors import describe, log_error
from trueport.report.model import Severity
from trueport.tensors.host import Function, signature
from trueport.tensors.placement import Placed
from trueport.tensors.sharing import Sharing

LOGGED = "emulator"  # the cause of a finding that comes from its log
_FIRST_CALL = 10  # times the timeout

MakeOracle = Callable[[Problem, Sequence[torch.Tensor], bool], Oracle]


@dataclass(frozen=True)
class Probe:
    examine: Callable[["Trial"], None]
    watch: Callable[["Trial", Call, str], None] | None = None  # sees every probe's calls


class DeviceLostError(Exception):
    """An error that stays, as an illegal access does on CUDA."""


class Trial:
    """`first` is the plain call on dense tensors, and `oracle` the reference's answer to it."""

    def __init__(
        self,
        problem: Problem,
        backend: Backend,
        standard: Standard,
        probes: Mapping[str, Probe],
        send: Send,
        make_oracle: MakeOracle = Oracle,
    ) -> None:
        self.problem, self.backend, self.standard = with_workspaces(problem), backend, standard
        self.probes, self.send, self._make_oracle = probes, send, make_oracle
        self._reported: set[tuple[str, Severity, str]] = set()
        self._kernels: dict[bool, Function] = {}  # forward, and with the backward pass
        self.setup = Setup()
        self.is_explained = False  # wrong values have been reported, with their cause
        self.postponed: list[Callable[[Trial], None]] = []
        self.is_brief = False  # one input among many: a probe makes as few calls as it can
        self.is_varied = False  # a search has made up the input
        self.is_tainted = False
        self.is_incomplete = False
        self.has_judged = False  # the probe that is running has found something to try

    def begin(self, inputs: Sequence[torch.Tensor]) -> None:
        """Make the first call. Raises as `ask` does."""
        self.oracle = self.ask(self.problem, inputs)
        written, given = self.oracle.written | self.problem.contract.writes, self.problem.arguments
        sharing = Sharing.around(written | self.problem.scratch, given.geometries)
        if given.keeps_sharing and sharing.slots:
            self.problem = replace(self.problem, sharing=sharing)
            self.oracle = self.ask(self.problem, inputs)
        # A backward kernel reads an argument named `out`, and a view may be an input's memory.
        only_written = written - self.problem.sharing.slots
        self.problem = self.oracle.problem = replace(
            self.problem,
            operands=[
                replace(each, is_destination=each.is_destination and slot in only_written)
                for slot, each in enumerate(self.problem.operands)
            ],
        )
        self.first = self.call(self.oracle)
        if self.setup.hide_offset or not (self.first.error or self.discrepancy):
            return
        # Guard bytes in front give every tensor an offset. A kernel that only minds that is
        # examined without one, and the layout probe reports it.
        hidden = self.call(self.oracle, replace(self.setup, hide_offset=True))
        if self.is_right(hidden) and not self.is_right(self.call(self.oracle)):
            self.setup, self.first, self.discrepancy = hidden.setup, hidden, None

    @cached_property
    def discrepancy(self) -> Discrepancy | None:
        """What is wrong with the first call's outputs."""
        return self.compare(self.first, self.standard)

    def poisoned(self, turn: int) -> Setup:
        """The usual setup with other poisons, if the probe is on that can tell their effect."""
        if "memory" not in self.probes:
            return self.setup
        return replace(self.setup, guard=turn, fill=turn, fill_destinations=True)

    def ask(
        self, problem: Problem, inputs: Sequence[torch.Tensor], has_relatives: bool = True
    ) -> Oracle:
        """Raises RefusedError if the reference does not take the inputs."""
        self.send(Stage("the reference" if problem.has_reference else "the kernel"))
        return self._make_oracle(problem, inputs, has_relatives)

    def consult(self, inputs: Sequence[torch.Tensor], has_relatives: bool = True) -> Oracle | None:
        """The reference's answer for other inputs, if it takes them."""
        kept = self.problem.kept_weights
        inputs = [self.oracle.inputs[at] if at in kept else each for at, each in enumerate(inputs)]
        try:
            return self.ask(self.problem, inputs, has_relatives)
        except RefusedError as error:
            log_error("inputs that the reference refuses", error)
            return None

    def call(
        self,
        oracle: Oracle,
        setup: Setup | None = None,
        when: str = "",
        placed: Sequence[Placed] | None = None,
    ) -> Call:
        """`when` says what is special about the call, as in "with self transposed"."""
        setup = setup or self.setup
        placed = placed or place(oracle, setup, self.backend)
        # A backend that translates does so in the first call, which may take a while.
        is_timed = oracle.problem.is_gradient in self._kernels or not self.backend.translates
        is_timed &= not setup.schedule.target
        # On a device the first call may build the kernel, or tune it.
        patience = 1 if self.backend.is_host or self._kernels else _FIRST_CALL
        self.send(
            Stage(f"the kernel, {when}" if when else "the kernel", is_timed, patience=patience)
        )
        call = Call(self.kernel_for(oracle), oracle, setup, self.backend, placed)
        self.send(Stage("the comparison after a call of the kernel", is_timed=False))
        try:
            call.look()
        except Exception as error:
            special = when or _layouts_in(setup, oracle)
            raise DeviceLostError(
                f"{special}, " * bool(special) + describe(call.error or error)
            ) from None
        damage = [*call.damage.values(), *(damage for _, damage in call.overruns)]
        self.is_tainted |= any(each.reaches_edge for each in damage)
        self.watch(call, f"{when}, " if when else "")
        return call

    def watch(self, call: Call, when: str) -> None:
        for probe in self.probes.values():
            if probe.watch:
                probe.watch(self, call, when)
        self._report_faults(call, when)

    def _report_faults(self, call: Call, when: str) -> None:
        """What the emulator has seen. One that spoils the outputs explains them."""
        faults = [each for each in call.log.faults if each.kind != "does-not-compile"]
        is_wrong = faults and not call.error and self.judge(call.oracle, call.outputs)
        if is_wrong and call.setup.layouts and "layout" in self.probes:  # that is the cause
            faults = [each for each in faults if each.kind == "out-of-bounds-write"]
        for fault in faults:
            self.is_explained |= bool(is_wrong) and not call.oracle.problem.is_gradient
            self.report(fault.kind, f"{when}{fault.message}", cause=LOGGED)

    def kernel_for(self, oracle: Oracle) -> Function:
        problem = oracle.problem
        if problem.is_gradient:  # that problem wraps the forward kernel as it was prepared
            return self._kernels.setdefault(True, problem.kernel)
        if False not in self._kernels:
            contract = problem.contract
            writes = contract.writes | oracle.written | problem.scratch
            declared = writes <= contract.writes or not contract.is_registered
            kernel = Kernel(on_device(problem.kernel, self.backend.device), writes, declared)
            try:
                self._kernels[False] = self.backend.prepare(kernel)
            except Exception as error:
                self._kernels[False] = partial(_fail, error.with_traceback(None))
        return self._kernels[False]

    def compare(self, call: Call, standard: Standard | None = None) -> Discrepancy | None:
        """With no standard given, meeting either the case's or trueport's own is enough.

        Bitwise standards would otherwise fail a sound kernel for taking another code path.
        """
        self.has_judged |= call is not self.first
        if call.error:
            return Discrepancy(f"raised {describe(call.error)}{call.place}")
        if misfit := call.misfit or self._misplaced(call):
            return Discrepancy(misfit)
        if found := self.judge(call.oracle, call.outputs, standard):
            return call.locate(found)
        copies = {Key(True, slot): copy for slot, copy in call.copies.items()}
        if found := self.judge(call.oracle, call.outputs | copies, standard) if copies else None:
            message = f"in the copy that is returned, {found.message}"
            return replace(found, message=message, key=None)
        return None

    def is_right(self, call: Call) -> bool:
        if call is self.first and not self.discrepancy:
            return True
        return self.compare(call) is None

    def can_vary(self) -> bool:
        """Other data and layouts tell nothing new about a kernel that is already wrong."""
        if not self.is_explained and self.discrepancy and not self.is_right(self.first):
            self.is_explained = self.is_incomplete = True
            message = f"some probes were left out, because {self.discrepancy.message}"
            self.report("wrong-values", message, self.discrepancy, "left out", "warning")
        return not self.is_explained

    def finds_another_cause(self) -> bool:
        """Run what was postponed, now that a call has gone wrong."""
        while self.postponed and not self.is_explained:
            self.postponed.pop()(self)
        return self.is_explained

    def blame(self, code: str, message: str, evidence: Discrepancy | None, cause: str = "") -> None:
        """Report the cause of wrong values."""
        self.is_explained = True
        self.report(code, message, evidence, cause)

    def blame_variation(
        self, code: str, when: str, discrepancy: Discrepancy, more: str = ""
    ) -> None:
        """Blame what was varied, unless the first call cannot be repeated either."""
        if not self.finds_another_cause() and not self.relapses():
            self.blame(code, f"{when}, {discrepancy.message}{more}", discrepancy)

    def relapses(self) -> bool:
        """Repeat the first call, and report it if it is now wrong."""
        if relapse := self.compare(self.call(self.oracle)):
            self.blame("stateful", f"when the first call is repeated, {relapse.message}", relapse)
        return bool(relapse)

    def report(
        self,
        code: str,
        message: str,
        evidence: Discrepancy | None = None,
        cause: str = "",
        severity: Severity | None = None,
    ) -> None:
        """Each kind only once. The severity is the code's, unless it is given."""
        severity = severity or severity_of(code, cause)
        if (code, severity, cause) not in self._reported:
            self._reported.add((code, severity, cause))
            fields = evidence.evidence() if evidence else {}
            self.send(Observation(code, severity, message, cause, **fields))

    @property
    def has_failed(self) -> bool:
        return any(severity == "error" for _, severity, _ in self._reported)

    def has_reported(self, code: str) -> bool:
        return any(code == reported for reported, _, _ in self._reported)

    def describe(self, call: Call, slot: int) -> str:
        return f"{call.oracle.problem.operands[slot].name} ({signature(call.oracle.inputs[slot])})"

    def judge(
        self, oracle: Oracle, outputs: Outputs, standard: Standard | None = None
    ) -> Discrepancy | None:
        found = compare(oracle, outputs, standard or self.standard)
        if found and not standard and self.standard.name != "default":
            return compare(oracle, outputs, Standard()) and found
        return found

    def _misplaced(self, call: Call) -> str | None:
        for key, tensor in call.live.items():
            wanted = call.oracle.outputs[key]
            if key.is_operand and tensor.shape != wanted.shape:
                label = call.oracle.label(key)
                return f"{label} is left as {signature(tensor)}, not {signature(wanted)}"
        return None


def _layouts_in(setup: Setup, oracle: Oracle) -> str:
    operands = oracle.problem.operands
    named = (f"{operands[slot].name} {layout.name}" for slot, layout in setup.layouts.items())
    return f"with {' and '.join(named)}" if setup.layouts else ""


def _fail(error: Exception, tensors: Sequence[torch.Tensor]) -> None:
    raise error
