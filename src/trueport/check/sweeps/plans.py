"""Turning a sample into a plan."""

from collections.abc import Sequence

import torch

from trueport.backends.device import Backend
from trueport.cases.draw import generator
from trueport.check.call import POISONS
from trueport.check.operators.matching import slots_in
from trueport.check.operators.planner import contract_of
from trueport.check.placement import DENSE, Placed
from trueport.check.plan import Function, Operand, Plan
from trueport.check.sweeps.calls import KeptCall
from trueport.check.sweeps.rehearsal import rehearse
from trueport.check.sweeps.samples import Sample
from trueport.check.sweeps.scope import overload_named
from trueport.check.sweeps.variants import as_variant, destinations
from trueport.check.tensors import flatten, is_inexact, position_among, same_bytes, snapshot
from trueport.torch_private import outside_modes, runs_on_host

_HOST = torch.device("cpu")

# Results that a kernel fills as it likes, for its own backward pass. They differ by design from one
# layout or device to another: `_linalg_det` factorises whichever of A and its transpose is handier.
_WORKSPACES = {
    "aten::_ctc_loss": {1},
    "aten::_embedding_bag": {1, 2, 3},
    "aten::embedding_bag": {1, 2, 3},
    "aten::_linalg_det": {1, 2},
    "aten::_linalg_slogdet": {2, 3},
    "aten::_linalg_solve_ex": {1, 2},
    "aten::log_sigmoid_forward": {1},
}


def plan_sample(sample: Sample, backend: Backend, seed: int) -> Plan:
    """The reference is the functional form if there is one, and else the dense run.

    Raises whatever the operator raises, if it does not take the sample.
    """
    operator, reference = overload_named(sample.name), None
    call = KeptCall.unpacked(overload_named(sample.sibling or sample.name), sample)
    home = _HOST if runs_on_host(call.operator) else backend.device
    if sample.sibling:
        call, reference = as_variant(call, operator, seed)
        if runs_on_host(operator):  # a variant may refuse what its functional form takes
            _on_copies(call.bound(), _HOST)([each.clone() for each in call.tensors])
    reference = reference or call.bound(home)
    receivers = {slot for name in destinations(operator) for slot in slots_in(call.values[name])}
    if operator.namespace != "aten":
        reference = _on_copies(reference, home)
        if not sample.sibling:
            receivers = set(rehearse(call, Backend(home)).destinations)
    elif home != _HOST:
        reference = _on_copies(reference, home)
    kernel = call.bound(backend.device)
    workspaces = frozenset(_WORKSPACES.get(sample.name.partition(".")[0], ()))
    scratch = [name for place, name in enumerate(destinations(operator)) if place in workspaces]
    return Plan(
        subject=sample.name,
        operands=[
            Operand(
                name, argument, is_destination=slot in receivers, is_workspace=argument in scratch
            )
            for slot, (name, argument) in enumerate(call.names())
        ],
        draw=lambda number: _rescaled(call.tensors, seed, number),
        reference=reference,
        kernel=kernel,
        contract=contract_of(kernel, kernel),
        seed=int(generator(seed).integers(2**31)),
        workspaces=workspaces,
        is_drawn=False,
    )


def _rescaled(tensors: Sequence[torch.Tensor], seed: int, number: int) -> list[torch.Tensor]:
    """Other data, still valid: one factor below 1 keeps signs, order, bounds and symmetry."""
    if not number:
        return list(tensors)
    factor = generator(seed, number).uniform(0.5, 0.9)
    return [each * factor if is_inexact(each) and each.itemsize > 1 else each for each in tensors]


def _on_copies(function: Function, device: torch.device) -> Function:
    """Run on a device, and between guards, so that an overrun does no harm before it is found."""

    def run(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        with outside_modes():  # or placing would pass for the operator's own work
            copies = [Placed(each, device, DENSE, POISONS[0], True).tensor for each in tensors]
        results = flatten(function(copies))
        with outside_modes():
            for tensor, now in zip(tensors, map(snapshot, copies), strict=True):
                if not same_bytes(tensor, now):
                    tensor.resize_(now.shape).copy_(now)
        places = [position_among(result, copies) for result in results]
        return [
            snapshot(result) if place is None else tensors[place]
            for result, place in zip(results, places, strict=True)
        ]

    return run
