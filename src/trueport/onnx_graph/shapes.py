"""The type and shape of each tensor, with no data."""

from contextlib import suppress

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from trueport.errors import InputError
from trueport.onnx_graph.files import model_inputs
from trueport.onnx_graph.operators import LAYERS

# What a free dimension is taken to be. The share of multiply-adds rests on these.
_SIDE, _CHANNELS, _LENGTH = 224, 3, 128


class Shapes:
    """By name, so that they outlast edits of the graph."""

    def __init__(self, model: ir.Model) -> None:
        clone = model.clone()
        self.are_assumed = False  # whether a dimension other than the batch is free
        for value in clone.graph.inputs:
            if value.shape is not None:
                value.shape = ir.Shape(self._fixed(value.shape))
        for node in clone.graph:
            for value in node.outputs:
                value.shape = None  # stored shapes are symbolic, and often stale
        ShapeInferencePass(check_type=False, strict_mode=False)(clone)
        self._values = ir.convenience.create_value_mapping(clone.graph)
        if any(
            self.shape(node.outputs[0]) is None for node in clone.graph if node.op_type in LAYERS
        ):
            with suppress(InputError):  # ONNX Runtime lacks a plugin, or the model refuses ones
                self._observe(clone.clone())

    def dtype(self, value: ir.Value) -> ir.DataType | None:
        return self._values.get(str(value.name), value).dtype

    def shape(self, value: ir.Value | None) -> tuple[int, ...] | None:
        shape = self._values.get(str(value.name), value).shape if value else None
        return tuple(shape.numpy()) if shape is not None and shape.is_static() else None

    def _observe(self, clone: ir.Model) -> None:
        """Inference loses the shapes that a model computes, so run it once."""
        from trueport.onnx_graph.runner import Runner

        inputs = zip(model_inputs(clone), map(self.shape, clone.graph.inputs), strict=True)
        feeds = {each.name: np.ones(shape or (), each.dtype) for each, shape in inputs}
        for tensors in Runner(clone, self._values.keys(), "cpu").run(feeds):
            for name, tensor in tensors.items():
                self._values[name].shape = ir.Shape(tensor.shape)

    def _fixed(self, shape: ir.Shape) -> list[int]:
        guesses = [1, _CHANNELS, _SIDE, _SIDE] if len(shape) == 4 else [1] + [_LENGTH] * len(shape)
        if len(shape) == 4 and shape[3] in (1, 3, 4):
            guesses[1] = _SIDE
        sizes = [size if isinstance(size, int) and size > 0 else None for size in shape]
        self.are_assumed |= None in sizes[1:]
        return [size or guess for size, guess in zip(sizes, guesses, strict=False)]
