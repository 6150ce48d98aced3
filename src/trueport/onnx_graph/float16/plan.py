"""Which nodes are narrow, and at which shifts: repair first, and only then retreat to FP32."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from trueport.errors import InputError
from trueport.onnx_graph.editing import Namer
from trueport.onnx_graph.float16.hazards import Cause, Hazards, Span
from trueport.onnx_graph.float16.magnitudes import Magnitudes
from trueport.onnx_graph.float16.programs import choose_shifts, spare_casts
from trueport.onnx_graph.float16.scaling import Port, narrow_ports, ports_of
from trueport.onnx_graph.float16.types import SINGLE, NarrowType, infer_types, is_single
from trueport.onnx_graph.traversal import bodies, values_of
from trueport.report.text import figure


@dataclass(frozen=True)
class Plan:
    narrow: NarrowType
    magnitudes: Mapping[str, Magnitudes]  # of weights too
    ports: set[Port]  # the narrow ones
    ends: set[ir.Value]  # the narrow inputs and outputs of the model
    shifts: dict[Port, int]
    masks: list[ir.Value]
    masked: set[ir.Value]
    wide: dict[ir.Node, Cause]
    rescaled: dict[Cause, int]  # the least shift of each tensor that needs one


def normalise(model: ir.Model) -> None:
    """Every tensor gets a type and a name of its own, and every stored number an initializer."""
    namer, seen = Namer(model), set()
    for value in values_of(model):  # two branches may use one name
        if value.name in seen:
            value.name = namer.fresh(str(value.name))
        seen.add(value.name)
    infer_types(model)
    for node in model.graph.all_nodes():
        dtype = node.outputs[0].dtype
        if node.op_type == "CastLike" and dtype:
            node.op_type, node.attributes["to"] = "Cast", ir.AttrInt64("to", dtype)
            node.resize_inputs(1)
        if node.op_type == "Cast" and dtype == SINGLE and is_single(node.inputs[0]):
            node.op_type = "Identity"
            node.attributes.clear()
        if node.op_type == "ConstantOfShape" and dtype == SINGLE:
            given = node.attributes.pop("value", None)
            filling = given.value.numpy().reshape(()) if given else np.zeros((), np.float32)
            node.op_type = "Expand"
            node.resize_inputs(2)
            node.replace_input_with(1, node.inputs[0])
            node.replace_input_with(0, namer.initializer(f"{node.outputs[0].name}_value", filling))
    RemoveUnusedNodesPass()(model)


def make_plan(
    model: ir.Model,
    magnitudes: Mapping[str, Magnitudes],
    narrow: NarrowType,
    kept: Mapping[str, str],
    narrow_ends: bool = False,
) -> Plan:
    """`kept` has the tensors that are to stay in FP32, each with the kind of reason.

    So do the nodes that write and read them. For the kind "node", only the one that writes does.
    """
    values = values_of(model)
    for value in values:
        if value.name in magnitudes and value.type is None:  # after an operator that ONNX lacks
            value.dtype = SINGLE
    hazards = Hazards(model, magnitudes, narrow)
    nodes = [node for node in model.graph.all_nodes() if ports_of(node)]
    ports = {node: narrow_ports(node, narrow, model.opset_imports.get("", 1)) for node in nodes}
    wide = {n: Cause("operator", ports_of(n)[-1].value) for n in nodes if not ports[n]}
    wide |= hazards.wide | dict(_as_asked(nodes, kept))
    spans = {port: hazards.span(port) for node in nodes for port in ports[node]}

    def free() -> dict[Port, Span]:
        return {port: span for port, span in spans.items() if port.node not in wide}

    def retreat() -> dict[Port, int]:
        shifts, unfit = choose_shifts(nodes, free())
        wide.update((node, _misfit(ports[node], spans)) for node in unfit)
        return retreat() if unfit else shifts

    shifts = retreat()
    ends = {v for v in (*model.graph.inputs, *model.graph.outputs) if narrow_ends and is_single(v)}
    if unfit := sorted(str(value.name) for value in ends if not hazards.fits(value)):
        peak = figure(magnitudes[unfit[0]].peak)
        raise InputError(f"--narrow-io: {unfit[0]} peaks at {peak}, which {narrow} cannot hold")
    varying = [value for value in values if is_single(value) and not value.is_initializer()]
    undecided = {node: ports[node] for node in nodes if node not in wide}
    if spared := spare_casts(undecided, varying, ends, set(filter(hazards.is_delicate, nodes))):
        wide |= _inherited(spared, wide)
        shifts = retreat() if shifts else shifts
    rescaled = {
        Cause("overflow" if span.least > 0 else "underflow", port.value): need
        for port, span in free().items()
        if (need := max(span.least, min(span.most, 0)))
    }
    wide = {node: wide[node] for node in nodes if node in wide and not bodies(node)}
    masks = hazards.masks, hazards.masked
    return Plan(narrow, magnitudes, {*free()}, ends, shifts, *masks, wide, rescaled)


def _as_asked(nodes: list[ir.Node], kept: Mapping[str, str]) -> Iterator[tuple[ir.Node, Cause]]:
    for node in nodes:
        for port in ports_of(node):
            kind = kept.get(str(port.value.name))
            if kind and (port.is_output or kind != "node"):
                yield node, Cause("excluded" if kind == "node" else kind, port.value)


def _inherited(spared: list[ir.Node], wide: Mapping[ir.Node, Cause]) -> dict[ir.Node, Cause]:
    """A node that is FP32 for the sake of a neighbour has that neighbour's cause."""
    causes = {node: Cause("casts", node.outputs[0]) for node in spared}
    reached, left = list(wide.items()), set(spared)
    for node, cause in reached:
        for neighbour in (*node.predecessors(), *node.successors()):
            if neighbour in left:
                left.remove(neighbour)
                causes[neighbour] = cause
                reached.append((neighbour, cause))
    return causes


def _misfit(ports: list[Port], spans: Mapping[Port, Span]) -> Cause:
    """The tensor that asks the most of a shift, and in which direction."""
    port = max(ports, key=lambda each: max(spans[each].least, -spans[each].most))
    return Cause("overflow" if spans[port].least > -spans[port].most else "underflow", port.value)
