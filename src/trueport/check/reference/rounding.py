"""What the rounding of the reference's own steps does to its outputs: noise, and ties."""

from functools import partial
from typing import NamedTuple

import torch

from trueport.check.reference.answer import Answer, Key, Outputs
from trueport.check.reference.arithmetic import Arithmetic
from trueport.check.reference.disturbance import Disturbance
from trueport.check.reference.precision import FEW, Precision
from trueport.errors import tolerating
from trueport.tensors.host import is_inexact, same_bytes, widen

_USUAL = 0.43  # the root mean square of a rounding's error, as a share of the most
_TIE_DRAWS = 6


class Noise(NamedTuple):
    size: torch.Tensor  # the root mean square of each element's error
    is_common: bool  # it can look like one factor of the whole output


class Rounding:
    """Each is measured once for each arithmetic, when it is first asked for."""

    def __init__(self, answer: Answer, precision: Precision) -> None:
        self.answer, self.precision = answer, precision
        self._noise: dict[Arithmetic, dict[Key, Noise]] = {}
        self._alternatives: dict[Arithmetic, list[Outputs]] = {}

    def noise(self, key: Key, arithmetic: Arithmetic) -> Noise | None:
        """How far an output moves if no tie falls the other way. None if that cannot be seen."""
        if arithmetic not in self._noise:
            self._noise[arithmetic] = {}
            with tolerating("runs of the reference with rounding errors"):
                self._noise[arithmetic] = self._measure_noise(arithmetic)
        return self._noise[arithmetic].get(key)

    def alternatives(self, key: Key, arithmetic: Arithmetic) -> list[torch.Tensor]:
        """What the reference gives when its ties fall as a few last bits can make them."""
        if arithmetic not in self._alternatives:
            self._alternatives[arithmetic] = []
            with tolerating("runs of the reference with its ties broken otherwise"):
                self._alternatives[arithmetic] = self._break_ties(arithmetic)
        return [each[key] for each in self._alternatives[arithmetic]]

    def _measure_noise(self, arithmetic: Arithmetic) -> dict[Key, Noise]:
        way, exact = partial(self.precision.way, self.answer), Disturbance(arithmetic, 0)
        outputs = exact.run(way, self.answer.inputs)
        before = {key: widen(each) for key, each in outputs.items() if is_inexact(each)}

        def changes(seed: int, spared: int = 0) -> Outputs:
            disturbance = Disturbance(arithmetic, _USUAL, seed, exact.decisions, spared)
            after = disturbance.run(way, self.answer.inputs)
            return {key: (widen(after[key]) - before[key]).nan_to_num(0, 0, 0) for key in before}

        sizes = {key: torch.zeros(each.shape, dtype=torch.float64) for key, each in before.items()}
        common = set()
        draws = 16 if min(each.numel() for each in before.values()) < FEW else 6
        for seed in range(draws):
            for key, change in changes(seed).items():
                sizes[key] = torch.hypot(sizes[key], change.abs() / draws**0.5)
                if _cosine(change, before[key].nan_to_num(0, 0, 0)) > 0.5:
                    common.add(key)
        if self.answer.problem.is_gradient:
            # Errors in the forward pass can saturate a softmax, and so hide those that follow.
            for key, change in changes(draws, spared=exact.steps // 2).items():
                sizes[key] = torch.maximum(sizes[key], change.abs() / 2)
        return {key: Noise(size, key in common) for key, size in sizes.items()}

    def _break_ties(self, arithmetic: Arithmetic) -> list[Outputs]:
        way, inputs, exact = self.answer.again, self.answer.inputs, Disturbance(arithmetic, 0)
        exact.run(way, inputs)
        # Several last bits of fp32, or about one of a narrower type.
        size = 12 if arithmetic.step == arithmetic.inner else 1.5
        found = []
        for seed in range(_TIE_DRAWS if exact.decisions else 0):
            for sign in (1, -1):
                disturbance = Disturbance(arithmetic, sign * size, seed)
                disturbance.run(way, inputs)
                decisions = disturbance.decisions
                pairs = zip(decisions, exact.decisions, strict=False)
                if not all(same_bytes(one.contiguous(), two.contiguous()) for one, two in pairs):
                    found.append(Disturbance(arithmetic, 0, imposed=decisions).run(way, inputs))
        return found


def _cosine(first: torch.Tensor, second: torch.Tensor) -> float:
    return float((first.conj() * second).sum().abs() / (first.norm() * second.norm()))
