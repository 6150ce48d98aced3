"""Running a float and a quantized model side by side, so that few tensors are alive at once."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray

from trueport.errors import InputError
from trueport.onnx_graph.constants import constant_values
from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.fidelity import scores
from trueport.onnx_graph.fidelity.scores import Score
from trueport.onnx_graph.files import model_inputs
from trueport.onnx_graph.messages import listed, located
from trueport.onnx_graph.operators import DEQUANTIZE, QUANTIZE
from trueport.onnx_graph.parallel import default_jobs
from trueport.onnx_graph.runner import Runner


class Comparison:
    """Scores go by the float model's names."""

    def __init__(self, original: ir.Model, quantized: ir.Model, provider: str) -> None:
        self._inputs = {each.name: each for each in model_inputs(quantized)}
        if self._inputs.keys() != (names := {each.name for each in model_inputs(original)}):
            raise InputError(
                f"the models have different inputs: {listed(sorted(names))} "
                f"against {listed(sorted(self._inputs))}"
            )
        outputs = _paired_outputs(original, quantized)
        self._counterparts = _paired_tensors(original, quantized) | outputs
        self._originals = {counterpart: name for name, counterpart in self._counterparts.items()}
        self.outputs = list(outputs)
        self.scores: dict[str, Score] = {name: Score() for name in outputs}
        self.samples = 0
        self._runners = (
            Runner(original, self._counterparts.keys(), provider),
            Runner(quantized, self._originals.keys(), provider),
        )

    def run(self, batches: Iterable[Batch], jobs: int | None) -> Generator[None]:
        """Yield after each batch. The first goes alone, and shows how much memory one needs."""
        stream = iter(batches)
        for batch in islice(stream, 1):
            self._add(batch, self._score(batch))
            yield
        jobs = jobs or default_jobs(sum(runner.peak_bytes for runner in self._runners))
        running: deque[tuple[Batch, Future[dict[str, Score]]]] = deque()
        with ThreadPoolExecutor(jobs) as pool:
            started = ((batch, pool.submit(self._score, batch)) for batch in stream)
            running.extend(islice(started, jobs))
            while running:
                running.extend(islice(started, 1))
                batch, future = running.popleft()
                self._add(batch, future.result())
                yield

    def _add(self, batch: Batch, found: dict[str, Score]) -> None:
        self.samples += len(batch.samples)
        for name, score in found.items():
            self.scores.setdefault(name, Score()).add(score)

    def _score(self, batch: Batch) -> dict[str, Score]:
        found: dict[str, Score] = {}
        waiting: dict[str, NDArray[Any]] = {}
        with located(batch.title):
            feeds = {name: self._inputs[name].cast(array) for name, array in batch.feeds.items()}
            ahead = self._runners[0].run(batch.feeds)
            for tensors in self._runners[1].run(feeds):
                for counterpart, actual in tensors.items():
                    if (name := self._originals.get(counterpart)) is None:
                        continue
                    while name not in waiting and (more := next(ahead, None)) is not None:
                        waiting |= more
                    if name in waiting:
                        pair = map(batch.without_filling, (waiting.pop(name), actual))
                        found[name] = self._scored(name, batch, *pair)
        return found

    def _scored(self, name: str, batch: Batch, *pair: NDArray[Any]) -> Score:
        expected, actual = pair
        if name in self.outputs:
            return scores.of_output(expected, actual, list(batch.samples))
        return scores.of_tensor(expected, actual)


def _paired_outputs(original: ir.Model, quantized: ir.Model) -> dict[str, str]:
    ours, theirs = ([str(v.name) for v in each.graph.outputs] for each in (original, quantized))
    if common := [name for name in ours if name in theirs]:
        return {name: name for name in common}
    if len(ours) != len(theirs):
        raise InputError(
            f"the models have different outputs: {listed(ours)} against {listed(theirs)}"
        )
    return dict(zip(ours, theirs, strict=True))


def _paired_tensors(original: ir.Model, quantized: ir.Model) -> dict[str, str]:
    """A tensor that is quantized is taken after its DQ, as its readers get it."""
    constant, theirs = (
        constant_values(original),
        ir.convenience.create_value_mapping(quantized.graph),
    )
    made = (value for node in original.graph for value in node.outputs if value not in constant)
    pairs = {}
    for value in (*original.graph.inputs, *made):
        if counterpart := theirs.get(str(value.name)):
            codes = (
                node.outputs[0] for node in counterpart.consumers() if node.op_type == QUANTIZE
            )
            after = (
                n.outputs[0] for each in codes for n in each.consumers() if n.op_type == DEQUANTIZE
            )
            seen = next((each for each in after if not each.is_graph_output()), counterpart)
            pairs[str(value.name)] = str(seen.name)
    return pairs
