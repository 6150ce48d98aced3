"""The fidelity that the user asked for."""

import pkgutil
import runpy
from collections.abc import Callable
from dataclasses import dataclass

from trueport.errors import InputError, describe
from trueport.onnx_graph.arguments import check_shares

METRICS = ("cosine", "detection", "classifier", "language", "embedding", "regression")
# Takes a batch's float and narrow outputs by name, and its inputs if it has a third parameter.
MetricFunction = Callable[..., float]


@dataclass(frozen=True)
class Goal:
    min_cosine: float | None
    metric: str | MetricFunction | None
    min_score: float | None

    def __post_init__(self) -> None:
        check_shares(min_cosine=self.min_cosine, min_score=self.min_score)
        if self.min_cosine is not None and (
            self.min_score is not None or self.metric not in (None, "cosine")
        ):
            raise InputError(
                "--min-cosine goes with no other measure: use --min-score for --metric"
            )

    @property
    def least(self) -> float | None:
        return self.min_score if self.min_cosine is None else self.min_cosine

    def load_metric(self) -> str | MetricFunction | None:
        return load_metric(self.metric if self.min_cosine is None else "cosine")


def load_metric(spec: str | MetricFunction | None) -> str | MetricFunction | None:
    if not isinstance(spec, str) or spec in METRICS:
        return spec
    place, _, name = spec.rpartition(":")
    if not place:
        raise InputError(f"--metric: {spec!r} is not {', '.join(METRICS)} or FILE.py:FUNCTION")
    try:
        found = runpy.run_path(place)[name] if place.endswith(".py") else pkgutil.resolve_name(spec)
    except Exception as error:  # the user's module raises what it likes
        raise InputError(f"--metric: cannot load {spec}: {describe(error)}") from None
    if not callable(found):
        raise InputError(f"--metric: {spec} is not a function")
    return found  # type: ignore[no-any-return]
