"""A module as a function of tensors: its weights are passed in, and it is left as it was."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import nn
from typing_extensions import Self

from trueport.check.binding import Bound
from trueport.tensors.arguments import Arguments, filled, is_plain
from trueport.tensors.host import HOST, Function, is_inexact, same_bytes, snapshot

Weights = dict[str, torch.Tensor]

# A kernel that calls `F.batch_norm` on a module's statistics has no reason to count its calls.
_COUNTER = "num_batches_tracked"


@dataclass
class Memory:
    """What a module keeps from one call to the next, apart from the user's own object."""

    weights: Weights
    attributes: dict[nn.Module, dict[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Pairing:
    """The weights that become operands, and each side's names for them.

    The others stay their module's own.
    """

    shared: Weights = field(default_factory=dict)
    learned: frozenset[str] = frozenset()  # those that need a gradient
    of_kernel: Mapping[str, str] = field(default_factory=dict)  # from its name to the shared one
    of_reference: Mapping[str, str] = field(default_factory=dict)
    # By mode, or statistics gathered in training would change what the kernel evaluates.
    _memories: dict[bool | None, Memory] = field(default_factory=dict)

    @classmethod
    def of_equals(cls, kernel: Any, reference: Any) -> Self:
        """Weights with equal values: by name, and then those that are like no third one."""
        mine, theirs = (
            {name: each for name, each in weights_of(side).items() if not name.endswith(_COUNTER)}
            for side in (kernel, reference)
        )
        by_name = dict(_named(reference, remove_duplicate=False))
        first_names = {id(each): name for name, each in theirs.items()}
        pairs = {
            name: first_names[id(other)]
            for name, each in mine.items()
            if id(other := by_name.get(name)) in first_names and _equal(each, other)
        }
        alike = [
            (name, other)
            for name in mine.keys() - pairs.keys()
            for other in theirs.keys() - set(pairs.values())
            if type(mine[name]) is type(theirs[other]) and _equal(mine[name], theirs[other])
        ]
        pairs |= {a: b for a, b in alike if sum(a == c or b == d for c, d in alike) == 1}
        shared = {name: each for name, each in theirs.items() if name in pairs.values()}
        frozen = {other for name, other in pairs.items() if not mine[name].requires_grad}
        return cls._of(shared, pairs, frozen)

    @classmethod
    def of_reference_alone(cls, kernel: Any, reference: nn.Module) -> Self:
        """All of the reference's weights, in place of those that the kernel has by their names."""
        shared = weights_of(reference)
        return cls._of(shared, {name: name for name in weights_of(kernel) if name in shared}, set())

    @classmethod
    def _of(cls, shared: Weights, of_kernel: Mapping[str, str], frozen: set[str]) -> Self:
        learned = frozenset(name for name, each in shared.items() if each.requires_grad) - frozen
        copies = {name: snapshot(each) for name, each in shared.items()}
        return cls(copies, learned, of_kernel, {name: name for name in shared})

    def added_to(self, given: Arguments) -> Arguments:
        """With the shared weights after the tensors, unless they are there already."""
        if given.weights or not self.shared:
            return given
        slots = {name: slot for slot, name in enumerate(self.shared, len(given.tensors))}
        weights, redraw = list(self.shared.values()), given.redraw
        return replace(
            given,
            tensors=[*given.tensors, *weights],
            needs_gradient={*given.needs_gradient, *(slots[name] for name in self.learned)},
            redraw=redraw and (lambda number: redraw(number) + weights),
            weights=slots,
        )

    def kernel(self, side: Function, arguments: Arguments) -> Function:
        """A kernel remembers its earlier calls, so that a stale cache shows."""

        def recall(call: ModuleCall, tensors: Sequence[torch.Tensor]) -> Memory:
            if (mode := arguments.is_training) not in self._memories:
                own = {name: each.detach().clone() for name, each in call.own.items()}
                self._memories[mode] = Memory(own)
            return self._memories[mode]

        return _calling(side, self.of_kernel, arguments, recall)

    def reference(self, side: Function, arguments: Arguments) -> Function:
        return _calling(side, self.of_reference, arguments, partial(_afresh, arguments.tensors))


@dataclass(frozen=True)
class ModuleCall:
    bound: Bound  # whose function is the module
    slots: Mapping[str, int]  # of the weights that are operands, by the module's names for them
    is_training: bool | None
    recall: Callable[["ModuleCall", Sequence[torch.Tensor]], Memory]

    @property
    def own(self) -> Weights:
        weights = weights_of(self.bound.function)
        return {name: each for name, each in weights.items() if name not in self.slots}

    def __call__(self, tensors: Sequence[torch.Tensor]) -> Any:
        module, memory = self.bound.function, self.recall(self, tensors)
        originals = weights_of(module)
        given = {name: _laid_like(originals[name], tensors[at]) for name, at in self.slots.items()}
        weights = memory.weights | given
        args, kwargs = filled(self.bound.args, tensors), filled(self.bound.kwargs, tensors)
        with _borrowed(module, memory, self.is_training):
            results = torch.func.functional_call(module, weights, args, kwargs)
        # A buffer may have been assigned to, and not written in place.
        memory.weights = {name: weights[name] for name in memory.weights}
        for name, old in given.items():
            if (new := weights[name]) is not old and _fits(new, old):
                old.copy_(new.detach())
        return results


def weights_of(module: Any) -> Weights:
    """Its parameters and buffers that can be copied. A function has none."""
    return {name: each for name, each in _named(module) if is_plain(each)}


def _takes_weights(module: Any) -> bool:
    refused = torch.jit.ScriptModule, nn.DataParallel  # by `functional_call`
    return isinstance(module, nn.Module) and not isinstance(module, refused)


def _named(module: Any, remove_duplicate: bool = True) -> Iterator[tuple[str, torch.Tensor]]:
    kinds = (module.named_parameters, module.named_buffers) if _takes_weights(module) else ()
    return chain.from_iterable(each(remove_duplicate=remove_duplicate) for each in kinds)


def _calling(
    side: Function,
    names: Mapping[str, str],
    arguments: Arguments,
    recall: Callable[[ModuleCall, Sequence[torch.Tensor]], Memory],
) -> Function:
    if not (isinstance(side, Bound) and _takes_weights(side.function)):
        return side
    slots = {own: arguments.weights[shared] for own, shared in names.items()}
    return ModuleCall(side, slots, arguments.is_training, recall)


def _afresh(
    usual: Sequence[torch.Tensor], call: ModuleCall, tensors: Sequence[torch.Tensor]
) -> Memory:
    """A reference's own weights follow its operands: to their device, and into wider types."""
    pairs = zip(usual, tensors, strict=False)
    widened = [new.dtype.to_real() for old, new in pairs if new.itemsize > old.itemsize]
    device = tensors[0].device if tensors else HOST

    def copy(weight: torch.Tensor) -> torch.Tensor:
        dtype = weight.dtype
        if widened and is_inexact(weight):
            dtype = torch.promote_types(dtype, widened[0]) if dtype.itemsize > 1 else widened[0]
        return weight.detach().to(device, dtype, copy=True)

    return Memory({name: copy(each) for name, each in call.own.items()})


@contextmanager
def _borrowed(module: nn.Module, memory: Memory, is_training: bool | None) -> Iterator[None]:
    """Attributes that are set meanwhile go to `memory`. `train()` is not called: it may do more."""
    saved = {part: dict(vars(part)) for part in module.modules()}
    for part in saved:
        vars(part).update(memory.attributes.get(part, {}))
        if is_training is not None:
            part.training = is_training
    try:
        yield
    finally:
        for part, attributes in saved.items():
            memory.attributes[part] = dict(vars(part))
            vars(part).clear()
            vars(part).update(attributes)


def _laid_like(original: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """A module may rely on the layout that it gave a weight, such as channels-last."""
    if original.is_contiguous() or original.shape != weight.shape:
        return weight
    return torch.empty_like(original, dtype=weight.dtype, device=weight.device).copy_(weight)


def _fits(first: torch.Tensor | None, second: torch.Tensor | None) -> bool:
    if first is None or second is None:
        return False
    return first.shape == second.shape and first.dtype == second.dtype


def _equal(first: torch.Tensor, second: torch.Tensor | None) -> bool:
    if second is None or not _fits(first, second):
        return False
    return same_bytes(snapshot(first), snapshot(second))
