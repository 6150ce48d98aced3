"""How large and how small each tensor gets, in a few numbers that add up over batches."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.errors import InputError, located
from trueport.onnx_graph.constants import scalar, stored
from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.float16.bodies import expose_bodies
from trueport.onnx_graph.operators import SHAPE_OPS
from trueport.onnx_graph.runner import Runner, arrays_of
from trueport.onnx_graph.traversal import source, values_of

_SAMPLED = 1024  # elements of a tensor, for all but its extremes
_BULK = 0.9


@dataclass(frozen=True)
class Magnitudes:
    """Zeros, NaN and infinity are left out, since no type changes them."""

    peak: float = 0.0
    least: float = math.inf  # exact for a divisor, and else of a sample
    energies: float = 0.0  # each batch's mean square, summed
    bulks: float = 0.0  # and the magnitude that a tenth of its values reach
    batches: float = 0.0

    @staticmethod
    def of(tensor: NDArray[Any], is_divisor: bool = False) -> "Magnitudes":
        flat = tensor.ravel("K")
        peak = max(float(flat.max(initial=0)), -float(flat.min(initial=0)))
        if not math.isfinite(peak):
            return Magnitudes.of(flat[np.isfinite(flat)], is_divisor)
        if not peak:
            return Magnitudes()
        sample = np.abs(flat[:: flat.size // _SAMPLED | 1])  # an odd stride visits every channel
        sample = (
            np.sort(sample[sample > 0]).astype(np.float64) if sample.any() else np.array([peak])
        )
        least = np.abs(flat).min(where=flat != 0, initial=peak) if is_divisor else sample[0]
        energy = max(float(np.square(sample).sum()) / sample.size, peak**2 / flat.size)
        return Magnitudes(peak, float(least), energy, float(sample[int(_BULK * sample.size)]), 1)

    def __add__(self, other: "Magnitudes") -> "Magnitudes":
        return Magnitudes(
            max(self.peak, other.peak),
            min(self.least, other.least),
            self.energies + other.energies,
            self.bulks + other.bulks,
            self.batches + other.batches,
        )

    @property
    def typical(self) -> float:
        """The root mean square."""
        return math.sqrt(self.energies / (self.batches or 1))

    @property
    def bulk(self) -> float:
        return self.bulks / (self.batches or 1)

    @property
    def is_binary(self) -> bool:
        return not self.peak or self.least == self.peak == 1


class Survey:
    """Runs the float model. It is thread-safe, but for `add`."""

    def __init__(self, model: ir.Model, provider: str = "cpu") -> None:
        clone = model.clone()
        self.magnitudes: dict[str, Magnitudes] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}  # in the first batch
        self._outputs = [str(value.name) for value in clone.graph.outputs]
        self._divisors = {str(value.name) for value in divisors(clone)}
        varying = (v for v in values_of(clone) if v.is_graph_output() or not weight_behind(v))
        wanted = {str(value.name) for value in varying}
        self._inner = expose_bodies(clone)
        self.runner = Runner(clone, wanted | self._inner.keys(), provider)

    def measure(self, batch: Batch) -> tuple[dict[str, Magnitudes], dict[str, NDArray[Any]]]:
        """Each FP32 tensor's magnitudes, and the model's outputs."""
        found, outputs = {}, {}
        with located(batch.title):
            for name, tensor in arrays_of(self.runner, batch):
                if name in self._outputs:
                    refuse_nan(name, tensor)
                    outputs[name] = batch.without_filling(tensor).copy()
                if tensor.dtype == np.float32:
                    self.shapes.setdefault(name, tensor.shape)
                    own = self._inner.get(name, name)
                    found[own] = Magnitudes.of(tensor, own in self._divisors)
        return found, outputs

    def add(self, found: Mapping[str, Magnitudes]) -> None:
        for name, each in found.items():
            self.magnitudes[name] = self.magnitudes.get(name, Magnitudes()) + each


def refuse_nan(name: str, output: NDArray[Any]) -> None:
    if output.dtype.kind == "f" and np.isnan(output).any():
        raise InputError(f"the float model gives NaN in {name}: check the data and its scaling")


def weight_behind(value: ir.Value) -> ir.Value | None:
    """The initializer that this is, or is a rearrangement of."""
    origin = source(value)
    return origin if origin.const_value is not None else None


def of_weights(model: ir.Model) -> dict[str, Magnitudes]:
    dividing, found = divisors(model), dict[str, Magnitudes]()
    for value in values_of(model):
        if (weight := weight_behind(value)) and weight.dtype == ir.DataType.FLOAT:
            known = found.get(str(weight.name))
            found[str(value.name)] = known or Magnitudes.of(stored(weight), weight in dividing)
    return found


def divisors(model: ir.Model) -> set[ir.Value]:
    """The tensors whose smallest values matter as much as their largest."""
    found: set[ir.Value] = set()
    for node in reversed(list(model.graph.all_nodes())):
        kind, is_passed = node.op_type, node.outputs[0] in found
        power = scalar(node.inputs[1]) if kind == "Pow" else 0.5 if kind == "Sqrt" else None
        is_root = power is not None and (power < 0 or (power < 1 and is_passed))
        if (
            kind == "Div"
            or kind in ("Reciprocal", "Log")
            or is_root
            or (is_passed and kind in SHAPE_OPS)
        ):
            found.update(filter(None, [node.inputs[kind == "Div"]]))
    return found
