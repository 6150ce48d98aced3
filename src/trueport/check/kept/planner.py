"""Turning a kept call into a plan."""

from collections.abc import Sequence

import torch

from trueport.backends.base import Backend
from trueport.cases.draw import generator
from trueport.check.kept.call import KeptCall
from trueport.check.kept.rehearsal import rehearse
from trueport.check.operators.planner import contract_of
from trueport.check.plan import Operand, Plan
from trueport.errors import tolerating
from trueport.tensors.host import HOST, Function, is_inexact
from trueport.tensors.placement import OnCopies
from trueport.torch_private import runs_on_host, schema_of


def plan_call(
    call: KeptCall, device: torch.device, seed: int, reference: Function | None = None
) -> Plan:
    """With no `reference`, it is the dense run: on the host if the operator runs there."""
    kernel, home = call.bound(), HOST if runs_on_host(call.operator) else device
    is_stock, receivers = call.operator.namespace == "aten", frozenset[int]()
    if not (is_stock or reference):  # a library seldom marks its destinations as `out=`
        with tolerating("the operator's destinations"):
            receivers = rehearse(call, Backend(home)).destinations
    reference = reference or kernel.on(home)
    if not is_stock or home != HOST:
        reference = OnCopies(reference, home)
    outs = {each.name for each in schema_of(call.operator).arguments if each.is_out}
    return Plan(
        subject=call.operator.name(),
        operands=[
            Operand(name, argument, is_destination=argument in outs or slot in receivers)
            for slot, (name, argument) in enumerate(call.names())
        ],
        draw=lambda number: rescaled(call.tensors, seed, number),
        reference=reference,
        kernel=kernel,
        contract=contract_of(kernel, kernel),
        seed=int(generator(seed).integers(2**31)),
        excuses_unwritten=is_stock,
        is_drawn=False,
        geometries=call.geometries,
    )


def rescaled(tensors: Sequence[torch.Tensor], seed: int, number: int) -> list[torch.Tensor]:
    """Other data, still valid: one factor below 1 keeps signs, order, bounds and symmetry."""
    if not number:
        return list(tensors)
    factor = generator(seed, number).uniform(0.5, 0.9)
    return [each * factor if is_inexact(each) and each.itemsize > 1 else each for each in tensors]
