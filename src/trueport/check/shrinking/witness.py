"""A trial that remembers which call showed a finding, in order to write it down."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from trueport.backends.base import Backend
from trueport.check.codes import CODES, kind_of
from trueport.check.messages import Message, Script
from trueport.check.plan import Plan
from trueport.check.reference.oracle import Oracle
from trueport.check.shrinking.callees import Callees, UnspellableError
from trueport.check.shrinking.scene import Scene
from trueport.check.shrinking.script import write_script
from trueport.check.standards import Standard
from trueport.check.trial.call import Call, Location, Setup
from trueport.check.trial.compare import Discrepancy
from trueport.check.trial.trial import Probe, Trial
from trueport.report.model import Severity

_SEEN_IN_ANY_CALL = "out-of-bounds-write", "undeclared-write"
_SEEN_IN_THE_FIRST = "undeclared-alias", "missing-version-bump", "untracked-view"


class Witness(Trial):
    """Sends a script for the first error with the code `wanted`."""

    def __init__(
        self,
        plan: Plan,
        backend: Backend,
        standard: Standard,
        probes: Mapping[str, Probe],
        send: Callable[[Message], None],
        wanted: str,
        callees: Callees,
    ) -> None:
        super().__init__(plan, backend, standard, probes, send)
        self._wanted, self._callees = wanted, callees
        self._wrong: dict[str, Call] = {}  # by the message of the discrepancy
        self._first: Call | None = None
        self._latest: Call | None = None

    def call(
        self,
        oracle: Oracle,
        setup: Setup | None = None,
        when: str = "",
        placed: Sequence[Location] | None = None,
    ) -> Call:
        if self._wanted == "crash":  # there may be no time afterwards
            self._write(Scene(oracle, setup or self.setup), f"crashes {when}".strip())
        return super().call(oracle, setup, when, placed)

    def watch(self, call: Call, when: str) -> None:
        self._first, self._latest = self._first or call, call
        super().watch(call, when)

    def compare(self, call: Call, standard: Standard | None = None) -> Discrepancy | None:
        if found := super().compare(call, standard):
            self._wrong.setdefault(found.message, call)
        return found

    def report(
        self,
        code: str,
        message: str,
        evidence: Discrepancy | None = None,
        cause: str = "",
        severity: Severity | None = None,
    ) -> None:
        if code == self._wanted and (severity or CODES[kind_of(code, cause)].severity) == "error":
            self._wanted = ""
            if code != "crash":
                call = self._culprit(code, evidence)
                scene = Scene(call.oracle, call.setup, code, call, evidence, self._first, cause)
                self._write(scene, message)
        super().report(code, message, evidence, cause, severity)

    def _culprit(self, code: str, evidence: Discrepancy | None) -> Call:
        if code in _SEEN_IN_ANY_CALL and self._latest:
            return self._latest
        if code in _SEEN_IN_THE_FIRST or not evidence:
            return self.first
        return self._wrong.get(evidence.message, self.first)

    def _write(self, scene: Scene, message: str) -> None:
        with suppress(UnspellableError):
            self.send(Script(write_script(scene, self._callees, self.backend, message)))
