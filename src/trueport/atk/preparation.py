"""What `init_by_input_data` makes of the drawn inputs. That is what the kernel is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch

from trueport.atk.executor import HOST_NODE, Executor, Node, dataset
from trueport.atk.plugins.bases import BaseApi
from trueport.atk.plugins.configs import CaseConfig, InputDataset, TaskResult
from trueport.errors import tolerating
from trueport.tensors.arguments import Named, Slot, filled, map_leaves, slots_in
from trueport.tensors.host import dense, differing, is_inexact, patched, same_bytes, signature
from trueport.torch_private import version_of

# An ATK backend that is not the reference's, and to which no executor moves tensors.
_UNDER_TEST = Node("kernel")
_OF_THE_NODE = "task_result", "device", "device_id", "find_function"
_PLAIN = (int, float, complex, str, bytes, np.generic, torch.Size, torch.device, Slot, range)


@dataclass(frozen=True)
class Prepared:
    """`call` and `state`, the executor's attributes, have slots where `tensors` belong."""

    instance: BaseApi
    call: list[Named]
    state: dict[str, Any]
    tensors: list[torch.Tensor]
    given: int  # how many of the tensors are arguments; only the executor has the others
    leaves: frozenset[int]  # the slots that it set to require gradients
    is_untouched: bool


class Preparation:
    """Where the executor rewrites its inputs, it does so once for each draw, and not in each call.

    Tensors that it keeps then become operands too, so that the fp64 runs reach them.
    """

    def __init__(self, executor: Executor, draw: Callable[[int], list[torch.Tensor]]) -> None:
        self._executor, self._draw = executor, draw
        self._raw = draw(0)
        self._widened: dict[int, torch.dtype] = {}
        self._issued: WeakValueDictionary[int, torch.Tensor] = WeakValueDictionary()
        self._narrow: dict[int, torch.dtype] = {}
        self.first = self._prepare(self._raw, HOST_NODE, 0)
        self._find_widening()
        self.rewrites = not self.first.is_untouched
        self.slots = len(self.first.tensors) if self.rewrites else self.first.given
        self._sources = dict(_common_slots(self.first.call, executor.call))

    def draw(self, number: int) -> list[torch.Tensor]:
        other = self._prepare(self._draw(number), HOST_NODE, number) if number else self.first
        return self._issue(other if self._fits(other) else self.first)

    def amend(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """A probe's change goes through the executor, so that the inputs stay valid, or raises."""
        raw, own = list(self._raw), inputs[: self.slots]
        if all(id(each) in self._issued for each in own):
            return list(inputs)
        for slot, source in self._sources.items():
            raw[source] = _with_change(raw[source], self.first.tensors[slot], own[slot])
        again = self._prepare(raw, HOST_NODE, 0)
        pairs = zip(own, again.tensors, strict=False)
        if not self._fits(again) or any(_repeats(old) and not _repeats(new) for old, new in pairs):
            raise ValueError("the executor does not make such inputs")
        return [*self._issue(again), *inputs[self.slots :]]

    def resume(self, tensors: Sequence[torch.Tensor], node: Node) -> tuple[BaseApi, InputDataset]:
        """The executor as it is after `init_by_input_data`, but with these tensors."""
        if not self.rewrites:
            return self._executor.begin(tensors, node)
        if self._holds_data and any(each.requires_grad for each in tensors):
            raise NotImplementedError("autograd does not reach the data that the executor keeps")
        operands = list(tensors)
        for slot, dtype in self._widened.items() if node == HOST_NODE else ():
            operands[slot] = operands[slot].to(torch.promote_types(operands[slot].dtype, dtype))
        for slot in self.first.leaves:
            operands[slot].requires_grad_()
        instance = self._executor.moved(self.first.instance, node)
        vars(instance).update(filled(self.first.state, operands))
        return instance, dataset(self.first.call, operands)

    def is_alike_on(self, node: Node) -> bool:
        with tolerating("the executor's inputs for the device"):
            other = self._prepare(self._raw, node, 0)
            pairs = zip(other.tensors[: self.slots], self.first.tensors, strict=False)
            return self._fits(other) and all(same_bytes(*pair) for pair in pairs)
        return False

    @property
    def _holds_data(self) -> bool:
        state = self.first.state.values()
        opaque = any(isinstance(each, np.ndarray | torch.nn.Module) for each in state)
        return self.slots > self.first.given or opaque

    def _prepare(self, raw: Sequence[torch.Tensor], node: Node, number: int) -> Prepared:
        copies = [each.clone() for each in raw]
        versions = [version_of(each) for each in copies]
        instance, inputs = self._executor.begin(copies, node, number)
        found: list[torch.Tensor] = []
        call = [("", _abstract(each, found)) for each in inputs.args]
        call += [(name, _abstract(each, found)) for name, each in inputs.kwargs.items()]
        given = len(found)
        attributes = {
            name: each for name, each in vars(instance).items() if name not in _OF_THE_NODE
        }
        state = _abstract(attributes, found)
        is_untouched = (
            _same(call, self._executor.call)
            and all(new is old for new, old in zip(found, copies, strict=False))
            and versions == [version_of(each) for each in copies]
            and all(same_bytes(dense(new), old) for new, old in zip(copies, raw, strict=True))
        )
        leaves = frozenset(slot for slot, each in enumerate(found) if each.requires_grad)
        tensors = [
            dense(each).to(self._narrow.get(slot, each.dtype)) for slot, each in enumerate(found)
        ]
        return Prepared(instance, call, state, tensors, given, leaves, is_untouched)

    def _find_widening(self) -> None:
        """Many widen their inputs on the CPU alone. The kernel is to get the case's dtypes."""
        first, raw = self.first, self._raw
        narrower = {
            slot: raw[source].dtype
            for slot, source in _common_slots(first.call, self._executor.call)
            if is_inexact(raw[source]) and raw[source].itemsize < first.tensors[slot].itemsize
        }
        if not narrower:
            return
        with tolerating("the executor's inputs for a kernel"):
            other = self._prepare(raw, _UNDER_TEST, 0)
            self._narrow = {
                slot: narrower[slot]
                for slot, its_slot in _common_slots(first.call, other.call)
                if other.tensors[its_slot].dtype == narrower.get(slot)
            }
        self._widened = {slot: first.tensors[slot].dtype for slot in self._narrow}
        tensors = [e.to(self._narrow.get(slot, e.dtype)) for slot, e in enumerate(first.tensors)]
        self.first = replace(first, tensors=tensors)

    def _fits(self, other: Prepared) -> bool:
        """Whether its tensors can stand in the first one's call."""
        mine, theirs = (list(map(signature, e.tensors[: self.slots])) for e in (self.first, other))
        has_same_state = not self.rewrites or _same(other.state, self.first.state)
        return mine == theirs and _same(other.call, self.first.call) and has_same_state

    def _issue(self, prepared: Prepared) -> list[torch.Tensor]:
        tensors = prepared.tensors[: self.slots]
        self._issued.update({id(each): each for each in tensors})
        return tensors


def _abstract(value: Any, found: list[torch.Tensor]) -> Any:
    """With a slot for each tensor, which is added to `found`."""

    def slot_for(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor) or leaf.layout != torch.strided or leaf.is_quantized:
            return leaf
        if not any(leaf is each for each in found):
            found.append(leaf)
        return Slot(next(slot for slot, each in enumerate(found) if each is leaf))

    return map_leaves(value, slot_for)


def _same(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    if type(first) is dict:
        return _same(list(first.items()), list(second.items()))
    if type(first) in (list, tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, _PLAIN):
        return repr(first) == repr(second)  # NaN is not equal to itself
    return first is second or isinstance(first, TaskResult | CaseConfig)


def _common_slots(first: Sequence[Named], second: Sequence[Named]) -> list[tuple[int, int]]:
    """Where two calls have the tensors of one argument."""
    one, other = (
        {
            (name or position, member): slot
            for position, (name, value) in enumerate(call)
            for member, slot in enumerate(slots_in(value))
        }
        for call in (first, second)
    )
    return [(slot, other[place]) for place, slot in one.items() if place in other]


def _with_change(raw: torch.Tensor, prepared: torch.Tensor, varied: torch.Tensor) -> torch.Tensor:
    if raw.shape != prepared.shape or same_bytes(prepared, varied):
        return raw
    if _repeats(varied):
        return _first_slice(raw).expand(raw.shape).contiguous()
    return patched(raw, differing(prepared, varied), varied)


def _repeats(tensor: torch.Tensor) -> bool:
    """As an expanded tensor does."""
    return tensor.numel() > 1 and not differing(tensor, _first_slice(tensor)).any()


def _first_slice(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.narrow(next(axis for axis, size in enumerate(tensor.shape) if size > 1), 0, 1)
