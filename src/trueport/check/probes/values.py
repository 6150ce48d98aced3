"""Every result and every written argument has the reference's shape, dtype and values."""

from trueport.check.compare import Discrepancy
from trueport.check.oracle.expected import Oracle
from trueport.check.oracle.reference import Outputs
from trueport.check.standards import Standard
from trueport.check.tensors import differing, is_inexact, widen
from trueport.check.trial import Trial

_LONG_SUM = 64  # terms


def examine(trial: Trial) -> None:
    if trial.is_explained:
        return
    if discrepancy := trial.discrepancy:
        code = "wrong-metadata" if discrepancy.wrong is None else "wrong-values"
        trial.blame(code, discrepancy.message + _remark(trial, discrepancy), discrepancy)
    elif trial.standard.name == "default":
        _check_the_edges(trial)
    elif (doubt := trial.compare(trial.first, Standard())) and doubt.wrong is not None:
        message = f"{trial.standard.name} passes it, but by trueport's standard {doubt.message}"
        trial.report("loose-standard", message, "warning", doubt)


def _remark(trial: Trial, discrepancy: Discrepancy) -> str:
    key, wrong = discrepancy.key, discrepancy.wrong
    if wrong is None:
        return ""
    if trial.standard.name != "default" and not trial.compare(trial.first, Standard()):
        return "; rounding explains this, and --standard default passes it"
    if key and key.is_operand and key.position not in trial.oracle.reshaped:
        changed = differing(trial.first.outputs[key], trial.oracle.inputs[key.position])
        return "" if changed[wrong].any() else "; the old values are still there"
    return ""


def _check_the_edges(trial: Trial) -> None:
    """A long sum's rounding can hide a dropped term, so sum the outermost terms alone."""
    oracle = trial.oracle
    floats = [slot for slot, tensor in enumerate(oracle.inputs) if is_inexact(tensor)]
    slot = max(floats, key=lambda slot: oracle.inputs[slot].numel(), default=None)
    sizes = [tensor.numel() for tensor in oracle.outputs.values() if is_inexact(tensor)]
    if slot is None or not sizes or oracle.inputs[slot].numel() < _LONG_SUM * max(1, min(sizes)):
        return
    whole = oracle.inputs[slot]
    inside = tuple(slice(1, -1) if size > 2 else slice(None) for size in whole.shape)
    edges = whole.clone()
    edges[inside] = 0
    inputs = [*oracle.inputs[:slot], edges, *oracle.inputs[slot + 1 :]]
    thinned = trial.consult(inputs, has_relatives=False)
    if thinned and _is_linear(thinned, slot):
        when = f"with all but the outermost elements of {trial.plan.operands[slot].name} zero"
        if discrepancy := trial.compare(trial.call(thinned, when=when)):
            trial.blame_variation("wrong-values", when, discrepancy)


def _is_linear(oracle: Oracle, slot: int) -> bool:
    """Only in a plain sum is zero sure to be a fair input, and one that adds no rounding."""

    def scaled(factor: int) -> Outputs:
        inputs = list(oracle.inputs)
        inputs[slot] = inputs[slot] * factor
        return {key: widen(tensor) for key, tensor in oracle.again(inputs).items()}

    try:
        one, zero, negated = scaled(1), scaled(0), scaled(-1)
    except Exception:
        return False
    return all(
        (one[key] + negated[key] - 2 * zero[key]).norm() < 0.05 * (one[key] - zero[key]).norm()
        for key in one
    )
