"""For a MatMul of two activations, as in attention: the two ranges, and their balance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from trueport.int8.tuning.linear import Floats
from trueport.int8.tuning.optimization.folding import is_along_rows
from trueport.int8.tuning.optimization.grids import Grid, tightened
from trueport.int8.tuning.optimization.smoothing import floored
from trueport.int8.tuning.rows import Product
from trueport.onnx_graph.constants import scalar
from trueport.onnx_graph.traversal import only_reader


@dataclass(frozen=True)
class Ranged:
    grids: tuple[Grid, Grid]
    loss: float


def choose(
    samples: Sequence[Product], given: Sequence[Grid | None], least: float, is_symmetric: bool
) -> Ranged:
    """`given` are the ranges that other readers have fixed, and `least` bounds the first."""
    exact = [each.first @ each.second for each in samples]
    factors = [[each.first for each in samples], [each.second for each in samples]]
    energies = [np.square(each.gradients).sum(-1) for each in samples]
    weights = [(e + e.mean() / 4) * each.counts for e, each in zip(energies, samples, strict=True)]

    def errors(pair: Sequence[Sequence[Floats]]) -> list[Floats]:
        return [a @ b - product for a, b, product in zip(*pair, exact, strict=True)]

    def on(grid: Grid, side: int) -> list[Floats]:
        return [grid.rounded(each) for each in factors[side]]

    def best(side: int) -> Grid:
        def cost(grid: Grid) -> float:
            found = errors([factors[0], on(grid, 1)] if side else [on(grid, 0), factors[1]])
            return sum(
                float((np.square(e).sum(-1) * w).sum()) for e, w in zip(found, weights, strict=True)
            )

        floor = 0.0 if side else least
        low = min(float(each.min()) for each in factors[side])
        high = max(floor, *(float(each.max()) for each in factors[side]))
        return tightened(Grid.covering(low, high, is_symmetric), cost, floor)[0]

    grids = given[0] or best(0), given[1] or best(1)
    losses = [
        (np.square((each.gradients * error).sum(-1)) * each.counts).sum()
        for each, error in zip(samples, errors([on(grids[0], 0), on(grids[1], 1)]), strict=True)
    ]
    return Ranged(grids, float(np.mean(losses)))


def balance(
    samples: Sequence[Product], shape: tuple[int, ...], centres: bool
) -> tuple[Floats, Floats]:
    """A scale and a shift, of this shape, for the second factor. The first takes 1 / scale."""
    others = tuple(axis for axis, size in enumerate(shape) if size == 1)

    def reach(factors: Sequence[Floats]) -> Floats:
        return floored(
            np.max([np.abs(each).max(others, keepdims=True) for each in factors], axis=0)
        )

    means = [each.second.mean(others, keepdims=True) for each in samples]
    shift = np.mean(means, axis=0) * centres
    keys = reach([each.second - shift for each in samples])
    return np.sqrt(keys / reach([each.first.swapaxes(-1, -2) for each in samples])), shift


def balanced(sample: Product, scale: Floats, shift: Floats) -> Product:
    first = sample.first * scale.swapaxes(-1, -2)
    return replace(sample, first=first, second=(sample.second - shift) / scale)


def ignores_row_offsets(value: ir.Value) -> bool:
    """Whether only a Softmax sees it, after scalar factors and masks that are added."""
    node = only_reader(value)
    if not node or node.op_type == "Softmax":
        return is_along_rows(node, value)
    others = [each for each in node.inputs if each is not value]
    if len(others) != 1 or not others[0]:
        return False
    is_scaling = node.op_type == "Mul" or (node.op_type == "Div" and node.inputs[0] is value)
    passes = node.op_type == "Add" or (is_scaling and scalar(others[0]) is not None)
    return passes and ignores_row_offsets(node.outputs[0])
