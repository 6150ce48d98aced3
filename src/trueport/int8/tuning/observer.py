"""One pass over the samples: what each layer reads, and how much the outputs depend on it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from trueport.errors import located
from trueport.int8.qdq.passes.tables import row_codes
from trueport.int8.tuning import rows
from trueport.int8.tuning.linear import Floats
from trueport.int8.tuning.options import Effort
from trueport.int8.tuning.prepared import PreparedModel
from trueport.int8.tuning.rows import PackedRows, Product
from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.fidelity.detection import Outputs
from trueport.onnx_graph.float16.magnitudes import refuse_nan
from trueport.onnx_graph.gradients import Array, Backward, forward_runner, widened
from trueport.onnx_graph.layers import factors
from trueport.onnx_graph.runner import arrays_of, outputs_of
from trueport.onnx_graph.traversal import key

Probe = Callable[[Batch, Outputs, np.random.Generator], Mapping[str, Floats]]

_PRODUCT_SAMPLES, _PRODUCT_ROWS = 8, 24  # each such sample holds a whole factor
_GROUPS = 16
_SMALL = 64  # elements; a tensor of sizes or factors, which any rule may read


@dataclass
class Observations:
    """Of one batch, or of all."""

    # The least and the greatest value of each channel, for each of a few groups of batches.
    ends: dict[str, list[Floats]] = field(default_factory=dict)
    layers: dict[str, list[PackedRows]] = field(default_factory=dict)
    tensors: dict[str, list[PackedRows]] = field(default_factory=dict)  # that no Linear reads
    products: dict[str, list[Product]] = field(default_factory=dict)
    tables: dict[str, list[float]] = field(default_factory=dict)  # the loss of each lookup
    example: dict[str, Array] = field(default_factory=dict)  # one run; big floats as shapes only
    probed: int = 0
    batches: int = 0

    def add(self, other: "Observations") -> None:
        for name, (ends,) in other.ends.items():
            groups = self.ends.setdefault(name, [])
            if len(groups) < _GROUPS:
                groups.append(ends)
            else:
                low, high = groups[self.batches % _GROUPS]
                np.minimum(low, ends[0], out=low)
                np.maximum(high, ends[1], out=high)
        for kind in ("layers", "tensors", "products", "tables"):
            for name, parts in getattr(other, kind).items():
                getattr(self, kind).setdefault(name, []).extend(parts)
        self.example = self.example or other.example
        self.probed += other.probed
        self.batches += 1

    def extremes(self, name: str) -> tuple[float, float]:
        return float(np.min(self.ends[name])), float(np.max(self.ends[name]))


class Observer:
    """Every batch gives the extremes of each channel. The probed ones give rows as well."""

    def __init__(self, prepared: PreparedModel, effort: Effort) -> None:
        self._prepared, self._effort = prepared, effort
        self.backward = Backward(prepared.model)
        self._outputs = [str(value.name) for value in prepared.model.graph.outputs]
        self.runner = forward_runner(prepared.model)
        self._lookups = {key(n): str(v.name) for v, nodes in prepared.tables.items() for n in nodes}
        self._kept = {*self.backward.needed, *prepared.readers, *self._outputs, *self._lookups}
        self._axes: dict[str, int | None] = {}
        for name, readers in prepared.readers.items():
            axes = {prepared.linear[each].axis for each in readers if each in prepared.linear}
            self._axes[name] = axes.pop() if len(axes) == 1 else None

    def outputs(self, batch: Batch) -> Outputs:
        outputs = outputs_of(self.runner, batch, self._outputs)
        with located(batch.title):
            for name, tensor in outputs.items():
                refuse_nan(name, tensor)
        return outputs

    def tasks(self, batches: Sequence[Batch], probe: Probe) -> Iterator[Callable[[], Observations]]:
        count = min(len(batches), self._effort.probed)
        wanted = -(-self._effort.rows // count)
        for place, batch in enumerate(batches):
            number, rest = divmod(place * count, len(batches))
            yield partial(self._observe, batch, probe if rest < count else None, number, wanted)

    def _observe(self, batch: Batch, probe: Probe | None, number: int, wanted: int) -> Observations:
        found, tensors = Observations(), dict[str, Array]()
        with located(batch.title), np.errstate(all="ignore"):
            for name, tensor in arrays_of(self.runner, batch):
                if name in self._outputs:
                    refuse_nan(name, tensor)
                if name in self._axes and tensor.size:
                    found.ends[name] = [_ends(widened(tensor), self._axes[name])]
                if probe:
                    tensors[name] = widened(tensor) if name in self._kept else _shape_only(tensor)
            if probe:
                found.example = {name: _shape_only(each) for name, each in tensors.items()}
                random = np.random.default_rng(number)
                seeds = probe(batch, {n: tensors[n] for n in self._outputs if n in tensors}, random)
                for name, gradient in self.backward.run(tensors, seeds, random):
                    if gradient.size:
                        self._sample(name, gradient, tensors, found, wanted, random)
                if number * _PRODUCT_SAMPLES % self._effort.probed >= _PRODUCT_SAMPLES:
                    found.products.clear()
                found.probed = 1
        return found

    def _sample(
        self,
        name: str,
        gradient: Floats,
        tensors: Mapping[str, Array],
        found: Observations,
        wanted: int,
        random: np.random.Generator,
    ) -> None:
        prepared = self._prepared
        if layer := prepared.linear.get(name):
            data = tensors[str(factors(layer.node)[0].name)]
            found.layers[name] = [rows.of_layer(layer, data, gradient, wanted, random)]
        elif name in prepared.products:
            first, second = (tensors[str(value.name)] for value in factors(prepared.layers[name]))
            if min(first.ndim, second.ndim) > 1:
                product = rows.of_product(first, second, gradient, _PRODUCT_ROWS, random)
                found.products[name] = [product]
        elif table := self._lookups.get(name):
            exact = tensors[name].reshape(-1, gradient.shape[-1])
            errors = np.multiply(*row_codes(exact)) - exact
            loss = np.square(gradient.reshape(errors.shape) * errors).sum()
            found.tables.setdefault(table, []).append(float(loss))
        if name in prepared.readers:
            readers = prepared.readers[name]
            if not any(each in prepared.linear or each in prepared.products for each in readers):
                found.tensors[name] = [rows.of_tensor(tensors[name], gradient, wanted, random)]


def _shape_only(tensor: Array) -> Array:
    if tensor.dtype.kind != "f" or tensor.size <= _SMALL:
        return widened(tensor)
    return np.broadcast_to(np.float32(0), tensor.shape)


def _ends(tensor: Floats, axis: int | None) -> Floats:
    others = tuple(n for n in range(tensor.ndim) if axis is None or n != axis % tensor.ndim)
    return np.reshape([tensor.min(others), tensor.max(others)], (2, -1))
