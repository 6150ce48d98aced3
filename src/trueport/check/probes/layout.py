"""The answer does not depend on how the arguments lie in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import torch

from trueport.check.reference.answer import Outputs
from trueport.check.reference.oracle import Oracle
from trueport.check.trial.call import Call, Setup
from trueport.check.trial.compare import Discrepancy
from trueport.check.trial.trial import Trial
from trueport.errors import describe
from trueport.tensors.host import is_inexact, patched, snapshot, widen
from trueport.tensors.layouts import EXPANDED, LAYOUTS, Layout, aligned

_DRAWS = 16  # a sign that is noise keeps its value in half of them
_JUMP = 0.01
_ABOUT_LAYOUT = ("aten::is_contiguous", "aten::stride", "aten::storage_offset", "aten::sym_")


def examine(trial: Trial) -> None:
    if not trial.can_vary() or trial.problem.subject.startswith(_ABOUT_LAYOUT):
        return
    failures: dict[str, tuple[str, Discrepancy]] = {}
    refusals: dict[str, str] = {}
    layouts_to_try = [aligned(each, trial.problem.alignment) for each in LAYOUTS]
    for turn, layout in enumerate(layouts_to_try, 2):  # the first two calls had poisons 0 and 1
        for name, slots in _groups(trial, layout):
            oracle = _with_repeats(trial, slots) if layout is EXPANDED else trial.oracle
            if oracle is None:
                continue
            when = f"with {name} {layout.name}"
            hide_offset = trial.setup.hide_offset and not layout.shift
            layouts = dict.fromkeys(slots, layout)
            setup = replace(trial.poisoned(turn), layouts=layouts, hide_offset=hide_offset)
            if layout.name.startswith("gapped"):
                setup = setup.with_small_guards(trial.oracle.written.intersection(slots))
            refusal, discrepancy = _attempt(trial, oracle, setup, when)
            if refusal:
                refusals.setdefault(layout.name, f"{when}: {refusal}")
            elif discrepancy and not _reported_as_slight(trial, when, discrepancy):
                failures[layout.name] = when, Discrepancy("") if failures else discrepancy
                break
    if failures and not trial.oracle.trace.reads_layout:
        (when, discrepancy), *_ = failures.values()
        trial.blame_variation("layout-dependent", when, discrepancy, _also(failures, "wrong"))
    elif failures:
        trial.has_judged = False  # the answer is meant to depend on the layout
    if refusals:
        message = f"refuses to run {next(iter(refusals.values()))}{_also(refusals, 'refused')}"
        trial.report("unsupported", message, cause="layout")


def examine_as_recorded(trial: Trial) -> None:
    """A call that was seen in a program is also right in the layout that it had there."""
    problem, oracle = trial.problem, trial.oracle
    unusual = [
        f"{operand.name} {geometry}"
        for operand, tensor, geometry in zip(
            problem.operands, oracle.inputs, problem.arguments.geometries, strict=False
        )
        if geometry and not geometry.is_plain(tensor.shape)
    ]
    if not unusual or not trial.is_right(trial.first) or oracle.trace.reads_layout:
        return
    when = f"as recorded, with {' and '.join(unusual[:2])}"
    call = trial.call(oracle, replace(trial.setup, as_recorded=True), when)
    if call.error:
        message = f"refuses to run {when}: {describe(call.error)}"
        trial.report("unsupported", message, cause="recorded")
    elif (found := trial.compare(call)) and not _reported_as_slight(trial, when, found):
        trial.blame_variation("layout-dependent", when, found)


def _attempt(
    trial: Trial, oracle: Oracle, setup: Setup, when: str
) -> tuple[str | None, Discrepancy | None]:
    """The kernel's refusal, or what is wrong. The call's memory is free again afterwards."""
    call = trial.call(oracle, setup, when)
    if call.error:
        return describe(call.error), None
    discrepancy = trial.compare(call)
    if not discrepancy or oracle is trial.oracle:
        return None, discrepancy
    # Repeated values round alike, which is no fault of the layout if dense ones do it too.
    if not trial.is_right(trial.call(oracle)):
        return None, None
    return None, _where_determined(trial, call, discrepancy)


def _where_determined(trial: Trial, call: Call, found: Discrepancy) -> Discrepancy | None:
    """Repeated rows make a matrix singular. What rounding alone then decides is left out."""
    if found.key is None or found.wrong is None:
        return found
    noise = _undetermined(call.oracle, trial.oracle)
    if not noise:
        return found
    outputs = {
        key: patched(each, noise[key], call.oracle.outputs[key]) if key in noise else each
        for key, each in call.outputs.items()
    }
    remaining = trial.judge(call.oracle, outputs)
    return remaining and call.locate(remaining)


def _undetermined(oracle: Oracle, ordinary: Oracle) -> Outputs:
    """The elements on which equally good answers disagree; empty if no float is among them.

    `ordinary` gives each output's scale, so that a zero which becomes tiny has not jumped.
    """
    # Draws differ in fp64 anyway, and have a test of their own.
    outputs = {
        key: each
        for key, each in oracle.outputs.items()
        if not oracle.nondeterminism.is_random(key)
    }
    jumps = {key: torch.zeros(each.shape, dtype=torch.bool) for key, each in outputs.items()}
    for other in oracle.precision.alternatives(_DRAWS):
        for key, each in outputs.items():
            jumps[key] |= _jumps(each, other[key], ordinary.outputs.get(key, each))
    # Indices alone jump at any tie, where other rules say which one is right.
    is_singular = any(jumps[key].any() for key, each in outputs.items() if is_inexact(each))
    return jumps if is_singular else {}


def _jumps(before: torch.Tensor, after: torch.Tensor, usual: torch.Tensor) -> torch.Tensor:
    if not is_inexact(before):
        return before != after
    scale = float(widen(usual).abs().nan_to_num(0, 0, 0).mean().nan_to_num(0))
    return ~torch.isclose(widen(after), widen(before), _JUMP, _JUMP * scale, equal_nan=True)


def _groups(trial: Trial, layout: Layout) -> Iterator[tuple[str, list[int]]]:
    """Each argument alone, since strides that differ are a fault of their own; then all."""
    oracle, problem = trial.oracle, trial.problem
    fixed = oracle.reshaped | problem.sharing.slots | problem.kept_weights
    if layout is EXPANDED:
        fixed |= oracle.written | problem.contract.writes | problem.scratch
        if not problem.arguments.is_drawn:
            fixed |= {slot for slot, each in enumerate(oracle.inputs) if not is_inexact(each)}
    groups: dict[str, list[int]] = {}
    for slot, (operand, tensor) in enumerate(zip(problem.operands, oracle.inputs, strict=True)):
        if slot not in fixed and layout.changes(tensor.shape):
            groups.setdefault(operand.argument, []).append(slot)
    yield from groups.items()
    if len(groups) > 1 and layout is not EXPANDED:
        yield "every argument", [slot for slots in groups.values() for slot in slots]


def _with_repeats(trial: Trial, slots: list[int]) -> Oracle | None:
    """An expanded tensor repeats its first slice, so it needs an answer of its own."""

    def repeated(tensor: torch.Tensor) -> torch.Tensor:
        axis = next(axis for axis, size in enumerate(tensor.shape) if size > 1)
        return snapshot(tensor.narrow(axis, 0, 1).expand(tensor.shape))

    inputs = trial.oracle.inputs
    return trial.consult(
        [repeated(each) if slot in slots else each for slot, each in enumerate(inputs)]
    )


def _reported_as_slight(trial: Trial, when: str, found: Discrepancy) -> bool:
    if is_slight := _is_slight(found) and not trial.relapses():
        trial.report("layout-dependent", f"{when}, {found.message}", found, "accuracy")
    return is_slight


def _is_slight(found: Discrepancy) -> bool:
    """Too small to come from a misplaced element."""
    if found.actual is None or found.expected is None or not is_inexact(found.actual):
        return False
    wanted = widen(found.expected)
    return bool((widen(found.actual) - wanted).abs().max() < 0.001 * wanted.std(correction=0))


def _also(by_layout: Mapping[str, object], outcome: str) -> str:
    others = list(by_layout)[1:]
    return f" (also {outcome} when {'; '.join(others)})" if others else ""
