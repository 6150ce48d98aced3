"""Making every choice but one: which layers stay in float."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from trueport.int8.qdq.patterns import holds_probabilities
from trueport.int8.ranges import CLIPPED_SOFTMAX
from trueport.int8.tuning.linear import Floats
from trueport.int8.tuning.observer import Observations
from trueport.int8.tuning.optimization import products, rounding, smoothing
from trueport.int8.tuning.optimization.folding import Fold, Labels, Tracer
from trueport.int8.tuning.optimization.grids import Grid
from trueport.int8.tuning.optimization.smoothing import Constraints, Repairs
from trueport.int8.tuning.options import Effort
from trueport.int8.tuning.prepared import PreparedModel
from trueport.int8.tuning.recipe import Arrays, PerToken, Smoothing
from trueport.int8.tuning.rows import Rows
from trueport.onnx_graph.gradients import Backward
from trueport.onnx_graph.layers import factors

Run = Callable[[Iterable[Callable[[], Any]]], Iterator[Any]]

# The share of the error that smoothing must remove: more if it costs nodes of its own.
_FOLDED_GAIN, _UNFOLDED_GAIN = 0.05, 0.2


class Optimizer:
    """It uses up the observations as it goes, to free the memory."""

    def __init__(
        self,
        prepared: PreparedModel,
        observed: Observations,
        backward: Backward,
        effort: Effort,
        repairs: Repairs | None,
    ) -> None:
        self._repairs = repairs
        self._prepared, self._observed, self._effort = prepared, observed, effort
        self._tracer = Tracer(prepared, observed.example, backward)
        self._is_symmetric = prepared.target.is_symmetric
        self._attended: dict[str, tuple[Floats, Floats]] = {}  # values that a fold has changed
        self.grids: dict[str, Grid] = {}
        self.smoothings: dict[str, Smoothing] = {}
        self.per_token: dict[str, PerToken] = {}
        self.arrays: Arrays = {}
        self.loss: dict[str, float] = {}  # of each layer, for one sample

    def choose(self, usable: Iterable[str], run: Run) -> None:
        """`usable` are the tensors whose values can be quantized at all."""
        names = list(usable)
        list(run(partial(self._choose_tensor, name) for name in names))
        for name in self._prepared.products:  # in order, since two may share a factor
            if {str(each.name) for each in factors(self._prepared.layers[name])} <= set(names):
                self._choose_product(name)
        for name in names:
            whole = Grid.covering(*self._observed.extremes(name), self._is_symmetric)
            self.grids.setdefault(name, whole)

    def _choose_tensor(self, name: str) -> None:
        prepared, observed = self._prepared, self._observed
        readers = prepared.readers[name]
        if name in observed.tensors:
            rows = Rows.join(observed.tensors.pop(name))
            ends = observed.extremes(name)
            grid = self.grids[name] = smoothing.of_tensor(rows, *ends, self._is_symmetric)
            loss = rows.loss(grid.rounded(rows.values) - rows.values) / observed.probed
            self.loss |= {each: loss for each in readers if each in prepared.layers}
            return
        known = [each for each in readers if each in observed.layers]
        known = [
            each for each in known if prepared.linear[each].axis == prepared.linear[known[0]].axis
        ]
        if not known:
            return
        layers = [(prepared.linear[each], Rows.join(observed.layers.pop(each))) for each in known]
        constraints, fold = self._constraints(name, known)
        chosen = smoothing.choose(
            layers, np.array(observed.ends[name]), observed.probed / observed.batches, constraints
        )
        self.grids[name] = chosen.grid
        if chosen.rotation:
            self.per_token[name] = PerToken(rotation=chosen.rotation)
        if not chosen.is_neutral:
            self.arrays["scale", name], self.arrays["shift", name] = chosen.scale, chosen.shift
            shifted, into = bool(chosen.shift.any()), fold.into if fold else None
            self.smoothings[name] = Smoothing(strength=chosen.strength, shifted=shifted, into=into)
            if fold:
                self._fold(name, fold, chosen.scale, chosen.shift)
        for each, (layer, rows) in zip(known, layers, strict=True):
            rounded = rounding.choose(layer, rows, chosen, self._effort.compensates)
            self.loss[each] = rounded.loss / observed.probed
            for kind, array in (("correction", rounded.correction), ("nudges", rounded.nudges)):
                if array is not None:
                    self.arrays[kind, each] = array

    def _constraints(self, name: str, known: list[str]) -> tuple[Constraints, Fold | None]:
        prepared, value = self._prepared, self._prepared.values[name]
        fixed = Constraints((), False, False, self._is_symmetric, 0.0)
        if known != prepared.readers[name] or prepared.is_half:
            return fixed, None
        axis, channels = prepared.linear[known[0]].axis, self._observed.ends[name][0].shape[1]
        fold = self._tracer.fold(value, [prepared.layers[each] for each in known])
        if fold and not fold.labels.size == fold.labels.shape[axis] == channels:
            fold = None
        free = replace(fixed, strengths=self._effort.strengths, least_gain=_FOLDED_GAIN)
        if axis == -1 and value not in prepared.written:
            free = replace(free, repairs=self._repairs)
        if fold:
            # A Conv pads with zeros, which a shift would not reach.
            shifts = fold.can_shift and axis == -1
            # Rounded probabilities do not sum to 1, which an offset of the values would expose.
            return replace(free, can_centre=shifts, can_offset=shifts and not fold.attended), fold
        if axis != -1 or value in prepared.written:  # new nodes would split a fused convolution
            return fixed, None
        return replace(free, can_centre=True, can_offset=True, least_gain=_UNFOLDED_GAIN), None

    def _fold(self, name: str, fold: Fold, scale: Floats, shift: Floats) -> None:
        scales, shifts = fold.vectors(scale, shift)
        self.arrays["folded_scale", name], self.arrays["folded_shift", name] = scales, shifts
        if fold.attended:
            values, labels, gain = fold.attended
            self._attended[values] = scales[labels], shifts[labels] * np.float32(gain)

    def _choose_product(self, name: str) -> None:
        layer, samples = self._prepared.layers[name], self._observed.products.pop(name, [])
        samples = [
            each for each in samples if each.second.shape[:-2] == samples[0].second.shape[:-2]
        ]
        if not samples:
            return
        pair = factors(layer)
        names = [str(each.name) for each in pair]
        if moved := self._attended.get(names[1]):
            scale, shift = moved
            samples = [
                replace(s, second=(s.second - shift) / scale, gradients=s.gradients * scale)
                for s in samples
            ]
        choose = partial(
            products.choose,
            given=[self.grids.get(each) for each in names],
            least=CLIPPED_SOFTMAX if holds_probabilities(pair[0]) else 0.0,
            is_symmetric=self._is_symmetric,
        )
        chosen = choose(samples)
        first = None if moved else self._tracer.fold(pair[0], [layer])
        second = first and self._tracer.fold(pair[1], [layer])
        if first and second and _are_contracted(first, second):
            centres = second.can_shift and products.ignores_row_offsets(layer.outputs[0])
            scale, shift = products.balance(samples, second.labels.shape, centres)
            other = choose([products.balanced(each, scale, shift) for each in samples])
            if other.loss < (1 - _FOLDED_GAIN) * chosen.loss:
                chosen, inverse = other, np.reciprocal(scale.swapaxes(-1, -2))
                self._fold(names[0], first, inverse, np.zeros_like(inverse))
                self._fold(names[1], second, scale, shift)
                self.smoothings[names[0]] = Smoothing(strength=0.5, shifted=False, into=first.into)
                self.smoothings[names[1]] = Smoothing(
                    strength=0.5, shifted=centres, into=second.into
                )
        self.grids.update(zip(names, chosen.grids, strict=True))
        self.loss[name] = chosen.loss


def _are_contracted(first: Fold, second: Fold) -> bool:
    """Whether both have their channels on the axis that the product sums over."""
    labels: Labels = first.labels
    if first.attended or second.attended or labels.ndim < 2 or labels.shape[-2] != 1:
        return False
    return labels.swapaxes(-1, -2).shape == second.labels.shape
