"""All that a standard or a probe may ask of an oracle, as data, and an oracle made of that."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from trueport.check.problem import Problem
from trueport.check.reference.answer import Key, Outputs
from trueport.check.reference.nondeterminism import Nondeterminism
from trueport.check.reference.oracle import Oracle
from trueport.check.reference.precision import Precision, Spread
from trueport.check.reference.trace import Trace
from trueport.tensors.host import is_inexact

_OF_THE_ANSWER = (
    *("outputs", "is_widened", "draws_random_numbers", "results_share_memory", "_echoes"),
    *("bumped", "reshaped", "written", "aliased", "viewed"),
)
_OF_THE_TRACE = "selections", "collisions", "bases", "reads_layout", "calls_lapack"


def facts_of(oracle: Oracle) -> dict[str, Any]:
    """The other machine cannot run the reference, so nothing is left until it is needed."""
    return {
        **{name.lstrip("_"): getattr(oracle, name) for name in _OF_THE_ANSWER},
        **{name: getattr(oracle.trace, name) for name in _OF_THE_TRACE},
        "by_output": {key: _of_output(oracle, key) for key in oracle.outputs},
    }


class SavedOracle(Oracle):
    """Results go into the `destinations`, if any. `again` gives the saved further runs."""

    def __init__(
        self,
        problem: Problem,
        inputs: Sequence[torch.Tensor],
        facts: dict[str, Any],
        destinations: range,
        again: Callable[[Sequence[torch.Tensor]], Outputs],
    ) -> None:
        self._again, self._destinations = again, destinations
        super().__init__(problem, inputs)
        if destinations:
            facts = facts | {"echoes": list(destinations), "viewed": set()}
            facts |= {name: facts[name] | set(destinations) for name in ("bumped", "written")}
            facts |= {"aliased": set(destinations), "results_share_memory": False}
            facts |= {name: self._moved(facts[name]) for name in ("outputs", "by_output")}
        vars(self).update({name: facts[name.lstrip("_")] for name in _OF_THE_ANSWER})
        answer, self.trace = weakref.proxy(self), Trace.__new__(Trace)
        vars(self.trace).update({name: facts[name] for name in _OF_THE_TRACE}, answer=answer)
        self.precision = _SavedPrecision(answer, facts["by_output"])
        self.nondeterminism = _SavedNondeterminism(answer, facts["by_output"])

    def again(self, inputs: Sequence[torch.Tensor] | None = None, seed: int = 0) -> Outputs:
        return self._moved(self._again(inputs or ()))

    def _answer(self, problem: Problem, inputs: Sequence[torch.Tensor]) -> None:
        self.problem, self.inputs = problem, inputs

    def _moved(self, by_key: dict[Key, Any]) -> dict[Key, Any]:
        slots = iter(self._destinations)
        return {
            key if key.is_operand or not self._destinations else Key(True, next(slots)): each
            for key, each in by_key.items()
        }


def _of_output(oracle: Oracle, key: Key) -> dict[str, Any]:
    output, nondeterminism, precision = oracle.outputs[key], oracle.nondeterminism, oracle.precision
    undefined = nondeterminism.undefined(key)
    facts = {
        "undefined": undefined if undefined.any() else None,
        "samples": nondeterminism.samples(key) if nondeterminism.is_random(key) else None,
    }
    if not is_inexact(output):
        return facts
    return facts | {
        "precise": _shortened(precision.precise(key), output.itemsize < 4),
        "sensitivity": _shortened(precision.sensitivity(key), output.itemsize < 8),
        "spread": list(precision.spread(key)),
        "typical": list(precision.typical(key)),
    }


def _shortened(tensor: torch.Tensor, is_fp32_enough: bool) -> torch.Tensor:
    if not is_fp32_enough or tensor.dtype != torch.float64:
        return tensor
    return tensor.float() if tensor.float().isinf().equal(tensor.isinf()) else tensor


class _SavedPrecision(Precision):
    def __init__(self, answer: Oracle, facts: dict[Key, dict[str, Any]]) -> None:
        super().__init__(answer, has_relatives=False)
        self._facts = facts

    def precise(self, key: Key) -> torch.Tensor:
        precise: torch.Tensor = self._facts[key]["precise"]
        return precise

    def sensitivity(self, key: Key) -> torch.Tensor:
        sensitivity: torch.Tensor = self._facts[key]["sensitivity"]
        return sensitivity.double()

    def spread(self, key: Key) -> Spread:
        return Spread(*self._facts[key]["spread"])

    def typical(self, key: Key) -> tuple[float, float]:
        size, error = self._facts[key]["typical"]
        return size, error


class _SavedNondeterminism(Nondeterminism):
    def __init__(self, answer: Oracle, facts: dict[Key, dict[str, Any]]) -> None:
        super().__init__(answer)
        self._facts = facts

    def undefined(self, key: Key) -> torch.Tensor:
        undefined: torch.Tensor | None = self._facts[key]["undefined"]
        shape = self.answer.outputs[key].shape
        return torch.zeros(shape, dtype=torch.bool) if undefined is None else undefined

    def is_random(self, key: Key) -> bool:
        return self._facts[key]["samples"] is not None

    def samples(self, key: Key) -> list[torch.Tensor]:
        return self._facts[key]["samples"] or [self.answer.outputs[key]]
