"""Running a float and a narrow model side by side, so that few tensors are alive at once."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.errors import InputError, located
from trueport.onnx_graph.constants import constant_values
from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.fidelity import scores
from trueport.onnx_graph.fidelity.judge import Judge
from trueport.onnx_graph.fidelity.padding import Tokens, sequences_of
from trueport.onnx_graph.fidelity.scores import MASKED, Score
from trueport.onnx_graph.files import model_inputs
from trueport.onnx_graph.float16.bodies import expose_bodies
from trueport.onnx_graph.float16.conversion import Form, shift_in
from trueport.onnx_graph.float16.emulation import EmulatePass
from trueport.onnx_graph.float16.magnitudes import Magnitudes
from trueport.onnx_graph.float16.types import narrow_type_of
from trueport.onnx_graph.operators import DEQUANTIZE, QUANTIZE
from trueport.onnx_graph.parallel import within_memory
from trueport.onnx_graph.runner import Runner
from trueport.onnx_graph.traversal import placed, values_of
from trueport.report.text import listed


@dataclass
class _Seen:
    """In one batch."""

    batch: Batch
    expected: dict[str, NDArray[Any]] = field(default_factory=dict)
    actual: dict[str, NDArray[Any]] = field(default_factory=dict)
    scores: dict[str, Score] = field(default_factory=dict)
    magnitudes: dict[str, Magnitudes] = field(default_factory=dict)
    infinite: dict[str, bool] = field(default_factory=dict)  # whether that does harm


class Overflow(NamedTuple):
    name: str
    place: str  # the same with its module
    sample: str
    mask: str | None  # an earlier tensor that is infinite too, and harmlessly


class Comparison:
    """The judge is shown the outputs. Scores and magnitudes go by the float model's names."""

    def __init__(self, original: ir.Model, other: ir.Model, provider: str, judge: Judge) -> None:
        is_quantized = any(node.op_type.endswith(DEQUANTIZE) for node in other.graph.all_nodes())
        if (present := narrow_type_of(original)) and not is_quantized:
            raise InputError(f"the first model is {present} already: give the FP32 model first")
        self.narrow, self._judge = narrow_type_of(other), judge
        emulation = EmulatePass()
        if self.narrow:
            emulation(other)
        self.untyped, self._rounded = emulation.untyped, emulation.narrow
        self._inputs = {each.name: each for each in model_inputs(other)}
        if self._inputs.keys() != (names := {each.name for each in model_inputs(original)}):
            raise InputError(
                f"the models have different inputs: {listed(sorted(names))} "
                f"against {listed(sorted(self._inputs))}"
            )
        outputs = _paired_outputs(original, other)
        self._pairs = _paired_tensors(original, other) | outputs
        self._float_names = {match: name for name, match in self._pairs.items()}
        self.outputs = list(outputs)
        self.scores: dict[str, Score] = {}
        self.magnitudes: dict[str, Magnitudes] = {}
        self._overflows: dict[str, str] = {}  # tensor: sample
        self._infinite: set[str] = set()
        # A converter may drop the record of a node's module.
        places = {str(value.name): placed(value) for value in values_of(original)}
        rounded = (value for value in values_of(other) if value.name in self._rounded)
        self._places = {str(v.name): places.get(str(v.name)) or placed(v) for v in rounded}
        self._inner = expose_bodies(other) if self.narrow else {}
        watched = self._rounded | {new for new, old in self._inner.items() if old in self._rounded}
        with located("the float model"):
            self._original = Runner(original, self._pairs.keys(), provider)
        # Another provider may drop the casts that round.
        wanted = self._float_names.keys() | watched
        with located("the second model"):
            self._other = Runner(other, wanted, "cpu" if self.narrow else provider)

    def run(self, batches: Iterable[Batch], jobs: int | None) -> Generator[int]:
        """Yield the number of samples that are done, after each batch."""
        tasks = (partial(self._look, batch) for batch in batches)
        for seen in within_memory(tasks, jobs, self._peak_bytes):
            self._judge.add(seen.batch, seen.expected, seen.actual)
            for name, score in seen.scores.items():
                self.scores.setdefault(name, Score()).add(score)
            for name, known in seen.magnitudes.items():
                self.magnitudes[name] = self.magnitudes.get(name, Magnitudes()) + known
            self._infinite.update(seen.infinite)
            for name in filter(seen.infinite.get, seen.infinite):
                self._overflows.setdefault(name, seen.batch.title)
            yield self._judge.samples

    def first_overflow(self) -> Overflow | None:
        names = [name for name in self._places if name in self._infinite]
        if not (name := next((name for name in names if name in self._overflows), None)):
            return None
        mask = None if names[0] == name else names[0]
        return Overflow(name, self._places[name], self._overflows[name], mask)

    def form_of(self, name: str) -> Form:
        match = self._pairs[name]
        return Form(match in self._rounded, 0 if match == name else shift_in(match)[1])

    def _peak_bytes(self) -> int:
        return self._original.peak_bytes + self._other.peak_bytes

    def _look(self, batch: Batch) -> _Seen:
        seen, waiting = _Seen(batch), dict[str, NDArray[Any]]()
        given = {name: batch.without_filling(array) for name, array in batch.feeds.items()}
        sequences = [*sequences_of(given).values()]
        with located(batch.title), np.errstate(all="ignore"):
            feeds = {name: self._inputs[name].cast(array) for name, array in batch.feeds.items()}
            ahead = self._original.run(batch.feeds)
            for tensors in self._other.run(feeds):
                for match, actual in tensors.items():
                    name = self._float_names.get(match)
                    while name and name not in waiting and (more := next(ahead, None)) is not None:
                        waiting |= more
                    expected = waiting.pop(name or "", None)
                    own = self._inner.get(match, match)
                    if own in self._rounded and (harms := _overflows(actual, expected)) is not None:
                        seen.infinite[own] = harms
                    if name and expected is not None:
                        one, other = map(batch.without_filling, (expected, actual))
                        self._score(name, one, other, sequences, seen)
        return seen

    def _score(
        self,
        name: str,
        one: NDArray[Any],
        other: NDArray[Any],
        sequences: list[Tokens],
        seen: _Seen,
    ) -> None:
        if name in self.outputs:
            if one.dtype.hasobject != other.dtype.hasobject:
                raise InputError(f"the output {name} is text in only one of the models")
            seen.expected[name], seen.actual[name] = one.copy(), other.copy()
        if one.dtype.kind != "f":
            return
        if self.narrow:
            seen.magnitudes[name] = Magnitudes.of(one)
        if shift := self.form_of(name).shift:
            other = other * np.float32(2.0**shift)
        if one.shape == other.shape:
            one, other = _without_padding(one, other, sequences)
            if self.narrow and one.min(initial=0) < MASKED:  # every converter clamps masks
                one, other = one[one > MASKED], other[one > MASKED]
        seen.scores[name] = scores.of_tensor(one, other)


def _without_padding(
    one: NDArray[Any], other: NDArray[Any], sequences: list[Tokens]
) -> tuple[NDArray[Any], NDArray[Any]]:
    places = ((each.real, axis) for each in sequences for axis in each.axes_in(one.shape))
    real, axis = next(places, (None, 0))
    if real is None or one.ndim < 3 or real.all():
        return one, other
    return np.moveaxis(one, axis, 1)[real], np.moveaxis(other, axis, 1)[real]


def _overflows(actual: NDArray[Any], expected: NDArray[Any] | None) -> bool | None:
    """None if it has no infinity of its own. False if that is only a mask's, which does no harm."""
    if np.isfinite([actual.min(initial=0), actual.max(initial=0)]).all():
        return None
    if expected is None or expected.shape != actual.shape:
        return None if actual.max() < np.inf else True
    is_new = np.isfinite(expected) & ~np.isfinite(actual)
    is_masked = (expected <= MASKED) & (actual < 0)
    return bool((is_new & ~is_masked).any()) if is_new.any() else None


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
    theirs = {shift_in(name)[0]: value for name, value in theirs.items()} | theirs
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
