"""A part of the contract probe: the rows of a batch do not affect each other, if that is stated."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from trueport.check.reference.answer import Key
from trueport.check.trial.compare import Discrepancy, wrong_elements
from trueport.check.trial.trial import Trial
from trueport.tensors.host import differing, is_inexact, patched, signature, widen


def examine(trial: Trial) -> None:
    if not trial.problem.batched or trial.is_explained or trial.first.misfit:
        return
    batch = Batch(trial)
    if not batch.keys:
        message = "rows were not compared: the batched arguments and an output need one first axis"
        trial.report("unsupported", message, cause="rows")
        return
    for rows in _halves(batch.size, trial.is_brief):
        if found := batch.effect_of(rows):
            # With no row changed, an effect is the work of chance or of state.
            if not batch.effect_of([]):
                _blame(trial, batch, rows, found)
            return


class Batch:
    """The rows lie along the first axis, in the batched arguments and in the outputs at `keys`."""

    def __init__(self, trial: Trial) -> None:
        self._trial, oracle, problem = trial, trial.oracle, trial.problem
        slots = [at for at in sorted(problem.batched) if not problem.operands[at].is_destination]
        # Integers may be lengths, or places that no two rows share.
        self.slots = [slot for slot in slots if is_inexact(oracle.inputs[slot])] or slots
        firsts = {oracle.inputs[slot].shape[:1] for slot in self.slots}
        self.size = sum(firsts.pop()) if len(firsts) == 1 else 0
        self.keys = [
            key
            for key, each in trial.first.outputs.items()
            if each.shape[:1] == (self.size,) and signature(each) == signature(oracle.outputs[key])
            if not key.is_operand or key.position not in problem.arguments.weights.values()
        ]

    def effect_of(self, rows: list[int]) -> Discrepancy | None:
        """What other data in these rows does to the rest, beyond rounding."""
        trial, inputs = self._trial, list(self._trial.oracle.inputs)
        for slot in self.slots:
            inputs[slot] = _with_other_rows(inputs[slot], rows)
        if (oracle := trial.consult(inputs)) is None:
            return None
        outputs = trial.call(oracle, when="with other data in some rows").outputs
        effects = (self._effect_on(key, outputs[key], rows) for key in self.keys if key in outputs)
        return next(filter(None, effects), None)

    def _effect_on(self, key: Key, after: torch.Tensor, rows: list[int]) -> Discrepancy | None:
        oracle, before = self._trial.oracle, self._trial.first.outputs[key]
        if signature(after) != signature(before):
            return None
        changed = differing(before, after)
        changed[rows] = False
        if not changed.any():
            return None
        # The change is laid on the right answer, since the first call may be wrong as well.
        # It holds the rounding of two calls, so half of it is judged.
        right = oracle.outputs[key]
        moved = widen(right) + (widen(after) - widen(before)) / 2 if is_inexact(after) else after
        found = self._trial.judge(oracle, oracle.outputs | {key: patched(right, changed, moved)})
        if not found or found.wrong is None or not (wrong := found.wrong & changed).any():
            return None
        return replace(wrong_elements(oracle, key, after, wrong, "changed"), expected=before)


def _with_other_rows(tensor: torch.Tensor, rows: list[int]) -> torch.Tensor:
    """Each gets its neighbour's values. Floats shrink too, so that no maximum or sum stays."""
    others = (0.6 * widen(tensor) if is_inexact(tensor) else tensor).roll(1, 0)
    chosen = torch.zeros(tensor.shape, dtype=torch.bool)
    chosen[rows] = True
    return patched(tensor, chosen, others)


def _halves(size: int, is_brief: bool) -> Iterator[list[int]]:
    """By each bit of their numbers, so that every row changes while every other one stays."""
    bits = range(max(size - 1, 0).bit_length())
    for bit in bits[:1] if is_brief else bits:
        for value in (0, 1):
            yield [row for row in range(size) if row >> bit & 1 == value]


def _blame(trial: Trial, batch: Batch, rows: list[int], found: Discrepancy) -> None:
    while len(rows) > 1:
        halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        effects = ((half, effect) for half in halves if (effect := batch.effect_of(half)))
        if not (narrower := next(effects, None)):
            break
        rows, found = narrower
    assert found.wrong is not None
    victim = int(found.wrong.nonzero()[0, 0])
    names = " and ".join(trial.problem.operands[slot].name for slot in batch.slots)
    source = f"row {rows[0]}" if len(rows) == 1 else f"{len(rows):,} rows, from row {rows[0]} on,"
    message = f"other data in {source} of {names} affects row {victim}: {found.message}"
    trial.blame("rows-interact", message, found)
