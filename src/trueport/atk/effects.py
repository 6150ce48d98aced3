"""What an executor does besides returning results, as one run shows it.

ATK compares only what is returned. So executors use their inputs as scratch space, and compute
in-place operators out of place, and neither says what a kernel may do.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from trueport.backends.base import seed_host
from trueport.errors import tolerating
from trueport.tensors.host import Function, dense, flatten, position_among, same_bytes
from trueport.torch_private import Intercept, Overload, schema_of, version_of

_DRAWING = re.compile(r"aten::(rand.*|(uniform|normal|exponential|bernoulli)_?)")


class Effects:
    """`echoes` are the results that are, or equal, a written operand: their slots by position."""

    def __init__(self, run: Function, inputs: Sequence[torch.Tensor], seed: int) -> None:
        self._dtypes = [each.dtype for each in inputs]
        self._draws: list[torch.Tensor] = []
        self._is_random = False
        self.shapes: list[torch.Size] = []
        self.written: set[int] = set()
        self.echoes: dict[int, int] = {}
        # The reference meets the error again, and then it is reported.
        with tolerating("a first run of the executor", SystemExit):
            self._watch(run, inputs, seed)

    def _watch(self, run: Function, inputs: Sequence[torch.Tensor], seed: int) -> None:
        operands = [each.clone() for each in inputs]
        versions = [version_of(each) for each in operands]
        seed_host(seed)
        with Intercept(self._record):
            results = flatten(run(operands))
        self.shapes = [each.shape for each in results]
        self.written = {
            slot
            for slot, (now, old) in enumerate(zip(operands, inputs, strict=True))
            if version_of(now) != versions[slot] or not same_bytes(dense(now), old)
        }
        for position, result in enumerate(results):
            for slot in self.written - set(self.echoes.values()):
                if same_bytes(dense(result), dense(operands[slot])):
                    self.echoes[position] = slot
                    break

    def targets(self, slots: Sequence[int], inputs: Sequence[torch.Tensor]) -> dict[int, int]:
        """Which result goes into which of the operands that the operator writes."""
        targets = {position: slot for position, slot in self.echoes.items() if slot in slots}
        if self.shapes == [inputs[slot].shape for slot in slots] and not self.written & {*slots}:
            return dict(enumerate(slots))
        return targets

    @contextmanager
    def steady_draws(self, tensors: Sequence[torch.Tensor]) -> Iterator[None]:
        """Weights that it draws must not change with the precision, which they would in fp64."""
        is_precise = torch.get_default_dtype() == torch.float64 or any(
            now.dtype == torch.float64 != old
            for now, old in zip(tensors, self._dtypes, strict=True)
        )
        if self._draws and is_precise:
            draws = iter(self._draws)
            with Intercept(lambda *call: _replay(draws, *call)):
                yield
        elif self._is_random:
            yield
        else:  # seeding alone does not make the operator a random one
            with torch.random.fork_rng(devices=[]):
                yield

    def _record(self, operator: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = operator(*args, **kwargs)
        self._is_random |= torch.Tag.nondeterministic_seeded in operator.tags
        if _DRAWING.fullmatch(schema_of(operator).name):
            self._draws.append(result.clone())
        return result


def _replay(
    draws: Iterator[torch.Tensor], operator: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    result = operator(*args, **kwargs)
    return result.copy_(next(draws)) if _DRAWING.fullmatch(schema_of(operator).name) else result


def sparing(run: Function, scratch: Collection[int]) -> Function:
    return lambda tensors: run([e.clone() if at in scratch else e for at, e in enumerate(tensors)])


def in_place(run: Function, targets: dict[int, int]) -> Function:
    def wrapped(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        results = flatten(run(tensors))
        for position, slot in targets.items():
            if position < len(results) and results[position].shape == tensors[slot].shape:
                if position_among(results[position], [tensors[slot]]) is None:
                    tensors[slot].copy_(results[position])
                results[position] = tensors[slot]
        return results

    return wrapped if targets else run
