"""The Q and DQ nodes of a model that any tool wrote, and the ranges that they hold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes.common import InlinePass

from trueport.errors import InputError, describe, located
from trueport.int8.qdq.forms import FORMS, FP4, INT4, Form
from trueport.int8.ranges import Ranges
from trueport.int8.targets.tensorrt import TARGET
from trueport.onnx_graph.constants import constant_values, evaluate
from trueport.onnx_graph.files import load_model
from trueport.onnx_graph.operators import DEQUANTIZE, QUANTIZE
from trueport.onnx_graph.shapes import Shapes
from trueport.onnx_graph.traversal import source, title

_LARGEST_FLOATS = {ir.DataType.FLOAT8E4M3FN: 448.0, ir.DataType.FLOAT8E5M2: 57344.0}


@dataclass(frozen=True, eq=False)
class Quantizer:
    """One Q or DQ node."""

    node: ir.Node  # it has the name of the standard operator, whatever its form
    form: Form
    data: ir.Value  # its first input
    tensor: ir.Value  # what is quantized: the input of the Q, or else of the DQ
    is_constant: bool
    scale_input: ir.Value | None  # only a dynamic Q can lack it
    scale: NDArray[Any] | None  # None if it is computed at run time, or is itself quantized
    scale_codes: NDArray[Any] | None  # a quantized scale as it is stored, as for an NVFP4 weight
    is_dynamic: bool  # whether it is a dynamic Q, or has its scale from one
    zero_point: NDArray[Any] | None  # None if it is computed, or if there is none
    has_zero_point: bool
    code_type: ir.DataType | None  # None if nothing states it
    # Its attributes, or None for those that it lacks.
    axis: int | None
    block_size: int | None
    output_type: ir.DataType | None
    scale_type: ir.DataType | None

    @property
    def name(self) -> str:
        """The tensor's name in the float model. A quantized output gives its name to the DQ's."""
        nodes = [self.node, *self.node.outputs[0].consumers()]
        results = [node.outputs[0] for node in nodes if node.op_type == DEQUANTIZE]
        return str(next((each for each in results if each.is_graph_output()), self.tensor).name)

    @property
    def scale_shape(self) -> tuple[int, ...] | None:
        stored = self.scale_codes if self.scale is None else self.scale
        return None if stored is None or self.form.is_dynamic else stored.shape

    @property
    def is_per_channel(self) -> bool:
        return len(shape := self.scale_shape or ()) == 1 and shape[0] > 1

    @property
    def is_blocked(self) -> bool:
        """TensorRT goes by the scale's rank, and never reads `block_size` beside a stored scale."""
        return len(shape := self.scale_shape or ()) > 1 and math.prod(shape) > 1

    @property
    def is_int8(self) -> bool:
        """As TensorRT reads it."""
        is_default = self.code_type is None and not self.is_dynamic
        return is_default or self.code_type in (ir.DataType.INT8, ir.DataType.UINT8)


class Violation(NamedTuple):
    """One place that breaks a rule of `lint`. Those of one kind become one finding."""

    kind: str  # a key of the table of findings
    subject: str  # a tensor or a layer
    detail: str = ""


class QuantizedModel:
    def __init__(self, path: Path) -> None:
        self.model = model = load_model(path, may_be_quantized=True)
        if model.functions:
            InlinePass()(model)
        self.constant = constant_values(model)
        self.nodes = list(model.graph.all_nodes())
        self._contents: dict[ir.Value, NDArray[Any] | None] = {}
        forms = {node: FORMS[node.op_type] for node in self.nodes if node.op_type in FORMS}
        for node, form in forms.items():
            if node.op_type != form.operator:  # so that a walk along the graph knows it
                node.op_type, node.domain = form.operator, node.domain or "trt"
        self.quantizers: dict[ir.Node, Quantizer] = {}
        for node, form in forms.items():
            with located(f"{path}: the {node.op_type} {title(node)!r}"):
                self.quantizers[node] = self._read(node, form)

    @cached_property
    def shapes(self) -> Shapes:
        """Inference stops at TensorRT's own operators, so plain ones stand in for them."""
        clone = self.model.clone()
        for original, node in zip(self.nodes, list(clone.graph.all_nodes()), strict=True):
            if (each := self.quantizers.get(original)) and node.domain:
                _stand_in(node, each)
        return Shapes(clone)

    def sizes(self, value: ir.Value) -> tuple[int | None, ...] | None:
        """A shape with None for each size that may rest on a free size of the model's inputs."""
        inputs = self.model.graph.inputs
        is_sure = value in self.constant or all(v.shape and v.shape.is_static() for v in inputs)
        inferred = self.shapes.shape(value)
        if is_sure and inferred is not None:
            return inferred
        if value.shape is not None:
            return tuple(size if isinstance(size, int) else None for size in value.shape)
        return None if inferred is None else (None,) * len(inferred)

    def fixed_shape(self, value: ir.Value) -> tuple[int, ...] | None:
        sizes = self.sizes(value)
        return tuple(filter(None, sizes)) if sizes is not None and all(sizes) else None

    def readers_of(self, value: ir.Value) -> Iterator[Quantizer]:
        """Those that take it as their first input."""
        return (self.quantizers[n] for n, at in value.uses() if not at and n in self.quantizers)

    def each(self, operator: str) -> Iterator[Quantizer]:
        return (each for node, each in self.quantizers.items() if node.op_type == operator)

    def feeding(self, value: ir.Value | None) -> Quantizer | None:
        """The DQ that a tensor comes from."""
        node = value and source(value, TARGET.commuting).producer()
        return self.quantizers.get(node) if node else None

    def _read(self, node: ir.Node, form: Form) -> Quantizer:
        data, scale, zero = (*node.inputs, None, None, None)[:3]
        if not data or not (scale or form.is_dynamic):
            raise InputError("lacks its tensor or its scale")
        if form.is_dynamic and len(node.outputs) != 2:
            raise InputError("must give the codes and their scales, as two outputs")
        try:
            axis, block_size = map(node.attributes.get_int, ("axis", "block_size"))
            output_type, scale_type = (_type(node, "output_dtype"), _type(node, "scale_type"))
        except (TypeError, ValueError) as error:
            raise InputError(f"has a bad attribute: {describe(error)}") from None

        before = self.feeding(data)
        first = before if before and before.node.op_type == QUANTIZE else None
        zero_point = self._content(zero)
        code_type: ir.DataType | None
        if zero_point is not None:
            code_type = ir.DataType.from_numpy(zero_point.dtype)
        elif node.op_type == QUANTIZE:
            code_type = form.code_type if form.is_dynamic else output_type or form.code_type
        elif first:
            is_scales = first.form.is_dynamic and data is first.node.outputs[1]
            code_type = None if is_scales else first.code_type or form.code_type
        else:
            stored = source(data, {*TARGET.commuting} - {"Cast"})
            code_type = stored.dtype if stored.is_initializer() else form.code_type

        # NVFP4 has its blocks' scales in FP8, behind a DQ of their own.
        outer = self.feeding(scale)
        is_nested = outer and scale and outer.node.outputs[0] is source(scale, {"Cast"})
        return Quantizer(
            node=node,
            form=form,
            data=data,
            tensor=first.data if first else data,
            is_constant=data in self.constant,
            scale_input=scale,
            scale=None if outer else self._content(scale),
            scale_codes=self._content(outer.data) if outer and is_nested else None,
            is_dynamic=form.is_dynamic or any(each and each.is_dynamic for each in (outer, first)),
            zero_point=zero_point,
            has_zero_point=bool(zero),
            code_type=code_type,
            axis=axis,
            block_size=block_size or None,
            output_type=output_type,
            scale_type=scale_type,
        )

    def _content(self, value: ir.Value | None) -> NDArray[Any] | None:
        if value is None or value not in self.constant:
            return None
        if value not in self._contents:
            self._contents[value] = evaluate(value, self.model)
        return self._contents[value]


def _type(node: ir.Node, attribute: str) -> ir.DataType | None:
    return ir.DataType(node.attributes.get_int(attribute, 0)) or None


def _stand_in(node: ir.Node, quantizer: Quantizer) -> None:
    """Make it a Cast that gives the same shape, and for a DQ the same type."""
    assert node.graph
    kind = ir.DataType.FLOAT
    if quantizer.node.op_type == DEQUANTIZE:
        if quantizer.scale is not None and not quantizer.form.is_mx:
            kind = ir.DataType.from_numpy(quantizer.scale.dtype)
        kind = quantizer.output_type or kind
    casts = [ir.node("Cast", node.inputs[:1], {"to": kind.value}) for _ in node.outputs]
    results = [each.outputs[0] for each in casts]
    ir.convenience.replace_nodes_and_values(node.graph, node, [node], casts, node.outputs, results)
    for each in results:
        each.type = None


def ranges_of_model(path: Path) -> Ranges:
    """One for each activation that is quantized with one constant scale."""
    ranges, ends = Ranges(), dict[str, set[tuple[float, float]]]()
    model = QuantizedModel(path)
    for quantizer in model.each(QUANTIZE):
        if found := _ends(quantizer):
            ends.setdefault(quantizer.name, set()).add(found)
        else:
            ranges.dropped.append(quantizer.name)
    if not ends and (schemes := sorted({*filter(None, map(_scheme, model.quantizers.values()))})):
        raise InputError(
            f"{path}: is quantized to {' and '.join(schemes)}, where no activation has one range: "
            "`int8 lint` checks such a model"
        )
    if not ends:
        raise InputError(
            f"{path}: this model has no QuantizeLinear with the scale of an activation"
        )
    with located(path):
        for name, pairs in ends.items():
            ranges.add_ends(name, min(low for low, _ in pairs), max(high for _, high in pairs))
            if len(pairs) > 1:
                ranges.conflicting.append(name)
    return ranges


def _scheme(quantizer: Quantizer) -> str | None:
    if quantizer.form.is_mx:
        return "MXFP8"
    return {FP4: "NVFP4", INT4: "INT4"}.get(quantizer.code_type or ir.DataType.UNDEFINED)


def _ends(quantizer: Quantizer) -> tuple[float, float] | None:
    scale, zero_point = quantizer.scale, quantizer.zero_point
    if quantizer.is_constant or scale is None or scale.size != 1:
        return None
    if quantizer.is_dynamic or quantizer.form.is_mx or quantizer.form.has_block_shape:
        return None  # its one number is a factor of the blocks' scales, or an exponent
    if quantizer.has_zero_point and (zero_point is None or zero_point.size != 1):
        return None
    step, kind = float(scale.item()), quantizer.code_type or ir.DataType.UINT8
    if kind in _LARGEST_FLOATS:
        return -_LARGEST_FLOATS[kind] * step, _LARGEST_FLOATS[kind] * step
    if not kind.is_integer():
        return None
    zero = 0 if zero_point is None else int(zero_point.item())
    below, above = zero - int(kind.min), int(kind.max) - zero
    # If it is symmetric, the one extra negative code is no part of the range.
    return -(above if below == above + 1 else below) * step, above * step
