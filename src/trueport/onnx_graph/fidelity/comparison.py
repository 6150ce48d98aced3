"""Running a float and a quantized model side by side, so that few tensors are alive at once."""

from collections.abc import Generator, Iterable
from functools import partial
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray

from trueport.errors import InputError, located
from trueport.onnx_graph.constants import constant_values
from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.fidelity import scores
from trueport.onnx_graph.fidelity.scores import Score
from trueport.onnx_graph.files import model_inputs
from trueport.onnx_graph.operators import DEQUANTIZE, QUANTIZE
from trueport.onnx_graph.parallel import within_memory
from trueport.onnx_graph.runner import Runner
from trueport.report.text import listed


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
        pairs = _paired_tensors(original, quantized) | outputs
        self._float_names = {match: name for name, match in pairs.items()}
        self.outputs = list(outputs)
        self.scores: dict[str, Score] = {name: Score() for name in outputs}
        self.samples = 0
        self._original = Runner(original, pairs.keys(), provider)
        self._quantized = Runner(quantized, self._float_names.keys(), provider)

    def run(self, batches: Iterable[Batch], jobs: int | None) -> Generator[int]:
        """Yield the number of samples that are done, after each batch."""
        tasks = (partial(self._score, batch) for batch in batches)
        for samples, found in within_memory(tasks, jobs, self._peak_bytes):
            self.samples += samples
            for name, score in found.items():
                self.scores.setdefault(name, Score()).add(score)
            yield self.samples

    def _peak_bytes(self) -> int:
        return self._original.peak_bytes + self._quantized.peak_bytes

    def _score(self, batch: Batch) -> tuple[int, dict[str, Score]]:
        found: dict[str, Score] = {}
        waiting: dict[str, NDArray[Any]] = {}
        with located(batch.title):
            feeds = {name: self._inputs[name].cast(array) for name, array in batch.feeds.items()}
            ahead = self._original.run(batch.feeds)
            for tensors in self._quantized.run(feeds):
                for match, actual in tensors.items():
                    if (name := self._float_names.get(match)) is None:
                        continue
                    while name not in waiting and (more := next(ahead, None)) is not None:
                        waiting |= more
                    if name in waiting:
                        one, other = map(batch.without_filling, (waiting.pop(name), actual))
                        if name in self.outputs:
                            found[name] = scores.of_output(one, other, list(batch.samples))
                        else:
                            found[name] = scores.of_tensor(one, other)
        return len(batch.samples), found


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
    constant = constant_values(original)
    theirs = ir.convenience.create_value_mapping(quantized.graph)
    made = (value for node in original.graph for value in node.outputs if value not in constant)
    pairs = {}
    for value in (*original.graph.inputs, *made):
        if match := theirs.get(str(value.name)):
            codes = (node.outputs[0] for node in match.consumers() if node.op_type == QUANTIZE)
            after = (
                n.outputs[0] for each in codes for n in each.consumers() if n.op_type == DEQUANTIZE
            )
            seen = next((each for each in after if not each.is_graph_output()), match)
            pairs[str(value.name)] = str(seen.name)
    return pairs
