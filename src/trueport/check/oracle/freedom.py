"""Where the reference leaves a kernel free: in memory it never writes, and in random draws."""

from contextlib import suppress
from functools import cached_property

import torch

from trueport.backends.allocator import poisoned
from trueport.check.oracle.draws import numbers
from trueport.check.oracle.reference import Answer, Key, Outputs
from trueport.tensors.host import differing, filled_like, patched, same_bytes

_FILLS = 0x5A, 0xA5


class Freedom:
    def __init__(self, answer: Answer) -> None:
        self.answer = answer

    @cached_property
    def _repeats(self) -> list[Outputs]:
        """Two runs with another seed, in which new memory holds different bytes."""
        try:
            repeats = []
            for fill in _FILLS:
                with poisoned(torch.device("cpu"), fill, fill, 0, ()):
                    repeats.append(self.answer.again(seed=1))
        except Exception:
            return [self.answer.outputs] * 2
        return repeats

    def undefined(self, key: Key) -> torch.Tensor:
        """The elements that the reference leaves unwritten, as `empty` does."""
        first, second = (outputs[key] for outputs in self._repeats)
        if same_bytes(first, second):
            return torch.zeros(first.shape, dtype=torch.bool)
        return ~(
            differing(first, filled_like(first, _FILLS[0]))
            | differing(second, filled_like(second, _FILLS[1]))
        )

    def is_random(self, key: Key) -> bool:
        usual, other = self.answer.outputs[key], self._repeats[0][key]
        if self.answer.draws_random_numbers:
            return any(not same_bytes(usual, sample[key]) for sample in self._samples)
        if same_bytes(usual, other):
            return False
        # A generator other than torch's shows only in the results; so does harmless threading.
        other = patched(other, self.undefined(key), usual)
        return bool((numbers(usual) - numbers(other)).norm() > 0.01 * numbers(usual).norm())

    @cached_property
    def _samples(self) -> list[Outputs]:
        elements = sum(tensor.numel() for tensor in self.answer.outputs.values())
        samples = []
        for seed in range(2, 2 + min(max(8, 2**18 // max(1, elements)), 256)):
            with suppress(Exception):
                samples.append(self.answer.again(seed=seed))
        return samples or [self.answer.outputs]

    def samples(self, key: Key) -> list[torch.Tensor]:
        return [outputs[key] for outputs in self._samples]
