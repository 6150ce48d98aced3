"""Which tensors a cache names, and where the values of each are measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray

from trueport.int8.statistics.summary import Statistics, TensorStatistics
from trueport.int8.targets.tensorrt import OWN_THEIR_WEIGHTS, SCALE_KEEPING
from trueport.onnx_graph.arguments import matching
from trueport.onnx_graph.constants import constant_values, stored
from trueport.onnx_graph.operators import SHAPE_OPS
from trueport.onnx_graph.runner import FLOATS


@dataclass(frozen=True)
class CacheTensor:
    """An entry of a cache, if it turns out to hold floats."""

    name: str  # in the cache
    value: str  # the ONNX tensor that it is, or is a stage of
    measured: str  # the tensor whose statistics describe it
    inherits: str  # the tensor whose scale TensorRT gives it
    is_constant: bool
    operator: str = ""


class TensorTable:
    """The tensors of a model in running order, under TensorRT's names.

    Adds a node to the model for each tensor that exists in TensorRT only.
    """

    def __init__(self, model: ir.Model, exclude: Sequence[str] = ()) -> None:
        self.model = model
        self.tensors: dict[str, CacheTensor] = {}  # by name in the cache
        # The ONNX tensors that no input affects.
        self.constant = {str(v.name) for v in constant_values(model) if v.graph is model.graph}
        self._values = ir.convenience.create_value_mapping(model.graph)
        self._taken = set(self._values)
        self._of: dict[ir.Value, CacheTensor] = {}
        for value in model.graph.inputs:
            self._add(value)
        for node in list(model.graph):
            self._add_node(node)
        # A name or a shell pattern may match the name in the cache, or that in the model.
        aliases = {each.name: {each.name, each.value} for each in self.tensors.values()}
        found = matching(set[str]().union(*aliases.values()), exclude, "no tensor of the cache")
        self.excluded = {name for name, each in aliases.items() if each & found}

    @property
    def measured(self) -> set[str]:
        return {tensor.measured for tensor in self.tensors.values()}

    def expected_names(self) -> Iterator[str]:
        """Those that get a range, for all that the model says of their types."""
        for name, tensor in self.tensors.items():
            dtype = self._values[tensor.value].dtype
            if name not in self.excluded and (dtype is None or dtype.is_floating_point()):
                yield name

    def floats(self, statistics: Statistics) -> dict[CacheTensor, TensorStatistics]:
        """The tensors that turned out to hold floats, each with what is known of it."""
        known = statistics.tensors
        return {t: known[t.measured] for t in self.tensors.values() if t.measured in known}

    def included(self, statistics: Statistics) -> dict[CacheTensor, TensorStatistics]:
        return {
            t: seen for t, seen in self.floats(statistics).items() if t.name not in self.excluded
        }

    def weights(self) -> Iterator[tuple[str, NDArray[Any]]]:
        """The initializers that are to be measured."""
        for name in sorted(self.measured & self.model.graph.initializers.keys()):
            yield name, stored(self.model.graph.initializers[name])

    def is_tested_for_nan(self, tensor: CacheTensor) -> bool:
        return any(node.op_type == "IsNaN" for node in self._values[tensor.value].consumers())

    def _add_node(self, node: ir.Node) -> None:
        for value in node.inputs[: 1 if node.op_type in OWN_THEIR_WEIGHTS else None]:
            if value and value.is_initializer() and value not in self._of:
                self._add_weight(value)
        outputs = [value for value in node.outputs if value.name]
        if outputs and node.name and f"{node.name}_output" not in self._taken:
            self._add_stage(node, f"{node.name}_output")
        for value in outputs:
            self._add(value)

    def _add(self, value: ir.Value) -> None:
        name, node = str(value.name), value.producer()
        tensor = self._tensor(name, name, name)
        if node:
            tensor = replace(tensor, operator=node.op_type)
            first = node.inputs[0] if node.inputs and value.index() == 0 else None
            source = self._of.get(first) if first and not node.domain else None
            if source and node.op_type in SHAPE_OPS:
                tensor = replace(tensor, measured=source.measured, inherits=source.inherits)
            elif source and node.op_type in SCALE_KEEPING:
                tensor = replace(tensor, inherits=source.inherits)
        self.tensors[name] = self._of[value] = tensor

    def _add_weight(self, value: ir.Value) -> None:
        name, weight = str(value.name), value.const_value
        if weight is not None and weight.dtype in FLOATS and weight.size:
            tensor = self._tensor(f"{name}_output", name, name)
            self._of[value] = tensor
            if tensor.name not in self._taken:
                self._taken.add(tensor.name)
                self.tensors[tensor.name] = tensor

    def _add_stage(self, node: ir.Node, name: str) -> None:
        """TensorRT makes two layers of these nodes, and names the first one's output."""
        output = str(node.outputs[0].name)
        if node.op_type == "Softmax":
            measured = output
        elif node.op_type == "Gemm" and (bias := _plain_bias(node)):
            measured, product = name, ir.node("Sub", [node.outputs[0], bias])
            product.outputs[0].name = name
            node.append(product)
            if output in self.constant:
                self.constant.add(name)
        else:
            return
        self._taken.add(name)
        self.tensors[name] = self._tensor(name, output, measured)

    def _tensor(self, name: str, value: str, measured: str) -> CacheTensor:
        return CacheTensor(
            name, value, measured, inherits=measured, is_constant=value in self.constant
        )


def _plain_bias(gemm: ir.Node) -> ir.Value | None:
    unscaled = all(gemm.attributes.get_float(factor, 1.0) == 1 for factor in ("alpha", "beta"))
    return gemm.inputs[2] if unscaled and len(gemm.inputs) == 3 else None
