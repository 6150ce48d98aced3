"""Which layers stay in float: the fewest multiply-adds that reach the goal."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

USUAL_RATIO = 3.0  # the layers' losses leave out that errors of neighbouring tokens add up
_NEAR_ENOUGH = 0.002  # of all multiply-adds; a smaller saving is not worth another trial


@dataclass(frozen=True)
class Trial:
    floats: list[str]
    score: float  # on the samples that were held aside
    standard_error: float

    def reaches(self, goal: float) -> bool:
        return self.score - self.standard_error >= goal


def allowed_loss(goal: float, power: float, ratio: float = USUAL_RATIO) -> float:
    """The sum of the layers' losses at which the score should just reach the goal."""
    return float(((1 - goal) / ratio) ** (1 / power))


class Search:
    """Layers go to float in the order of their loss for each multiply-add.

    Those losses predict the score of any choice, and each trial corrects the prediction's scale.
    """

    def __init__(self, loss: Mapping[str, float], cost: Mapping[str, int], budget: float) -> None:
        self._loss, self._cost, self._budget = loss, cost, budget
        ranked = sorted(loss, key=lambda name: -loss[name] / max(1, cost[name]))
        self._ranked = [name for name in ranked if loss[name] > 0]

    def run(
        self,
        judge: Callable[[list[str]], Trial],
        goal: float,
        power: float,
        most: int,
        ratio: float = USUAL_RATIO,
    ) -> list[Trial]:
        """The trials, with the one to keep first. `ratio` is the prediction's scale at first."""
        trials: list[Trial] = []
        close = _NEAR_ENOUGH * sum(self._cost.values())
        while len(trials) < most:
            passed = [self._spent(each.floats) for each in trials if each.reaches(goal)]
            failed = [self._left(each.floats) for each in trials if not each.reaches(goal)]
            allowed = allowed_loss(goal, power, ratio)
            if failed:  # do not creep up on the goal, with so few trials
                is_last = len(trials) == most - 1 and not passed
                allowed = min(allowed, 0.9 * min(failed)) * (0.5 if is_last else 1)
            floats = self._cheapest(allowed)
            is_known = any(set(floats) == set(each.floats) for each in trials)
            if is_known or (passed and self._spent(floats) > min(passed) - close):
                break
            trials.append(trial := judge(floats))
            shortfall = max(1 - trial.score + trial.standard_error, 1e-12)
            ratio = shortfall / (self._left(floats) ** power or shortfall)

        def merit(trial: Trial) -> tuple[bool, float]:
            return (
                (False, self._spent(trial.floats)) if trial.reaches(goal) else (True, -trial.score)
            )

        return sorted(trials, key=merit)

    def _cheapest(self, allowed: float) -> list[str]:
        """Within the budget, and with at least one layer left in INT8."""
        floats: list[str] = []
        for name in self._ranked:
            if self._left(floats) <= allowed or len(floats) == len(self._loss) - 1:
                break
            if self._spent([*floats, name]) <= self._budget:
                floats.append(name)
        for name in floats[-2::-1]:  # the last may have made earlier ones needless
            if self._left(fewer := [each for each in floats if each != name]) <= allowed:
                floats = fewer
        return floats

    def _spent(self, floats: Sequence[str]) -> int:
        return sum(self._cost[name] for name in floats)

    def _left(self, floats: Sequence[str]) -> float:
        return math.fsum(self._loss[name] for name in self._loss.keys() - floats)
