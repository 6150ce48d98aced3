"""Which layers can be INT8 for a target, and which tensors are quantized for them."""

from collections.abc import Collection, Mapping
from pathlib import Path

import onnx_ir as ir

from trueport.errors import InputError, located
from trueport.int8.qdq.passes import prepare
from trueport.int8.qdq.passes.insertion import kernel_outputs
from trueport.int8.qdq.passes.tables import lookups
from trueport.int8.qdq.plan import Plan, Planner, dtype_of
from trueport.int8.targets.base import Target
from trueport.int8.tuning.linear import Linear
from trueport.onnx_graph.layers import factors, layers_of
from trueport.onnx_graph.shapes import Shapes
from trueport.onnx_graph.traversal import key


class PreparedModel:
    """Holds the float model whose names a recipe uses."""

    def __init__(
        self, model: ir.Model, path: Path, target: Target, fp16: bool, safe_weights: bool
    ) -> None:
        self.safe_weights = safe_weights
        with located(path):
            self.model = prepare(model, fp16)
            self.target, self.shapes = target, Shapes(self.model)
            self.layers = {key(layer): layer for layer in layers_of(self.model)}
            types = {dtype_of(layer, self.shapes) for layer in self.layers.values()}
            self.is_half = ir.DataType.FLOAT16 in types
            if self.is_half and (fp16 or not target.takes_fp16):
                flag = "--fp16" if fp16 else f"--target {target.name}"
                raise InputError(f"is FP16 already, and {flag} needs the FP32 model")
        self.values = ir.convenience.create_value_mapping(self.model.graph)
        self.nodes = {key(node): node for node in self.model.graph}

        widest = self.plan(dict.fromkeys(self.values, 1.0))
        self.candidates = [name for name in self.layers if name not in widest.floats]
        views = {name: Linear.of(self.layers[name], safe_weights) for name in self.candidates}
        self.linear = {name: view for name, view in views.items() if view}
        self.products = [name for name in self.candidates if self._is_product(self.layers[name])]
        chosen = {self.layers[name] for name in self.candidates}
        self.written = kernel_outputs(chosen, self.model.graph, target)  # by integer kernels
        self.tables = lookups(self.model) if target.shrinks_tables else {}
        # Each activation that can be quantized, with the nodes that then read it.
        self.readers: dict[str, list[str]] = {str(v.name): [] for v in self.written.values()}
        for name, indices in widest.inputs.items():
            for value in (self.nodes[name].inputs[index] for index in indices):
                if value and value.const_value is None:
                    self.readers.setdefault(str(value.name), []).append(name)

    def plan(self, ranges: Mapping[str, float], floats: Collection[str] = ()) -> Plan:
        excluded = {self.layers[name] for name in floats}
        return Planner(self.model, self.shapes, ranges, self.target).plan(excluded)

    def _is_product(self, layer: ir.Node) -> bool:
        return layer.op_type == "MatMul" and all(v.const_value is None for v in factors(layer))
