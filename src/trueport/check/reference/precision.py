"""Runs of the reference in fp64, which show the true result and how much rounding can move it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from trueport.check.reference.answer import Answer, Key, Outputs
from trueport.check.reference.arithmetic import FP32
from trueport.errors import tolerating
from trueport.tensors.host import generator, is_inexact, is_narrow, widen

# The relative size of a nudge to the inputs. Its inverse is the most sensitivity that can show,
# so that a jump, such as floor's, or the sine of a huge number never excuses a wrong value.
NUDGE = 2.0**-10

FEW = 64  # elements, below which an output says little about its own scale

Way = Callable[[Answer, Sequence[torch.Tensor]], Outputs]


class Spread(NamedTuple):
    """How many inputs feed an output element, and how many outputs an input element feeds."""

    fan_in: float
    fan_out: int


class Precision:
    """Everything here is measured when first asked for, since equal bytes need none of it."""

    def __init__(self, answer: Answer, has_relatives: bool) -> None:
        self.answer = answer
        self.has_relatives = has_relatives  # other draws of the case resemble these inputs
        self._floats = [
            slot
            for slot, tensor in enumerate(answer.inputs)
            if is_inexact(tensor) and tensor.numel()
            if not answer.problem.operands[slot].is_destination
        ]

    @cached_property
    def _best(self) -> tuple[Way, Outputs]:
        """The most precise way in which the reference runs, and what it gives."""
        for way in (_in_fp64, _from_fp64, _from_fp32):
            with tolerating("a more precise run of the reference"):
                return way, way(self.answer, self.answer.inputs)
        return _as_given, self.answer.outputs

    @property
    def way(self) -> Way:
        return self._best[0]

    def precise(self, key: Key) -> torch.Tensor:
        return self._best[1][key]

    def sensitivity(self, key: Key) -> torch.Tensor:
        """How far each element moves for a unit of relative change in all inputs."""
        return self._movement[key] / NUDGE

    @cached_property
    def _movement(self) -> Outputs:
        return self._furthest(self._nudged(dict.fromkeys(self._floats, NUDGE), 3))

    def absorption(self, key: Key) -> torch.Tensor:
        """How far each element moves when small inputs lose what fp32 drops beside large ones."""
        return self._absorption[key]

    @cached_property
    def _absorption(self) -> Outputs:
        nudges = {}
        for slot in self._floats:
            size = widen(self.answer.inputs[slot]).abs().nan_to_num(0, 0, 0)
            nudges[slot] = (FP32 * size.max() / (2 * size)).nan_to_num(0, 0, 0).clamp(max=NUDGE)
        return self._furthest(self._nudged(nudges, 2))

    def _furthest(self, draws: Iterable[Sequence[torch.Tensor]]) -> Outputs:
        """The furthest that each element goes, over several sets of inputs."""
        furthest = {key: torch.zeros(each.shape).double() for key, each in self._best[1].items()}
        for inputs in draws:
            for key, change in self._changes(inputs, self._best[1]).items():
                furthest[key] = torch.maximum(furthest[key], change)
        return furthest

    def alternatives(self, draws: int) -> Iterator[Outputs]:
        """Answers as good as the reference's: in fp64, and for inputs that differ in a last bit."""
        yield self._best[1]
        yield from self._a_bit_away(draws)

    def roughness(self, key: Key) -> torch.Tensor:
        """The reference's own error, where no run is more precise: what a last bit changes."""
        own = widen(self.answer.outputs[key])
        furthest = torch.zeros(own.shape).double()
        for other in self._a_bit_away(2):
            furthest = torch.maximum(furthest, (widen(other[key]) - own).abs().nan_to_num(0, 0, 0))
        return furthest

    def _a_bit_away(self, draws: int) -> Iterator[Outputs]:
        inputs = [self.answer.inputs[slot] for slot in self._floats]
        epsilons = [torch.finfo(each.dtype).eps for each in inputs if not is_narrow(each)]
        nudges = dict.fromkeys(self._floats, max(epsilons, default=0.0))
        for nudged in self._nudged(nudges, draws if epsilons else 0):
            with tolerating("a run of the reference on inputs a last bit away"):
                yield _as_given(self.answer, nudged)

    def _nudged(
        self, nudges: Mapping[int, float | torch.Tensor], draws: int
    ) -> Iterator[list[torch.Tensor]]:
        """The inputs, each moved at random by up to its share of itself."""
        random = generator(self.answer.problem.seed)
        for _ in range(draws):
            steps = {}
            for slot, nudge in nudges.items():
                step = torch.from_numpy(
                    random.uniform(-0.5, 0.5, tuple(self.answer.inputs[slot].shape))
                )
                steps[slot] = (step + 0.5 * step.sign()) * nudge
            for sign in (1, -1):  # both ways, so that a tie is broken both ways
                inputs = list(self.answer.inputs)
                for slot, step in steps.items():
                    inputs[slot] = widen(inputs[slot]) * (1 + sign * step)
                yield inputs

    def spread(self, key: Key) -> Spread:
        return self._spreads[key]

    @cached_property
    def _spreads(self) -> dict[Key, Spread]:
        """Change one input element, and count the outputs that notice.

        Every link from an input to an output is counted once from each end, so fan-in times
        outputs is fan-out times inputs: K for a matrix product, the row for a softmax.
        """
        spreads = dict.fromkeys(self.answer.outputs, Spread(1, 1))
        finite, before = list(self.answer.inputs), self._best[1]
        if not all(widen(finite[slot]).isfinite().all() for slot in self._floats):
            for slot in self._floats:  # a NaN would hide the links that pass through it
                finite[slot] = widen(finite[slot]).nan_to_num(1, 1, 1)
            with tolerating("a run of the reference on finite inputs"):
                before = self.way(self.answer, finite)
        for slot in sorted(self._floats, key=lambda slot: -self.answer.inputs[slot].numel())[:4]:
            inputs = list(finite)
            inputs[slot] = widen(inputs[slot]).clone()
            flat = inputs[slot].view(-1)
            at = int(len(flat) * 0.382)  # neither an edge nor the middle, of any axis
            flat[at] += flat.abs().nan_to_num(0, 0, 0).max() / 4
            changes = self._changes(inputs, before)
            for key, output in self.answer.outputs.items():
                fan_out = max(1, int(changes[key].count_nonzero()) if key in changes else 0)
                fan_in = fan_out * len(flat) / max(1, output.numel())
                spreads[key] = max(spreads[key], Spread(fan_in, fan_out))
        return spreads

    def typical(self, key: Key) -> tuple[float, float]:
        """The usual size of a small output, and of the reference's error in it.

        One sum can be near zero, or come out exact, by luck. Other draws show what is normal.
        """
        if self.answer.outputs[key].numel() >= FEW or not self._relatives:
            return 0.0, 0.0
        pairs = [(widen(plain[key]), widen(precise[key])) for plain, precise in self._relatives]
        sizes = torch.stack([precise.abs().mean() for _, precise in pairs])
        errors = torch.stack([(plain - precise).abs().mean() for plain, precise in pairs])
        size, error = (float(each.nanmedian().nan_to_num(0, 0, 0)) for each in (sizes, errors))
        return size, error

    @cached_property
    def _relatives(self) -> list[tuple[Outputs, Outputs]]:
        relatives = []
        for number in range(2, 11) if self.has_relatives else ():
            with tolerating("a run of the reference on another draw"):
                inputs = self.answer.problem.arguments.draw(number)
                both = self.answer.again(inputs), self.way(self.answer, inputs)
                small = [{k: t for k, t in each.items() if t.numel() < FEW} for each in both]
                relatives.append((small[0], small[1]))
        return relatives

    @cached_property
    def input_scale(self) -> float:
        means = [
            widen(self.answer.inputs[slot]).abs().nan_to_num(0, 0, 0).mean()
            for slot in self._floats
        ]
        return max(map(float, means), default=0.0)

    @cached_property
    def largest_input(self) -> float:
        sizes = (widen(self.answer.inputs[slot]).abs().nan_to_num(0, 0, 0) for slot in self._floats)
        return max((float(each.max()) for each in sizes), default=0.0)

    @cached_property
    def density(self) -> float:
        """The share of elements that are not zero, in the input that has the fewest such."""
        tensors = (widen(self.answer.inputs[slot]) for slot in self._floats)
        shares = (int(each.count_nonzero()) / each.numel() for each in tensors)
        return min(filter(None, shares), default=1.0)

    @cached_property
    def inputs_are_constant(self) -> bool:
        """Then every addition of a sum rounds the same way, and the errors do not cancel."""
        tensors = [widen(self.answer.inputs[slot]).view(-1) for slot in self._floats]
        return all(torch.allclose(each, each[0], rtol=1e-3, atol=0) for each in tensors)

    def _changes(self, inputs: Sequence[torch.Tensor], before: Outputs) -> Outputs:
        with tolerating("a run of the reference on changed inputs"):  # it may have a domain
            after = self.way(self.answer, inputs)
            return {
                key: (widen(after[key]) - widen(before[key])).abs().nan_to_num(0, 0, 0)
                for key in before
            }
        return {}


def _in_fp64(answer: Answer, inputs: Sequence[torch.Tensor]) -> Outputs:
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _Fp32MeansFp64():
            return _from_fp64(answer, inputs)
    finally:
        torch.set_default_dtype(default)


def _from_fp64(answer: Answer, inputs: Sequence[torch.Tensor]) -> Outputs:
    return answer.again([widen(each) if is_inexact(each) else each for each in inputs])


def _from_fp32(answer: Answer, inputs: Sequence[torch.Tensor]) -> Outputs:
    pairs = zip(inputs, answer.inputs, strict=True)
    return answer.again(
        [new.float() if is_narrow(old) else new.to(old.dtype) for new, old in pairs]
    )


def _as_given(answer: Answer, inputs: Sequence[torch.Tensor]) -> Outputs:
    return answer.again([new.to(old.dtype) for new, old in zip(inputs, answer.inputs, strict=True)])


class _Fp32MeansFp64(TorchFunctionMode):
    """References often call `.float()` to gain precision, which here would lose it."""

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        def wider(value: Any) -> Any:
            return torch.float64 if value is torch.float32 else value

        if func is torch.Tensor.float:
            func = torch.Tensor.double
        return func(*map(wider, args), **{k: wider(v) for k, v in (kwargs or {}).items()})
