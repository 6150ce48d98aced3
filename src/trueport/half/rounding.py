"""Which tensors lose too much when they are rounded, though they fit the type's range."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.fidelity.judge import Judge
from trueport.onnx_graph.float16.types import NarrowType
from trueport.onnx_graph.gradients import Backward, forward_runner
from trueport.onnx_graph.runner import arrays_of
from trueport.report.pictures import Profile


def rounding_losses(
    model: ir.Model, batches: list[Batch], judge: Judge, narrow: NarrowType, profile: Profile
) -> dict[str, float]:
    """The loss at the outputs for each narrow tensor: its rounding errors times its gradient."""
    shifts = {each.name: each.shift or 0 for each in profile.tensors if not each.wide}
    runner, backward, losses = forward_runner(model), Backward(model), dict[str, float]()
    random = np.random.default_rng(0)
    for batch in batches:
        tensors = dict(arrays_of(runner, batch))
        seeds = judge.probe(batch, {name: tensors[name] for name in judge.outputs}, random)
        for name, gradient in backward.run(tensors, seeds, random):
            if name in shifts:
                factor = np.float32(2.0 ** shifts[name])
                rounded = (tensors[name] / factor).astype(narrow.dtype.numpy()).astype(np.float32)
                errors = np.nan_to_num(rounded * factor - tensors[name], posinf=0, neginf=0)
                loss = float(np.square(gradient * errors, dtype=np.float64).sum())
                losses[name] = losses.get(name, 0.0) + loss
    return losses


def worst_rounded(
    losses: Mapping[str, float], costs: Mapping[str, float], share: float, budget: float
) -> list[str]:
    """Tensors that leave this share of the loss, by their loss for each multiply-add in FP32."""
    chosen, left = [], sum(losses.values())
    allowed, usual = share * left, sum(costs.values()) / len(losses or [0]) or 1
    for name in sorted(losses, key=lambda name: -losses[name] / (costs.get(name, 0) + usual)):
        if left > allowed and costs.get(name, 0) <= budget:
            chosen.append(name)
            left, budget = left - losses[name], budget - costs.get(name, 0)
    return chosen
