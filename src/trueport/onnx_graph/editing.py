"""New values under names that the model does not use yet."""

from itertools import count
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray


class Namer:
    def __init__(self, model: ir.Model) -> None:
        self._graph = model.graph
        self._taken = {node.name for node in model.graph.all_nodes()}
        for graph in model.graphs():
            self._taken.update(ir.convenience.create_value_mapping(graph))

    def fresh(self, wish: str) -> str:
        options = (f"{wish}_{number}" if number else wish for number in count())
        name = next(each for each in options if each not in self._taken)
        self._taken.add(name)
        return name

    def initializer(self, wish: str, content: NDArray[Any]) -> ir.Value:
        tensor = ir.tensor(content, name=self.fresh(wish))
        kind = ir.TensorType(tensor.dtype)
        value = ir.Value(
            name=tensor.name, type=kind, shape=ir.Shape(content.shape), const_value=tensor
        )
        self._graph.register_initializer(value)
        return value
