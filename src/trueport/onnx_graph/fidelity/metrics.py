"""Measures of fidelity. Each gives 1 for the float model itself, and less for a worse one."""

import math
import pkgutil
import runpy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueport.errors import InputError, describe
from trueport.onnx_graph.fidelity import scores
from trueport.onnx_graph.fidelity.detection import Detector, Floats, Outputs

MetricFunction = Callable[[dict[str, NDArray[Any]], dict[str, NDArray[Any]]], float]
# A random gradient of the outputs, whose product with an error has the loss as its variance.
Probe = Callable[[Outputs, np.random.Generator], Mapping[str, Floats]]
Pairs = Sequence[tuple[NDArray[Any], NDArray[Any]]]  # float and quantized, for each batch

_COSINE_GOAL, _DETECTION_GOAL, _OWN_GOAL = 0.995, 0.95, 0.99
_NARROW = 16  # numbers for each sample; the direction of so few says little
# So few are mostly a decision. Margins that scatter about zero flip arccos(cosine) / pi of the
# time, which is 1% here.
_NARROW_GOAL = 0.9995


@dataclass(frozen=True)
class Metric:
    name: str
    goal: float  # unless the user sets one
    judge: Callable[[Sequence[Outputs], Sequence[Outputs]], Sequence[float]]  # for each batch
    probe: Probe
    power: float = 1.0  # the loss grows as this power of the squared error


def find_metric(metric: str | MetricFunction | None, example: Outputs, samples: int) -> Metric:
    """`example` is what the float model gives for this many samples."""
    detector = None if metric == "cosine" else Detector.recognise(example)
    if metric == "detection" and not detector:
        shapes = ", ".join(f"{name} {list(each.shape)}" for name, each in example.items())
        raise InputError(
            f"--metric detection: no boxes and scores in {shapes}: pass a metric of your own"
        )
    probe = detector.probe if detector else _probe
    if callable(metric):
        name = getattr(metric, "__name__", "your metric")
        return Metric(name, _OWN_GOAL, _for_each(_guarded(metric)), probe)
    if detector:
        return Metric("detection score", _DETECTION_GOAL, _for_each(detector.agreement), probe, 0.5)
    narrow = {
        name
        for name, each in example.items()
        if each.dtype.kind == "f" and 0 < each.size < _NARROW * samples
    }
    goal = _NARROW_GOAL if narrow == example.keys() else _COSINE_GOAL
    return Metric("cosine", goal, partial(_cosines, narrow), probe)


def load_metric(spec: str) -> str | MetricFunction:
    if spec in ("cosine", "detection"):
        return spec
    place, _, name = spec.rpartition(":")
    if not place:
        raise InputError(f"--metric: {spec!r} is not cosine, detection or FILE.py:FUNCTION")
    try:
        found = runpy.run_path(place)[name] if place.endswith(".py") else pkgutil.resolve_name(spec)
    except Exception as error:  # the user's module raises what it likes
        raise InputError(f"--metric: cannot load {spec}: {describe(error)}") from None
    if not callable(found):
        raise InputError(f"--metric: {spec} is not a function")
    return found  # type: ignore[no-any-return]


def _cosines(
    narrow: Collection[str], expected: Sequence[Outputs], actual: Sequence[Outputs]
) -> list[float]:
    """Of the output that fares worst. For one of integers, the share that is equal."""

    def of_output(name: str) -> list[float]:
        pairs = [(one[name], other[name]) for one, other in zip(expected, actual, strict=True)]
        return (name in narrow and _over_all_samples(pairs)) or _sample_by_sample(pairs)

    return min(map(of_output, expected[0]), key=sum)


def _over_all_samples(pairs: Pairs) -> list[float] | None:
    """One cosine, about the samples' mean. Each batch bears its part of the loss."""
    rows = [np.atleast_1d(one, other) for one, other in pairs]
    shapes = {each.shape[1:] for pair in rows for each in pair}
    if len(shapes) > 1 or any(len(one) != len(other) for one, other in rows):
        return None
    left, right = (np.concatenate(side, dtype=np.float64) for side in zip(*rows, strict=True))
    left, right = left - left.mean(0), right - left.mean(0)
    if not (length := np.linalg.norm(left)) or not np.isfinite([left, right]).all():
        return None
    gaps = np.square(left / length - right / (np.linalg.norm(right) or 1))
    parts = np.split(gaps, np.cumsum([len(one) for one, _ in rows[:-1]], dtype=int))
    return [1 - float(each.sum()) * len(parts) / 2 for each in parts]


def _sample_by_sample(pairs: Pairs) -> list[float]:
    found = []
    for one, other in pairs:
        score = scores.of_output(one, other, [""] * (len(one) if one.ndim > 1 else 1))
        value = score.agreement if score.cosine is None else score.cosine
        found.append(float(not score.reshaped) if value is None else value)
    return found


def _probe(outputs: Outputs, random: np.random.Generator) -> dict[str, Floats]:
    seeds = {}
    for name, output in outputs.items():
        length = np.linalg.norm(np.nan_to_num(output.astype(np.float64), posinf=0, neginf=0))
        signs = random.choice([-1.0, 1.0], output.shape)
        seeds[name] = np.asarray(signs / (math.sqrt(2) * length or 1), np.float32)
    return seeds


def _for_each(
    metric: Callable[[Any, Any], float],
) -> Callable[[Sequence[Outputs], Sequence[Outputs]], list[float]]:
    return lambda expected, actual: [metric(*pair) for pair in zip(expected, actual, strict=True)]


def _guarded(metric: MetricFunction) -> Callable[[Outputs, Outputs], float]:
    def call(*pair: Outputs) -> float:
        expected, actual = ({name: array.copy() for name, array in each.items()} for each in pair)
        try:
            value = float(metric(expected, actual))
        except Exception as error:
            raise InputError(f"--metric: it failed: {describe(error)}") from None
        if not math.isfinite(value):
            raise InputError(f"--metric: it gave {value}")
        return value

    return call
