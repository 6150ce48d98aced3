"""One call of the kernel, and everything that could be seen of it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from trueport.backends.allocator import Allocation, poisoned
from trueport.backends.base import Backend
from trueport.backends.triton import Schedule, Triton, emulated
from trueport.backends.triton.log import CannotEmulateError, FaultError, Launch, Log
from trueport.check.reference.answer import MisfitError, Outputs
from trueport.check.reference.oracle import Oracle
from trueport.check.trial.bounds import bounds_of
from trueport.check.trial.compare import Discrepancy
from trueport.errors import place_of
from trueport.tensors.host import (
    HOST,
    Function,
    filled_like,
    flatten,
    is_filled,
    position_among,
    snapshot,
    view_of,
)
from trueport.tensors.layouts import DENSE, Layout
from trueport.tensors.placement import (
    GUARD_SIZE,
    POISONS,
    Damage,
    Footprint,
    Placed,
    Unguarded,
    View,
    changed_bytes,
    changed_elements,
    inspect_all,
    place_alone,
    place_as_recorded,
)
from trueport.torch_private import always_recompiling, version_of


@dataclass(frozen=True)
class Setup:
    """How the kernel's memory is arranged. The numbers are positions in POISONS."""

    layouts: Mapping[int, Layout] = field(default_factory=dict)
    guard: int = 0
    guard_of: Mapping[int, int] = field(default_factory=dict)  # exceptions to `guard`, by operand
    fill: int = 0  # for memory that the kernel allocates
    fill_destinations: bool = False
    hide_offset: bool = False  # every tensor starts its storage, as far as the kernel can tell
    as_recorded: bool = False  # the problem's geometries take the place of `layouts`
    reseed: bool = True  # if not, the random generators go on from the call before
    schedule: Schedule = field(default_factory=Schedule)  # of Triton's launches in the emulator

    def guard_byte(self, slot: int) -> int:
        # Neighbours differ, or copying one guard onto another would leave no trace.
        return POISONS[(self.guard_of.get(slot, self.guard) + slot) % len(POISONS)]

    def with_small_guards(self, slots: Iterable[int]) -> "Setup":
        """A stray `+=` leaves NaN and huge numbers as they are."""
        return replace(self, guard_of={slot: len(POISONS) - 1 - slot for slot in slots})

    @property
    def fill_byte(self) -> int:
        return POISONS[self.fill % len(POISONS)]


def place(oracle: Oracle, setup: Setup, backend: Backend) -> list[Placed]:
    geometries, guard = oracle.problem.arguments.geometries, POISONS[2]
    if not setup.as_recorded:
        shared = oracle.problem.sharing.geometries
        geometries = [shared.get(slot) for slot in range(len(oracle.inputs))]
        guard = setup.guard_byte(min(shared, default=0))
    recorded = place_as_recorded(oracle.inputs, geometries, backend.device, guard)

    def one(slot: int, values: torch.Tensor) -> Placed:
        device = HOST if slot in oracle.problem.arguments.on_host else backend.device
        may_grow = oracle.problem.operands[slot].is_workspace and not values.numel()
        if slot in oracle.reshaped or may_grow:
            return Placed(Unguarded(values, device))
        if slot in recorded and device == backend.device:
            return recorded[slot]
        if setup.fill_destinations and oracle.problem.operands[slot].is_destination:
            values = filled_like(values, setup.fill_byte)
        layout = setup.layouts.get(slot, DENSE)
        return place_alone(values, device, layout, setup.guard_byte(slot), setup.hide_offset)

    return [one(slot, values) for slot, values in enumerate(oracle.inputs)]


class Call:
    """Calls the kernel on `placed`. Afterwards `error` is set, or `results` is."""

    def __init__(
        self,
        kernel: Function,
        oracle: Oracle,
        setup: Setup,
        backend: Backend,
        placed: Sequence[Placed],
    ) -> None:
        self.oracle, self.setup, self.backend, self.placed = oracle, setup, backend, placed
        self.operands = [each.tensor for each in placed]
        self.results: list[torch.Tensor] = []
        self.error: BaseException | None = None
        self.place = ""  # of the error, as in " at ops.py:12"
        self.log = Log()  # of the emulator
        self.launches: list[Launch] = []
        self._before = [(version_of(each), _geometry(each)) for each in self.operands]
        sizes = [each.nbytes for key, each in oracle.outputs.items() if not key.is_operand]
        self._own_guard = POISONS[(setup.guard - 1) % len(POISONS)] ^ 0x10
        if setup.reseed:
            backend.seed(oracle.problem.seed)
        with ExitStack() as stack:
            self._allocations = stack.enter_context(
                poisoned(backend.device, setup.fill_byte, self._own_guard, GUARD_SIZE, sizes)
            )
            if not placed and not backend.is_host:  # a factory has no operand to follow
                stack.enter_context(backend.device)
            elif backend.default_device not in (None, HOST):
                stack.enter_context(backend.default_device or HOST)
            stack.enter_context(always_recompiling())
            if isinstance(backend, Triton):
                bounds = bounds_of(self.operands, self._allocations)
                self.log = stack.enter_context(emulated(setup.schedule, bounds, self._note))
            try:
                returned = kernel(self.operands)
                backend.synchronize()
            except (Exception, SystemExit, KeyboardInterrupt) as error:
                self.place = place_of(error)
                self.error, returned = error.with_traceback(None), None
        if self.error and (
            refusals := [e for e in self.log.faults if e.kind == "does-not-compile"]
        ):
            self.error = FaultError(refusals[-1].message)  # Triton's own begins with the source
        if self.log.obstacles:  # whatever the kernel has made of that, a GPU would not run it
            self.error, returned = CannotEmulateError(self.log.obstacles[0]), None
        self.results = flatten(returned)

    def _note(self, launch: Launch) -> None:
        # Autograd would see references to the tensors, and copy where it could reuse.
        self.launches.append(replace(launch, tensors=(), read=(), written=()))

    def look(self) -> None:
        """Read the memory back, before anything else can change it."""
        self.misfit: str | None = None
        try:
            self.live = self.oracle.pair(self.results, self.operands)
        except MisfitError as error:
            self.live, self.misfit = {}, str(error)
        # Results first: one may be a view of an operand, which inspecting overwrites.
        fresh = {key: snapshot(each) for key, each in self.live.items() if not key.is_operand}
        copies = self.oracle.copies_returned(self.results, self.operands)
        self.copies = {slot: snapshot(result) for slot, result in copies}
        inspected = inspect_all(self.placed)
        self.values = [values for values, _ in inspected]
        self.outputs: Outputs = {
            key: self.values[key.position] if key.is_operand else fresh[key] for key in self.live
        }
        self.damage = {slot: damage for slot, (_, damage) in enumerate(inspected) if damage}
        self.overruns = [
            (result, damage)
            for result in self.results
            if result.layout == torch.strided
            and (allocation := self._allocations.get(result.untyped_storage().data_ptr()))
            and position_among(result, self.operands) is None
            and (damage := self._overrun(result, allocation))
        ]
        now = [(version_of(each), _geometry(each)) for each in self.operands]
        pairs = list(enumerate(zip(self._before, now, strict=True)))
        self.bumped = {slot for slot, (old, new) in pairs if old[0] != new[0]}
        self.reshaped = {slot for slot, (old, new) in pairs if old[1] != new[1]}

    def locate(self, found: Discrepancy) -> Discrepancy:
        """With the place in memory of the wrong elements, if they are an operand's."""
        if not found.key or not found.key.is_operand or found.wrong is None:
            return found
        footprint = self.placed[found.key.position].footprint
        if not footprint or found.wrong.shape != footprint.views[0].shape:
            return found
        return replace(found, footprint=(self.oracle.label(found.key), footprint))

    def _overrun(self, result: torch.Tensor, allocation: Allocation) -> Damage | None:
        size = result.untyped_storage().nbytes()
        view = View(int(result.storage_offset()), result.shape, result.stride())
        if size != allocation.size + GUARD_SIZE or view.end * result.itemsize > allocation.size:
            return None  # it was resized into its guard
        guard = view_of(result, torch.uint8, allocation.size, [GUARD_SIZE], [1]).cpu()
        if is_filled(guard, self._own_guard):
            return None
        count, edge = (
            changed_bytes(each, self._own_guard, result.itemsize) for each in (guard, guard[-1024:])
        )
        front = allocation.size // result.itemsize
        stray = front + changed_elements(guard.clone(), self._own_guard, result.itemsize)
        footprint = Footprint(result.itemsize, size // result.itemsize, [view], stray)
        return Damage(0, 0, count, bool(edge), footprint)


def _geometry(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype
