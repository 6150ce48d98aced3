"""Results that a kernel fills as it likes, for its own backward pass.

They differ by design from one layout or device to another: `_linalg_det` factorises whichever of A
and its transpose is handier.
"""

from dataclasses import replace

from trueport.check.plan import Plan

_WORKSPACES = {
    "aten::_ctc_loss": {1},
    "aten::_embedding_bag": {1, 2, 3},
    "aten::_embedding_bag_forward_only": {1, 2, 3},
    "aten::embedding_bag": {1, 2, 3},
    "aten::_linalg_det": {1, 2},
    "aten::_linalg_slogdet": {2, 3},
    "aten::_linalg_solve_ex": {1, 2},
    "aten::log_sigmoid_forward": {1},
    "aten::mkldnn_rnn_layer": {3},
}


def with_workspaces(plan: Plan) -> Plan:
    places = frozenset(_WORKSPACES.get(plan.subject.partition(".")[0], ()))
    destinations = [slot for slot, each in enumerate(plan.operands) if each.is_destination]
    slots = {slot for place, slot in enumerate(destinations) if place in places}
    operands = [replace(each, is_workspace=at in slots) for at, each in enumerate(plan.operands)]
    return replace(plan, operands=operands, workspaces=places)
