"""The kernel writes and aliases what its schema, or else the reference, says: no more, no less."""

import torch

from trueport.check.probes import rows
from trueport.check.problem import Contract
from trueport.check.reference.answer import Key
from trueport.check.trial.call import Call
from trueport.check.trial.compare import Discrepancy
from trueport.check.trial.trial import Trial
from trueport.tensors.host import (
    differing,
    filled_like,
    is_inexact,
    position_among,
    same_bytes,
    share_memory,
    shares_version,
    signature,
)
from trueport.tensors.sharing import Sharing


def watch(trial: Trial, call: Call, when: str) -> None:
    oracle, contract = call.oracle, trial.problem.contract
    if oracle.problem.is_gradient:  # no schema covers the backward pass
        contract = Contract()
    allowed = contract.writes if contract.is_binding else contract.writes | oracle.written
    allowed = oracle.problem.sharing.reach(allowed | oracle.problem.scratch, oracle.inputs)
    rule = "its schema does not declare" if contract.is_binding else "the reference does not do"
    if not contract.is_binding and not oracle.problem.has_reference:
        rule = "is not declared" if oracle.problem.is_gradient else "the plain call does not do"
    if call.setup.as_recorded:  # a write shows in every tensor that shares its memory
        allowed |= Sharing.around(allowed, oracle.problem.arguments.geometries).slots
    for slot, (before, after) in enumerate(zip(oracle.inputs, call.values, strict=True)):
        if slot in allowed or (
            call.setup.fill_destinations and oracle.problem.operands[slot].is_destination
        ):
            continue
        operand, evidence = trial.describe(call, slot), None
        if slot in call.reshaped:
            deed = f"changed the shape or strides of {operand}"
        elif not same_bytes(before, after):
            changed = differing(before, after)
            deed = f"changed {int(changed.sum()):,} of {changed.numel():,} elements of {operand}"
            evidence = call.locate(Discrepancy("", Key(True, slot), changed, after, before))
        elif slot in call.bumped:
            deed = f"wrote to {operand}, if with the same values this time"
        else:
            continue
        cause = "incoming" * (slot >= len(trial.problem.operands))
        trial.report("undeclared-write", f"{when}{deed}, which {rule}", evidence, cause)


def examine(trial: Trial) -> None:
    if trial.problem.has_reference or trial.problem.contract.is_binding:
        _check_aliases(trial)
        _check_versions(trial)
    _check_writes_happen(trial)
    _check_views(trial)
    _check_devices(trial)
    rows.examine(trial)


def _check_aliases(trial: Trial) -> None:
    call, oracle, contract = trial.first, trial.oracle, trial.problem.contract
    allowed = contract.aliases | trial.problem.scratch
    if not contract.is_binding:
        allowed |= oracle.aliased | oracle.written
    if allowed & trial.problem.sharing.slots:
        allowed |= Sharing.around(allowed, trial.problem.arguments.geometries).slots
    rule = "its schema does not declare that" if contract.is_binding else "the reference's does not"
    for position, result in enumerate(call.results):
        name = f"result {position}" if len(call.results) > 1 else "the result"
        owners = {slot for slot, each in enumerate(call.operands) if share_memory(result, each)}
        for slot in owners - allowed:
            trial.report(
                "undeclared-alias",
                f"{name} shares memory with {trial.describe(call, slot)}, and {rule}",
            )
        for earlier, other in enumerate(call.results[:position]):
            if not owners and not oracle.results_share_memory and _overlap(result, other):
                trial.report("undeclared-alias", f"{name} overlaps result {earlier}, and {rule}")
    for slot in call.copies:
        if not trial.discrepancy:
            message = f"returned another tensor in place of {trial.describe(call, slot)} itself"
            trial.report("wrong-metadata", message, cause="copy")


def _overlap(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Results may be separate parts of one buffer, but not share an element."""
    if not share_memory(first, second):
        return False
    if first.itemsize != second.itemsize or position_among(first, [second]) is not None:
        return first.data_ptr() == second.data_ptr()
    marks = torch.zeros(first.untyped_storage().nbytes() // first.itemsize, dtype=torch.bool)
    first, second = (
        marks.as_strided(t.shape, t.stride(), t.storage_offset()) for t in (first, second)
    )
    first.fill_(True)
    return bool(second.any())


def _check_writes_happen(trial: Trial) -> None:
    """Wrong elements that still hold their old values were skipped, not miscalculated."""
    found, oracle = trial.discrepancy, trial.oracle
    if trial.is_explained or not found or not found.key or not found.key.is_operand:
        return
    slot = found.key.position
    before, after = oracle.inputs[slot], trial.first.values[slot]
    if same_bytes(before, after):
        operand = trial.describe(trial.first, slot)
        trial.blame(
            "unwritten-output", f"{operand} should be written, but is left as it was", found
        )
    elif (
        found.wrong is not None
        and before.shape == after.shape
        and not differing(before, after)[found.wrong].any()
        and _only_receives(trial, found.key)
    ):
        trial.blame("unwritten-output", f"{found.message}; they were never written", found)


def _only_receives(trial: Trial, key: Key) -> bool:
    """Whether an operand takes a result made from the others, whatever it held before."""
    inputs = list(trial.oracle.inputs)
    inputs[key.position] = filled_like(inputs[key.position], 0)
    other = trial.consult(inputs) if len(inputs) > 1 else None
    return bool(
        other and key in other.outputs and same_bytes(other.outputs[key], trial.oracle.outputs[key])
    )


def _check_versions(trial: Trial) -> None:
    call, oracle, contract = trial.first, trial.oracle, trial.problem.contract
    expected = contract.writes if contract.is_registered else oracle.bumped
    for slot in sorted(expected - call.bumped - (trial.problem.scratch - oracle.written)):
        if not same_bytes(oracle.inputs[slot], call.values[slot]):
            trial.report(
                "missing-version-bump",
                f"wrote {trial.describe(call, slot)}, but its version counter did not move",
                severity="error" if contract.is_registered else "warning",
            )


def _check_views(trial: Trial) -> None:
    """A write through a view must move its base's version. That goes by trying it."""
    call, contract = trial.first, trial.problem.contract
    expected = contract.aliases if contract.is_binding else trial.oracle.viewed
    for position, result in enumerate(call.results):
        for slot in sorted(expected):
            operand = call.operands[slot]
            if share_memory(result, operand) and not shares_version(result, operand):
                name = f"result {position}" if len(call.results) > 1 else "the result"
                trial.report(
                    "untracked-view",
                    f"{name} is a view of {trial.describe(call, slot)}, unknown to autograd: "
                    "a write to it does not move that tensor's version counter",
                    severity="error" if contract.is_registered else "warning",
                )


def _check_devices(trial: Trial) -> None:
    """Only a warning: a few operators return sizes or seeds on the host, as the reference may."""
    device = trial.backend.device
    for result in trial.first.results:
        if result.device != device and result.dim() and is_inexact(result):
            message = f"returned {signature(result)} on {result.device}, not on {device}"
            trial.report("wrong-metadata", message, cause="device")
