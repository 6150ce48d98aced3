"""What each operator does to a tensor that is stored divided by a power of two.

The exponent of that power is the tensor's shift. An operator's rule is a few linear equations
between the shifts of its ports, under which it computes the same.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import onnx
import onnx_ir as ir

from trueport.onnx_graph.constants import scalar
from trueport.onnx_graph.float16.types import NarrowType, is_single
from trueport.onnx_graph.operators import COMPARISONS, LAYERS, MOVING, NORMS
from trueport.onnx_graph.traversal import bodies


class Port(NamedTuple):
    node: ir.Node
    place: int
    is_output: bool = False

    @property
    def value(self) -> ir.Value:
        value = (self.node.outputs if self.is_output else self.node.inputs)[self.place]
        assert value
        return value


Equation = dict[Port, float]  # these multiples of the shifts sum to zero

SELECTING = {"Max", "Min", "Clip", "Relu", "ReduceMax", "ReduceMin", "MaxPool", "TopK"}
ADDING = {"Add", "Sub", "Sum", "Mean", "Neg", "ScatterND", "ScatterElements"}
_HOMOGENEOUS = {
    *(*MOVING, *SELECTING, *ADDING, *COMPARISONS, "ArgMax", "ArgMin", "IsNaN", "IsInf"),
    *("Abs", "LeakyRelu", "Resize", "CumSum", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"),
    *("ReduceMean", "ReduceSum", "ReduceL1", "ReduceL2"),
}
_PRODUCTS = {*LAYERS, "Mul"}
_POWERS = {"Sqrt": 0.5, "Reciprocal": -1.0, "ReduceSumSquare": 2.0}
_MAGNITUDES = {"min", "max", "value", "extrapolation_value"}  # attributes that hold one


def ports_of(node: ir.Node) -> list[Port]:
    """Its FP32 inputs and outputs. To ask a tensor's shape is not to read it."""
    if node.op_type in ("Shape", "Size"):
        return []
    reads = (Port(node, n) for n, value in enumerate(node.inputs) if is_single(value))
    writes = (Port(node, n, True) for n, v in enumerate(node.outputs) if v.name and is_single(v))
    return [*reads, *writes]


def narrow_ports(node: ir.Node, narrow: NarrowType, opset: int) -> list[Port]:
    """The ports that turn narrow with the node: none, if ONNX does not define it so."""
    values = [value for value in (*node.inputs, *node.outputs) if value and value.name]
    is_plain = all(isinstance(value.type, ir.TensorType) for value in values)
    if node.domain or bodies(node) or not is_plain or not onnx.defs.has(node.op_type, opset):
        return []
    schema, ports = onnx.defs.get_schema(node.op_type, opset), ports_of(node)
    formal = {}
    for port in ports:
        parameters = schema.outputs if port.is_output else schema.inputs
        formal[port] = parameters[min(port.place, len(parameters) - 1)]
    if node.op_type == "Resize":  # its region is of positions
        ports = [port for port in ports if port.place == 0]
    read = {formal[port].type_str for port in ports if not port.is_output}
    found = [
        port
        for port in ports
        if f"tensor({narrow.dtype.name.lower()})" in formal[port].types
        and (formal[port].type_str in read or node.op_type == "Cast")
    ]
    # Without its first port, the others would only be rounded for nothing.
    return found if found[:1] == ports[:1] and "dtype" not in node.attributes else []


def equations(node: ir.Node) -> Iterator[Equation]:
    """A port that no rule speaks of has no shift."""
    ports = ports_of(node)
    rule = [] if node.domain or _MAGNITUDES & node.attributes.keys() else _rule(node, ports)
    yield from rule
    yield from ({port: 1.0} for port in ports if not any(port in each for each in rule))


def _rule(node: ir.Node, ports: list[Port]) -> list[Equation]:
    kind, result = node.op_type, Port(node, 0, True)
    first, second, third, mean, variance = (Port(node, place) for place in range(5))
    if kind in _HOMOGENEOUS and node.attributes.get_string("reduction") != "mul":
        data = [port for port in ports if kind not in ("Resize", "Dropout") or not port.place]
        return [{one: 1, other: -1} for one, other in pairwise(data)]
    if first not in ports or result not in ports:
        return []
    bias: list[Equation] = [{third: 1, result: -1}] if third in ports else []
    if kind == "PRelu":
        return [{first: 1, result: -1}]
    if kind == "Einsum":
        return [{port: -1 if port.is_output else 1 for port in ports}]
    if kind in _PRODUCTS or kind == "Div":
        return [{first: 1, second: -1 if kind == "Div" else 1, result: -1}, *bias]
    if kind in NORMS and not any(each.name for each in node.outputs[1:]):
        stored: list[Equation] = [{mean: 1, first: -1}, {variance: 1, first: -2}]
        return [{second: 1, result: -1, first: 0}, *bias, *stored * (mean in ports)]
    power = scalar(node.inputs[1]) if kind == "Pow" else _POWERS.get(kind)
    return [{first: power, result: -1}] if power and (2 * power).is_integer() else []
