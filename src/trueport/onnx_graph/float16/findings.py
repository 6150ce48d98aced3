"""A plan in words: each decision, and the tensor that forced it."""

import re
from collections.abc import Iterable, Iterator

import onnx_ir as ir

from trueport.onnx_graph.codes import CODES
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.float16.hazards import Cause
from trueport.onnx_graph.float16.magnitudes import Magnitudes
from trueport.onnx_graph.float16.plan import Plan
from trueport.onnx_graph.float16.scaling import Port
from trueport.onnx_graph.traversal import module_near, operator_of, placed
from trueport.report.pictures import Profile, TensorProfile
from trueport.report.text import counted, figure

_KEPT_FOR = {
    "overflow": "{} peaks at {peak}{near}",
    "underflow": "{} falls to {faint}",
    "constant": "{} holds {peak}, and is not only a mask",
    "position": "{} is a position or an angle",
    "sum": "{} is a running sum",
    "precision": "rounding {} changes the outputs too much",
    "operator": "{} meets an operator that has no {narrow} form",
    "unreached": "no sample reached {}",
    "excluded": "{} is excluded",
    "casts": "{} lies beside others in FP32",
}


def of_plan(plan: Plan) -> Iterator[Diagnostic]:
    """A decision that repeats from block to block is told once. `measures` has each tensor."""
    for mask in plan.masks:
        if (peak := _magnitudes(plan, mask).peak) > plan.narrow.mask:
            message = f"{placed(mask)} holds {figure(peak)}: clamped to {figure(plan.narrow.mask)}"
            yield CODES.one("clamped-mask", mask.name, message, {str(mask.name): peak})
    narrow = reversed([port for port in plan.shifts if port in plan.ports])
    shifts = {port.value: plan.shifts[port] for port in narrow if plan.shifts[port]}
    for causes in _alike(plan, plan.rescaled):
        shift = shifts[causes[0].tensor]
        ending = f": stored {'divided' if shift > 0 else 'multiplied'} by {2 ** abs(shift):,}"
        if abs(shift) > abs(plan.rescaled[causes[0]]):
            ending += " to suit the tensors around it"
        yield _told("rescaled", plan, causes, ending)
    for causes in _alike(plan, plan.wide.values()):
        nodes = sum(cause in causes for cause in plan.wide.values())
        ending = f": {counted(nodes, 'node')} in FP32"
        yield _told(f"fp32-tensor/{causes[0].kind}", plan, causes, ending)


def profile(model: ir.Model, plan: Plan) -> Profile:
    written = (Port(n, v.index() or 0, True) for n in model.graph.all_nodes() for v in n.outputs)
    tensors = (_profiled(port, plan) for port in written if _magnitudes(plan, port.value).peak)
    return Profile(order="model", tensors=tuple(tensors), narrow=plan.narrow.range)


def _profiled(port: Port, plan: Plan) -> TensorProfile:
    known = _magnitudes(plan, port.value)
    limit = plan.narrow.mask if port.value in plan.masked else known.peak
    return TensorProfile(
        name=str(port.value.name),
        peak=min(known.peak, limit),
        typical=float(f"{min(known.typical, limit):.3g}"),
        shift=plan.shifts.get(port) or None,
        wide=port not in plan.ports or None,
    )


def _magnitudes(plan: Plan, value: ir.Value) -> Magnitudes:
    return plan.magnitudes.get(str(value.name), Magnitudes())


def _alike(plan: Plan, causes: Iterable[Cause]) -> Iterator[list[Cause]]:
    """Those of one kind in modules that differ by their numbers alone, the gravest first."""
    groups: dict[tuple[str, str | None], list[Cause]] = {}
    for cause in dict.fromkeys(causes):
        place = re.sub(r"\d+", "", module_near(cause.tensor)) or operator_of(cause.tensor)
        is_forced = cause.kind not in ("casts", "excluded", "precision", "unreached")
        groups.setdefault((cause.kind, place if is_forced else None), []).append(cause)
    for (kind, _), group in groups.items():
        sign = 1 if kind == "underflow" else -1
        yield sorted(group, key=lambda each: sign * _magnitudes(plan, each.tensor).peak)


def _told(code: str, plan: Plan, causes: list[Cause], ending: str) -> Diagnostic:
    kind, first = causes[0]
    known, names = _magnitudes(plan, first), [str(each.tensor.name) for each in causes]
    faint = known.typical if known.typical < plan.narrow.smallest_normal else known.least
    numbers = {"peak": figure(known.peak), "faint": figure(faint), "narrow": plan.narrow}
    near = ", which leaves other data too little room" if known.peak <= plan.narrow.largest else ""
    others = f" (and {len(causes) - 1:,} more like it)" if len(causes) > 1 else ""
    message = _KEPT_FOR[kind].format(placed(first) + others, near=near, **numbers)
    peaks = {placed(each.tensor): _magnitudes(plan, each.tensor).peak for each in causes}
    return CODES.one(code, names[0], message + ending, peaks, names, count=len(names))
