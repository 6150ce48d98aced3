"""The answer does not depend on how the arguments lie in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import torch

from trueport.check.call import Call, Setup
from trueport.check.compare import Discrepancy
from trueport.check.oracle.expected import Oracle
from trueport.check.oracle.singularities import undetermined
from trueport.check.trial import Trial
from trueport.errors import describe
from trueport.tensors.host import is_inexact, patched, snapshot, widen
from trueport.tensors.layouts import EXPANDED, LAYOUTS, Layout

_ABOUT_LAYOUT = ("aten::is_contiguous", "aten::stride", "aten::storage_offset", "aten::sym_")


def examine(trial: Trial) -> None:
    if not trial.can_vary() or trial.plan.subject.startswith(_ABOUT_LAYOUT):
        return
    failures: dict[str, tuple[str, Discrepancy]] = {}
    refusals: dict[str, str] = {}
    for turn, layout in enumerate(LAYOUTS, 2):  # the first two calls had poisons 0 and 1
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
            elif discrepancy and not reported_as_slight(trial, when, discrepancy):
                failures[layout.name] = when, Discrepancy("") if failures else discrepancy
                break
    if failures and not trial.oracle.trace.reads_layout:
        (when, discrepancy), *_ = failures.values()
        trial.blame_variation("layout-dependent", when, discrepancy, _also(failures, "wrong"))
    elif failures:
        trial.has_judged = False  # the answer is meant to depend on the layout
    if refusals:
        message = f"refuses to run {next(iter(refusals.values()))}{_also(refusals, 'refused')}"
        trial.report("unsupported", message, "note", cause="layout")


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
    noise = undetermined(call.oracle, trial.oracle)
    if not noise:
        return found
    outputs = {
        key: patched(each, noise[key], call.oracle.outputs[key]) if key in noise else each
        for key, each in call.outputs.items()
    }
    remaining = trial.judge(call.oracle, outputs)
    return remaining and call.locate(remaining)


def _groups(trial: Trial, layout: Layout) -> Iterator[tuple[str, list[int]]]:
    """Each argument alone, since strides that differ are a fault of their own; then all."""
    oracle = trial.oracle
    fixed = oracle.reshaped
    if layout is EXPANDED:
        fixed = oracle.written | trial.plan.contract.writes
        if not trial.plan.is_drawn:
            fixed |= {slot for slot, each in enumerate(oracle.inputs) if not is_inexact(each)}
    groups: dict[str, list[int]] = {}
    for slot, (operand, tensor) in enumerate(zip(trial.plan.operands, oracle.inputs, strict=True)):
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


def reported_as_slight(trial: Trial, when: str, found: Discrepancy) -> bool:
    if is_slight := _is_slight(found) and not trial.relapses():
        trial.report("layout-dependent", f"{when}, {found.message}", "warning", found, "accuracy")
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
