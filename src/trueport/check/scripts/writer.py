"""Watching a trial for the call that shows a finding, and writing that call as a script."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch

from trueport.backends.base import Backend
from trueport.backends.triton import Schedule, Triton
from trueport.check.codes import severity_of
from trueport.check.probes.state import REFILLED
from trueport.check.reference.oracle import Oracle
from trueport.check.scripts.assertions import demonstration_for
from trueport.check.scripts.callees import Callees
from trueport.check.scripts.literals import UnspellableError
from trueport.check.scripts.reproduction import Reproduction, moved, variables
from trueport.check.standards import Standard
from trueport.check.trial.call import Call, Setup
from trueport.check.trial.compare import Discrepancy
from trueport.check.trial.trial import LOGGED, Trial
from trueport.report.model import Severity
from trueport.report.text import printable
from trueport.tensors.host import is_inexact, widen
from trueport.tensors.placement import Placed

_MODULES = "functools", "importlib", "pathlib", "sys"
_SEEN_IN_ANY_CALL = "out-of-bounds-write", "undeclared-write"
_SEEN_IN_THE_FIRST = "undeclared-alias", "missing-version-bump", "untracked-view"


class ScriptingTrial(Trial):
    """Sends a script for the first error with the code `wanted`, after any data that it loads."""

    def __init__(self, *parts: Any, wanted: str, callees: Callees, **more: Any) -> None:
        super().__init__(*parts, **more)
        self._wanted, self._callees = wanted, callees
        self._wrong: dict[str, Call] = {}  # by the message of the discrepancy
        self._first: Call | None = None
        self._latest: Call | None = None

    def call(
        self,
        oracle: Oracle,
        setup: Setup | None = None,
        when: str = "",
        placed: Sequence[Placed] | None = None,
    ) -> Call:
        if self._wanted == "crash":  # there may be no time afterwards
            self._write(Reproduction(oracle, setup or self.setup), f"crashes {when}".strip())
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
        if code == self._wanted and (severity or severity_of(code, cause)) == "error":
            self._wanted = ""
            if code != "crash":
                call = self._culprit(code, evidence, cause)
                repro = Reproduction(
                    call.oracle, call.setup, code, call, evidence, self._first, cause
                )
                self._write(repro, message)
        super().report(code, message, evidence, cause, severity)

    def _culprit(self, code: str, evidence: Discrepancy | None, cause: str) -> Call:
        if (code in _SEEN_IN_ANY_CALL or cause == LOGGED) and self._latest:
            return self._latest
        if code in _SEEN_IN_THE_FIRST or not evidence:
            return self.first
        return self._wrong.get(evidence.message, self.first)

    def _write(self, repro: Reproduction, message: str) -> None:
        with suppress(UnspellableError):  # then the case is saved without a script
            script = _write_script(repro, self._callees, self.backend, message)
            if self._callees.objects:
                self.send(self._callees.objects.data())
            self.send(script)


def _write_script(repro: Reproduction, callees: Callees, backend: Backend, message: str) -> str:
    """Raises UnspellableError if it would take more than a few lines."""
    problem = repro.oracle.problem
    names = variables([each.name for each in problem.operands])
    given = names[: len(callees.problem.operands)]
    listed = ", ".join(given)
    heading = printable(f"{repro.code} in {problem.subject}: {message} (torch {torch.__version__})")
    # Python would take "coding: x" in the first two lines for the name of the file's encoding.
    heading = re.sub(r"coding(?=[:=])", "coding ", heading)
    lines = [
        f"\n\ndef kernel({listed}):\n    return {callees.kernel_call(given, backend.device)}\n\n",
    ]
    needs_reference = not (repro.code == "crash" or repro.is_logged or demonstration_for(repro))
    if needs_reference:
        lines[-1] = lines[-1].removesuffix("\n")
        lines.append(f"\ndef reference({listed}):\n    return {callees.reference_call(given)}\n\n")
    lines += backend.script_lines()
    if repro.code == "unwritten-output":
        lines.append(
            "torch.use_deterministic_algorithms(True, warn_only=True)  # new memory is NaN"
        )
    is_refilled = REFILLED in message
    if repro.code == "stateful" and repro.first and needs_reference and not is_refilled:
        earlier = (callees.tensor(each) + moved(backend) for each in repro.first.oracle.inputs)
        lines.append(f"kernel({', '.join(earlier)})  # an earlier call")
    for other in callees.earlier:
        tensors = [callees.tensor(each) + moved(backend) for each in other.arguments.tensors]
        lines.append(f"{callees.kernel_call(tensors, backend.device, other)}  # an earlier call")
    lines.append("torch.manual_seed(0)")
    lines += [
        f"{name} = {callees.tensor(each)}"
        for name, each in zip(names, repro.oracle.inputs, strict=True)
    ]
    if is_refilled:
        for name, each in zip(names, problem.arguments.draw(1), strict=True):
            lines += [f"{name}_new, {name} = {name}, {callees.tensor(each)}{moved(backend)}"]
        lines.append(f"kernel({listed})  # an earlier call")
        lines += [f"{name}.copy_({name}_new)" for name in names]
    lines += _body(repro, callees, names, backend)
    loading = callees.loading()
    text = "\n".join([*[""] * bool(loading), *loading, *lines])
    imports = [f"import {name}" for name in _MODULES if f"{name}." in text]
    if isinstance(backend, Triton):
        text = _emulated(text, repro.setup.schedule)
    comments = [f"# {line}" for line in textwrap.wrap(heading, 98)]
    return "\n".join([*comments, *imports, "import torch", text]) + "\n"


def _emulated(text: str, schedule: Schedule) -> str:
    chosen = ", ".join(f"{name}={value!r}" for name, value in vars(schedule).items() if value)
    return (
        "from trueport.backends.triton import Schedule, emulated\n\n"
        f"with emulated(Schedule({chosen})) as log:\n{textwrap.indent(text.lstrip(), '    ')}"
    )


def _body(
    repro: Reproduction, callees: Callees, names: list[str], backend: Backend
) -> Iterator[str]:
    given = names[: len(callees.problem.operands)]
    call = f"kernel({', '.join(given)})"
    if repro.is_logged:
        yield from _logged(repro, names, given, backend)
    elif repro.oracle.problem.is_gradient:
        yield from _gradients(repro, names, given, backend)
    elif repro.code == "crash":
        yield from (*repro.placing(names, backend), call)
    elif demonstration := demonstration_for(repro):
        yield from repro.placing(names, backend)
        before, check = demonstration(repro, names)
        yield from (*before, f"result = {call}", check)
    else:
        yield from _values(repro, callees, names, backend)


def _logged(
    repro: Reproduction, names: list[str], given: list[str], backend: Backend
) -> Iterator[str]:
    problem, steps = repro.oracle.problem, [f"result = kernel({', '.join(given)})"]
    yield from repro.placing(names, backend)
    if problem.is_gradient:
        for name, operand, tensor in zip(
            given, problem.operands, repro.oracle.inputs, strict=False
        ):
            yield from [f"{name}.requires_grad_()"] * (
                operand.needs_gradient and is_inexact(tensor)
            )
        steps += [
            "result = [result] if torch.is_tensor(result) else filter(torch.is_tensor, result)",
            "floats = [each for each in result if each.is_floating_point()]",
            f"for each, incoming in zip(floats, [{', '.join(names[len(given) :])}]):",
            "    if each.requires_grad:",
            "        each.backward(incoming, retain_graph=True)",
        ]
    yield from ("try:", *(f"    {each}" for each in steps), "finally:")
    yield "    assert not log.faults, log.faults[0].message"


def _values(
    repro: Reproduction, callees: Callees, names: list[str], backend: Backend
) -> Iterator[str]:
    key, call = repro.evidence.key if repro.evidence else None, repro.call
    if key is None or call is None or repro.oracle.nondeterminism.is_random(key):
        raise UnspellableError
    added = len(callees.kernel.destinations)  # those that the reference does not take
    place = key.position - len(names) + added
    yield f"copies = [each.clone() for each in [{', '.join(names)}]]"
    if key.is_operand and place < 0:
        yield from ("reference(*copies)", f"expected = copies[{key.position}]")
    elif key.is_operand:
        yield f"expected = reference(*copies){f'[{place}]' * (added > 1)}"
    else:
        yield f"expected = reference(*copies){repro.pick(key.position)}"
    yield from repro.placing(names, backend)
    if key.is_operand:
        yield f"actual = {names[key.position]}.detach()"
        yield f"kernel({', '.join(names)})"
    else:
        yield f"actual = kernel({', '.join(names)}){repro.pick(key.position)}"
    yield comparison(repro.evidence)


def _gradients(
    repro: Reproduction, names: list[str], given: list[str], backend: Backend
) -> Iterator[str]:
    if repro.code != "wrong-gradient" or not repro.evidence:
        raise UnspellableError
    operands = repro.oracle.problem.operands
    wanted = [
        at
        for at, each in enumerate(operands)
        if each.needs_gradient and is_inexact(repro.oracle.inputs[at])
    ]
    slot = wanted[repro.evidence.key.position if repro.evidence.key else 0]
    incoming = names[len(given) :]
    for function, target in (("reference", "expected"), ("kernel", "actual")):
        if function == "kernel":
            yield from repro.placing(names, backend)
        yield f"{names[slot]} = {names[slot]}.detach().requires_grad_()"
        yield f"result = {function}({', '.join(given)})"
        if len(incoming) == 1 and repro.first and len(repro.first.results) == 1:
            yield 'assert result.requires_grad, "the result has no gradient"'
            ends = f"result, {names[slot]}, {incoming[0]}"
        else:
            yield "floats = [each for each in result if each.is_floating_point()]"
            yield f"result = sum((a * b).sum() for a, b in zip(floats, [{', '.join(incoming)}]))"
            ends = f"result, {names[slot]}"
        yield f"({target},) = torch.autograd.grad({ends}, materialize_grads=True)"
    yield comparison(repro.evidence)


def comparison(found: Discrepancy | None) -> str:
    """With torch's own tolerances, unless those are too loose to show the error."""
    options = "equal_nan=True"
    if (
        found
        and found.actual is not None
        and found.expected is not None
        and is_inexact(found.actual)
    ):
        try:
            torch.testing.assert_close(found.actual, found.expected, equal_nan=True)
            worst = (widen(found.actual) - widen(found.expected)).abs().nan_to_num(0, 0, 0).max()
            options += f", rtol=0, atol={float(worst) / 2:.2g}"
        except AssertionError:
            pass
    return f"torch.testing.assert_close(actual.cpu(), expected, {options})"
