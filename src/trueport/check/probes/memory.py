"""No write outside a tensor, no result that depends on the bytes around it, nothing unwritten."""

from dataclasses import replace
from typing import Any

from trueport.check.trial.call import Call
from trueport.check.trial.compare import Discrepancy, wrong_elements
from trueport.check.trial.trial import Trial
from trueport.report.model import Severity
from trueport.report.text import counted
from trueport.tensors.host import differing, filled_like, same_bytes, signature
from trueport.tensors.placement import POISONS, Damage

_LARGE = 1 << 20  # bytes


def watch(trial: Trial, call: Call, when: str) -> None:
    damaged = [(trial.describe(call, slot), damage) for slot, damage in call.damage.items()]
    damaged += [(f"its own result ({signature(each)})", damage) for each, damage in call.overruns]
    for victim, damage in damaged:
        evidence = Discrepancy(
            f"{when}wrote {_extent(damage)} of {victim}", footprint=(victim, damage.footprint)
        )
        trial.report("out-of-bounds-write", evidence.message, evidence)


def examine(trial: Trial) -> None:
    if not trial.problem.excuses_unwritten:
        _report_unwritten_results(trial)
    # The state and layout probes bring the other poisons too. Where a call is costly, this
    # probe makes its own only to explain one of theirs.
    is_large = sum(tensor.nbytes for tensor in trial.oracle.inputs) > _LARGE
    if is_large and {"state", "layout"} <= trial.probes.keys() and not trial.discrepancy:
        trial.postponed.append(_try_every_poison)
    else:
        _try_every_poison(trial)


def _report_unwritten_results(trial: Trial) -> None:
    """A dense run that is its own reference leaves the same elements unwritten."""
    for key, actual in trial.first.outputs.items():
        if key.is_operand or actual.shape != trial.oracle.outputs[key].shape:
            continue
        if (unwritten := trial.oracle.nondeterminism.undefined(key)).any():
            found = wrong_elements(trial.oracle, key, actual, unwritten, "never written")
            found = replace(found, is_undefined=True)
            # An operator that only allocates is meant to do this.
            severity: Severity = "warning" if unwritten.all() else "error"
            trial.report("unwritten-output", found.message, found, severity=severity)


def _try_every_poison(trial: Trial) -> None:
    for turn in range(1, len(POISONS)):
        if _depends_on_memory(trial, turn):
            return


def _depends_on_memory(trial: Trial, turn: int) -> bool:
    first = trial.first
    other = trial.call(trial.oracle, trial.poisoned(turn), "with other bytes around its tensors")
    if _same(first, other):
        return False
    if _blame_unwritten(trial, other):
        return True
    if trial.is_right(first) and trial.is_right(other):
        return False
    _blame_dependence(trial, other)
    return True


def _blame_unwritten(trial: Trial, other: Call) -> bool:
    """Elements that hold whatever the memory held before, in two calls, were never written."""
    oracle = trial.oracle
    for key, second in other.outputs.items():
        first = trial.first.outputs.get(key)
        if first is None or not signature(first) == signature(second) == signature(
            oracle.outputs[key]
        ):
            continue
        if key.is_operand and key.position in oracle.reshaped:
            continue
        before = (
            oracle.inputs[key.position]
            if key.is_operand
            else filled_like(first, trial.setup.fill_byte)
        )
        touched = differing(first, before) | differing(
            second, filled_like(second, other.setup.fill_byte)
        )
        if (untouched := ~touched & differing(first, second)).any():
            untouched &= ~oracle.nondeterminism.undefined(key)
        if untouched.any():
            found = wrong_elements(oracle, key, first, untouched, "never written")
            trial.blame("unwritten-output", found.message, trial.first.locate(found))
            return True
    return False


def _blame_dependence(trial: Trial, other: Call) -> None:
    """Change one thing at a time, to see which bytes the result depends on."""
    first, oracle = trial.first, trial.oracle

    def matters(**change: Any) -> bool:
        return not _same(first, trial.call(oracle, replace(first.setup, **change)))

    if matters():  # it varies by itself, which is for the other probes to judge
        return
    evidence = trial.compare(first) or trial.compare(other)
    assert evidence
    if matters(guard=other.setup.guard):
        slots = range(len(oracle.inputs))
        slot = next((each for each in slots if matters(guard_of={each: other.setup.guard})), None)
        around = "its own tensors" if slot is None else trial.describe(first, slot)
        _blame(trial, "out-of-bounds-read", f"the bytes around {around}", evidence)
    elif matters(fill=other.setup.fill):
        _blame(
            trial, "unwritten-output", "memory that it allocates and reads before writing", evidence
        )
    elif matters(fill=other.setup.fill, fill_destinations=True):
        _blame(trial, "unwritten-output", "the old contents of its destination", evidence)


def _blame(trial: Trial, code: str, source: str, evidence: Discrepancy) -> None:
    trial.blame(code, f"the outcome depends on {source}: {evidence.message}", evidence)


def _same(first: Call, second: Call) -> bool:
    return (
        bool(first.error) == bool(second.error)
        and first.outputs.keys() == second.outputs.keys()
        and all(same_bytes(tensor, second.outputs[key]) for key, tensor in first.outputs.items())
    )


def _extent(damage: Damage) -> str:
    places = {
        "before the start": damage.before,
        "in the gaps": damage.between,
        "past the end": damage.after,
    }
    least = "at least " if damage.reaches_edge else ""
    return least + " and ".join(
        f"{counted(count, 'byte')} {place}" for place, count in places.items() if count
    )
