"""Carrying out a plan."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes.common import RemoveUnusedNodesPass

from trueport.onnx_graph.constants import stored
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.editing import Namer
from trueport.onnx_graph.float16 import findings
from trueport.onnx_graph.float16.magnitudes import Magnitudes
from trueport.onnx_graph.float16.plan import Plan, make_plan
from trueport.onnx_graph.float16.scaling import Port, ports_of
from trueport.onnx_graph.float16.types import SINGLE, NarrowType, is_single
from trueport.onnx_graph.operators import NORMS
from trueport.report.pictures import Profile

_FEW = 8  # numbers in a constant that may be an epsilon


class Form(NamedTuple):
    """How a tensor is stored."""

    is_narrow: bool = False
    shift: int = 0


@dataclass
class NarrowPass(ir.passes.InPlacePass):
    """Each port gets the type and the shift that the plan has for it.

    - A weight is stored in each form in which it is read. Any other tensor gets a Cast or a Mul,
      once for all who need that form.
    - Masks are clamped, and an epsilon stays above zero.
    - What enters or leaves a branch or a loop is FP32, so a loop's running sums are.
    - Tensors keep their names. `forms` then has the form of each.
    """

    plan: Plan

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        plan, self._namer = self.plan, Namer(model)
        self.forms = {value: Form(True) for value in model.graph.inputs if value in plan.ends}
        self._made: dict[tuple[ir.Value, Form], ir.Value] = {}
        ports = [port for node in model.graph.all_nodes() for port in ports_of(node)]
        ends = [
            (graph, place, value)
            for graph in model.graphs()
            for place, value in enumerate(graph.outputs)
            if is_single(value)
        ]
        for value in self.forms:
            value.type = ir.TensorType(plan.narrow.dtype)
        clamped = {value: self._clamped(value) for value in plan.masks}
        for port in ports:
            form, node = Form(port in plan.ports, plan.shifts.get(port, 0)), port.node
            if port.is_output:
                self._write(port, form)
            else:
                value = clamped.get(port.value, port.value)
                node.replace_input_with(port.place, self._as(value, form))
            if node.op_type in NORMS and port == Port(node, 0) and form.shift:
                epsilon = node.attributes.get_float("epsilon", 1e-5) * 4.0**-form.shift
                node.attributes["epsilon"] = ir.AttrFloat32("epsilon", epsilon)
        for graph, place, value in ends:
            result = graph.outputs[place] = self._as(value, Form(value in plan.ends))
            if graph is model.graph and result is not value:
                name, value.name = value.name, self._namer.fresh(f"{value.name}_{plan.narrow.name}")
                result.name = name
        RemoveUnusedNodesPass()(model)
        return ir.passes.PassResult(model, modified=True)

    def _dtype(self, form: Form) -> ir.DataType:
        return self.plan.narrow.dtype if form.is_narrow else SINGLE

    def _write(self, port: Port, form: Form) -> None:
        self.forms[port.value], port.value.type = form, ir.TensorType(self._dtype(form))
        if port.node.op_type == "Cast":
            port.node.attributes["to"] = ir.AttrInt64("to", self._dtype(form))

    def _as(self, value: ir.Value, form: Form) -> ir.Value:
        present = self.forms.get(value, Form())
        if form == present:
            return value
        if (value, form) not in self._made:
            self._made[value, form] = made = self._make(value, present, form)
            self.forms[made] = form
        return self._made[value, form]

    def _make(self, value: ir.Value, present: Form, form: Form) -> ir.Value:
        suffix = self.plan.narrow.name if form.is_narrow else "fp32"
        if value.const_value is not None:
            return self._namer.initializer(
                f"{value.name}_{suffix}", self._held(stored(value), form)
            )
        # A Mul goes on the wide side of a Cast.
        if present.is_narrow != form.is_narrow and (form.is_narrow or present.shift == form.shift):
            source, to = self._as(value, Form(present.is_narrow, form.shift)), self._dtype(form)
            return self._after(ir.node("Cast", [source], {"to": int(to)}), form, suffix)
        source = self._as(value, Form(form.is_narrow, present.shift))
        factor = self._number(2.0 ** (present.shift - form.shift), value, form)
        return self._after(ir.node("Mul", [source, factor]), form, "rescaled")

    def _held(self, content: NDArray[Any], form: Form) -> NDArray[Any]:
        narrow = self.plan.narrow
        scaled = content * np.float32(2.0**-form.shift) if form.shift else content
        if not form.is_narrow:
            return np.asarray(scaled)
        if max(scaled.max(initial=0), -scaled.min(initial=0)) > narrow.largest:
            scaled = _clipped(scaled, narrow.largest)
        if content.size <= _FEW:
            scaled = np.sign(content) * np.maximum(np.abs(scaled), narrow.smallest)
        return np.asarray(scaled).astype(narrow.dtype.numpy())

    def _clamped(self, mask: ir.Value) -> ir.Value:
        limit, form = self.plan.narrow.mask, self.forms.get(mask, Form())
        if mask.const_value is not None:
            return self._namer.initializer(f"{mask.name}_clamped", _clipped(stored(mask), limit))
        for kind, bound in (("Max", -limit), ("Min", limit)):
            mask = self._after(
                ir.node(kind, [mask, self._number(bound, mask, form)]), form, "clamped"
            )
        self.forms[mask] = form
        return mask

    def _number(self, number: float, beside: ir.Value, form: Form) -> ir.Value:
        content = np.array(number, self._dtype(form).numpy())
        return self._namer.initializer(f"{beside.name}_factor", content)

    def _after(self, node: ir.Node, form: Form, suffix: str) -> ir.Value:
        """Right after its first input is made, which is before every reader in any branch."""
        source, result = node.inputs[0], node.outputs[0]
        assert source
        assert source.graph
        node.name = result.name = self._namer.fresh(f"{source.name}_{suffix}")
        result.type, result.shape = ir.TensorType(self._dtype(form)), source.shape
        if producer := source.producer():
            producer.append(node)
        else:
            source.graph[0].prepend(node)
        return result


@dataclass(frozen=True)
class Narrowed:
    model: ir.Model
    forms: dict[ir.Value, Form]
    diagnostics: list[Diagnostic]
    profile: Profile


def narrowed(
    model: ir.Model,
    magnitudes: Mapping[str, Magnitudes],
    narrow: NarrowType,
    kept: Mapping[str, str],
    narrow_ends: bool = False,
) -> Narrowed:
    """Convert a normalised model in place. The arguments are those of `make_plan`."""
    plan = make_plan(model, magnitudes, narrow, kept, narrow_ends)
    told, profile = list(findings.of_plan(plan)), findings.profile(model, plan)
    conversion = NarrowPass(plan)
    conversion(model)
    return Narrowed(model, conversion.forms, told, profile)


def name_shifts(model: ir.Model, forms: dict[ir.Value, Form]) -> None:
    """A shifted tensor says so in its name, since tools pair tensors by name."""
    namer = Namer(model)
    for value, (_, shift) in forms.items():
        if shift and value.producer():
            word = "over" if shift > 0 else "times"
            value.name = namer.fresh(f"{value.name}_{word}_{2 ** abs(shift)}")


def shift_in(name: str) -> tuple[str, int]:
    """The name before `name_shifts`, and the shift."""
    if not (found := re.fullmatch(r"(.+)_(over|times)_([1-9]\d{0,20})", name)):
        return name, 0
    return found[1], (int(found[3]).bit_length() - 1) * (1 if found[2] == "over" else -1)


def _clipped(content: NDArray[Any], limit: float) -> NDArray[Any]:
    return np.where(np.isinf(content), content, content.clip(-limit, limit))
