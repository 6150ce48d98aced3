"""One streaming pass over the data, on every core."""

import math
import threading
from collections.abc import Collection, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, NamedTuple

import onnx_ir as ir
from numpy.typing import NDArray

from trueport.errors import located
from trueport.int8.statistics.summary import HistogramKind, Statistics, TensorStatistics
from trueport.int8.statistics.tensors import TensorTable
from trueport.onnx_graph.constants import scalar
from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.parallel import within_memory
from trueport.onnx_graph.runner import Runner

_MOST_HALVINGS = 16


class Collector:
    """Each thread takes a batch through the model, and counts each segment's tensors at once.

    Batches pass every segment's counting in their order. So one set of histograms serves all
    threads, and the result is the same for any number of them.
    """

    def __init__(self, table: TensorTable, kinds: Collection[HistogramKind], provider: str) -> None:
        self._table, self._kinds = table, kinds
        # TensorRT's histogram has no signs, and its bins depend on each tensor's own first batch.
        self._derived = {} if "doubling" in kinds else find_derivations(table)
        self._signed = {each.source for each in self._derived.values() if each.halvings is None}
        self.statistics = Statistics()
        for name, weight in table.weights():  # before they move into the runner
            self._tensor(name).add(weight, samples=["the weights"])
        self._weights = dict(self.statistics.tensors)
        self._runner = Runner(table.model, table.measured - self._derived.keys(), provider)
        self._moved = threading.Condition()
        self.restart()

    def restart(self) -> None:
        self.statistics = Statistics(dict(self._weights))
        self._turns: dict[int, int] = {}  # for each segment, the batch that it waits for
        self._first_failure = math.inf

    def run(self, batches: Iterable[Batch], jobs: int | None) -> Generator[int]:
        """Yield the number of samples that are done. Closing lets the running batches finish."""
        tasks = (partial(self._measure, *numbered) for numbered in enumerate(batches))
        try:
            with closing(within_memory(tasks, jobs, lambda: self._runner.peak_bytes)) as steps:
                yield from (self.statistics.samples for _ in steps)
        finally:
            tensors = self.statistics.tensors
            for name, derivation in self._derived.items():
                if derivation.source in tensors:
                    tensors[name] = derivation.apply(tensors[derivation.source])

    def _measure(self, number: int, batch: Batch) -> None:
        try:
            with located(batch.title):
                for segment, tensors in enumerate(self._runner.run(batch.feeds)):
                    with self._turn(segment, number):
                        while tensors:
                            self._count(*tensors.popitem(), number, batch)
        except BaseException:
            with self._moved:
                self._first_failure = min(self._first_failure, number)
                self._moved.notify_all()
            raise
        with self._moved:
            self.statistics.samples += len(batch.samples)

    @contextmanager
    def _turn(self, segment: int, number: int) -> Iterator[None]:
        with self._moved:
            while self._turns.get(segment, 0) != number:
                if self._first_failure < number:
                    raise CancelledError
                self._moved.wait()
        yield
        with self._moved:
            self._turns[segment] = number + 1
            self._moved.notify_all()

    def _count(self, name: str, tensor: NDArray[Any], number: int, batch: Batch) -> None:
        if tensor.dtype.kind != "f":
            if name in batch.feeds and tensor.size:
                self.statistics.add_integer_input(name, int(tensor.min()), int(tensor.max()))
        elif name not in self._table.constant:
            self._tensor(name).add(batch.without_filling(tensor), number, batch.samples)
        elif number == 0:
            self._tensor(name).add(tensor, samples=["the weights"])

    def _tensor(self, name: str) -> TensorStatistics:
        if name not in self.statistics.tensors:
            self.statistics.tensors[name] = TensorStatistics.keeping(
                self._kinds, signed=name in self._signed
            )
        return self.statistics.tensors[name]


class Derivation(NamedTuple):
    """How a tensor's statistics follow exactly from its input's, so that nobody counts it.

    A ReLU, and a product with a half or an eighth, are a third of what a ResNet computes and a
    seventh of a transformer's.
    """

    source: str
    halvings: int | None  # None for a ReLU

    def apply(self, known: TensorStatistics) -> TensorStatistics:
        result, histogram = TensorStatistics(non_finite=dict(known.non_finite)), known.logarithmic
        if self.halvings is None:
            result.logarithmic = histogram and histogram.rectified()
            ends = max(known.lowest, 0.0), max(known.highest, 0.0)
        else:
            result.logarithmic = histogram and histogram.halved(self.halvings)
            ends = known.lowest / 2**self.halvings, known.highest / 2**self.halvings
        if not known.is_empty:
            result.lowest, result.highest = ends
        return result


def find_derivations(table: TensorTable) -> dict[str, Derivation]:
    """In running order. A ReLU's source is always counted, since that needs its signs."""
    found: dict[str, Derivation] = {}
    for node in table.model.graph:
        name = str(node.outputs[0].name) if node.outputs else ""
        if name in table.constant or node.domain or name not in table.tensors:
            continue
        for value, halvings in _candidates(node):
            source = table.tensors.get(str(value.name))
            if not source or source.is_constant or node.outputs[0].is_graph_output():
                continue
            if halvings is not None or source.measured not in found:
                found[name] = Derivation(source.measured, halvings)
    return found


def _candidates(node: ir.Node) -> Iterator[tuple[ir.Value, int | None]]:
    inputs = [*filter(None, node.inputs)]
    if node.op_type == "Relu":
        yield from ((value, None) for value in inputs)
    elif node.op_type in ("Mul", "Div") and len(inputs) == 2:
        for value, other in [inputs, inputs[::-1]][: 2 if node.op_type == "Mul" else 1]:
            if other.const_value and other.const_value.dtype == ir.DataType.FLOAT:
                mantissa, exponent = math.frexp(scalar(other) or 0.0)
                halvings = 1 - exponent if node.op_type == "Mul" else exponent - 1
                if mantissa == 0.5 and 0 <= halvings <= _MOST_HALVINGS:
                    yield value, halvings
