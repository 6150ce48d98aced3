"""The Q and DQ nodes of a model that any tool wrote, and the ranges that they hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes.common import InlinePass

from trueport.errors import InputError, located
from trueport.int8.qdq.patterns import PAIR
from trueport.int8.ranges import Ranges
from trueport.int8.targets.tensorrt import TARGET
from trueport.onnx_graph.constants import constant_values, evaluate
from trueport.onnx_graph.files import load_model
from trueport.onnx_graph.operators import DEQUANTIZE, QUANTIZE
from trueport.onnx_graph.shapes import Shapes
from trueport.onnx_graph.traversal import operator_of, source

_LARGEST_FLOATS = {ir.DataType.FLOAT8E4M3FN: 448.0, ir.DataType.FLOAT8E5M2: 57344.0}


@dataclass(frozen=True, eq=False)
class Quantizer:
    """One Q or DQ node."""

    node: ir.Node
    tensor: ir.Value  # what is quantized: the input of the Q, or else of the DQ
    is_constant: bool
    scale: NDArray[Any] | None  # None if it is computed at run time
    zero_point: NDArray[Any] | None  # None if that is so, or if there is none
    has_zero_point: bool
    code_type: ir.DataType | None  # None if nothing states it

    @property
    def name(self) -> str:
        """The tensor's name in the float model. A quantized output gives its name to the DQ's."""
        nodes = [self.node, *self.node.outputs[0].consumers()]
        results = [node.outputs[0] for node in nodes if node.op_type == DEQUANTIZE]
        return str(next((each for each in results if each.is_graph_output()), self.tensor).name)

    @property
    def is_per_channel(self) -> bool:
        return self.scale is not None and self.scale.size > 1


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
        self.quantizers = {node: self._read(node) for node in self.nodes if node.op_type in PAIR}

    @cached_property
    def shapes(self) -> Shapes:
        return Shapes(self.model)

    def each(self, operator: str) -> Iterator[Quantizer]:
        return (each for node, each in self.quantizers.items() if node.op_type == operator)

    def feeding(self, value: ir.Value | None) -> Quantizer | None:
        """The DQ that a tensor comes from."""
        node = value and source(value, TARGET.commuting).producer()
        return self.quantizers.get(node) if node else None

    def _read(self, node: ir.Node) -> Quantizer:
        data, scale, zero = (*node.inputs, None, None, None)[:3]
        if not data or not scale:
            raise InputError(f"the {node.op_type} {node.name!r} lacks its tensor or its scale")
        zero_point, tensor = self._content(zero), data
        code_type: ir.DataType | None
        if zero_point is not None:
            code_type = ir.DataType.from_numpy(zero_point.dtype)
        elif node.op_type.endswith(QUANTIZE):
            code_type = ir.DataType(node.attributes.get_int("output_dtype", 0)) or None
        else:
            code_type = data.dtype if data.is_initializer() else None
        if operator_of(codes := source(data, TARGET.commuting)) == QUANTIZE:
            tensor = source(codes, {QUANTIZE})
        is_constant = data in self.constant
        return Quantizer(
            node, tensor, is_constant, self._content(scale), zero_point, bool(zero), code_type
        )

    def _content(self, value: ir.Value | None) -> NDArray[Any] | None:
        if value is None or value not in self.constant:
            return None
        if value not in self._contents:
            self._contents[value] = evaluate(value, self.model)
        return self._contents[value]


def ranges_of_model(path: Path) -> Ranges:
    """One for each activation that is quantized with one constant scale."""
    ranges, ends = Ranges(), dict[str, set[tuple[float, float]]]()
    for quantizer in QuantizedModel(path).each(QUANTIZE):
        if found := _ends(quantizer):
            ends.setdefault(quantizer.name, set()).add(found)
        else:
            ranges.dropped.append(quantizer.name)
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


def _ends(quantizer: Quantizer) -> tuple[float, float] | None:
    scale, zero_point = quantizer.scale, quantizer.zero_point
    if quantizer.is_constant or scale is None or scale.size != 1:
        return None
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
