"""The time of a kernel beside its reference's, from calls whose outputs are checked too."""

import statistics
import time
from collections.abc import Sequence
from itertools import count, cycle

import torch

from trueport.backends.base import Backend
from trueport.check.messages import Stage, Timing
from trueport.check.problem import on_device
from trueport.check.reference.oracle import Oracle
from trueport.check.trial.trial import Trial
from trueport.errors import tolerating
from trueport.tensors.host import Function, flatten, snapshot

_WARM_UP_CALLS = 3
_FEWEST_CALLS, _MOST_CALLS = 5, 50
_BUDGET = 2.0  # seconds, after which the fewest calls are enough


def examine(trial: Trial, on_one_device: bool, least_speed: float) -> None:
    if timing := _measure(trial, on_one_device):
        trial.send(timing)
        if timing.ratio < least_speed:
            message = f"runs at {timing.ratio:.3g} times the reference's speed"
            trial.report(
                "too-slow", f"{message}; standard.perf asks for {least_speed:g} in each case"
            )


def _measure(trial: Trial, on_one_device: bool) -> Timing | None:
    """None if a timed call is wrong. The reference runs on the host, or with `on_one_device` beside
    the kernel if it can.

    The two take turns, so that a busy machine slows both. So do two sets of data, so that a kernel
    gains nothing by remembering its last answer.
    """
    oracles = [trial.oracle, trial.consult(trial.problem.arguments.draw(1)) or trial.oracle]
    kernel, (reference, home) = trial.kernel_for(trial.oracle), _reference(trial, on_one_device)
    times, end = [], time.monotonic() + _BUDGET
    for turn, oracle in zip(count(-_WARM_UP_CALLS), cycle(oracles)):
        if turn >= _MOST_CALLS or (turn >= _FEWEST_CALLS and time.monotonic() > end):
            break
        trial.send(Stage("the kernel, in a timed call"))
        seconds, results, operands = _timed(kernel, oracle.inputs, trial.backend)
        trial.send(Stage("the reference"))
        if not _is_right(trial, oracle, results, operands):
            return None
        times.append((seconds, _timed(reference, oracle.as_run, home)[0]))
    return Timing(*(statistics.median(side) for side in zip(*times[_WARM_UP_CALLS:], strict=True)))


def _reference(trial: Trial, on_one_device: bool) -> tuple[Function, Backend]:
    if on_one_device:
        reference = on_device(trial.problem.reference, trial.backend.device)
        with tolerating("the reference on the device"):
            _timed(reference, trial.oracle.as_run, trial.backend)
            return reference, trial.backend
    return trial.problem.reference, Backend()


def _timed(
    function: Function, inputs: Sequence[torch.Tensor], backend: Backend
) -> tuple[float, list[torch.Tensor], list[torch.Tensor]]:
    operands = [each.to(backend.device, copy=True) for each in inputs]
    seconds, returned = backend.timed(lambda: function(operands))
    return seconds, flatten(returned), operands


def _is_right(
    trial: Trial, oracle: Oracle, results: list[torch.Tensor], operands: list[torch.Tensor]
) -> bool:
    outputs = {key: snapshot(each) for key, each in oracle.pair(results, operands).items()}
    if found := trial.judge(oracle, outputs):
        trial.blame("stateful", f"in a timed call, {found.message}", found, "timed")
    return not found
