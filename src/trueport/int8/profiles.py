"""A model along its depth, as the plain data that a page draws."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from trueport.int8.audits.cache import Cache, Entry
from trueport.int8.ranges import STEPS
from trueport.report.pictures import Histogram, LayerProfile, Profile, TensorProfile

if TYPE_CHECKING:
    import onnx_ir as ir

    from trueport.int8.audits.resolved import ResolvedCache
    from trueport.int8.statistics.summary import Statistics, TensorStatistics
    from trueport.int8.statistics.tensors import CacheTensor
    from trueport.int8.tuning.recipe import Recipe
    from trueport.onnx_graph.fidelity.scores import Score

_BINS = 64


def of_cache(
    cache: Cache,
    resolved: "ResolvedCache | None" = None,
    seen: "Mapping[str, TensorStatistics] | None" = None,
) -> Profile:
    entries = _in_running_order(resolved) if resolved else cache.entries.values()
    tensors = (_with_data(_of_entry(each), (seen or {}).get(each.name)) for each in entries)
    return Profile(order="model" if resolved else "file", tensors=tuple(tensors))


def of_difference(old: Cache, new: Cache, paired: Iterable[str]) -> Profile:
    tensors = (
        replace(_of_entry(new.entries[name]), earlier_range=_finite(old.entries[name].amax))
        for name in paired
    )
    return Profile(order="file", tensors=tuple(tensors))


def of_calibration(
    tensors: "Iterable[CacheTensor]", statistics: "Statistics", ranges: Mapping[str, float]
) -> Profile:
    def one(tensor: "CacheTensor") -> TensorProfile:
        profile = TensorProfile(
            name=tensor.name,
            kind="constant" if tensor.is_constant else "activation",
            range=ranges[tensor.name],
        )
        return _with_data(profile, statistics.tensors[tensor.measured])

    return Profile(order="model", tensors=tuple(one(t) for t in tensors if t.name in ranges))


def of_scores(model: "ir.Model", scores: "Mapping[str, Score]") -> Profile:
    names = (str(value.name) for value in _values(model))
    tensors = (
        TensorProfile(name=name, snr_db=round(_finite(scores[name].decibels), 2))
        for name in names
        if name in scores and scores[name].signal
    )
    return Profile(order="model", tensors=tuple(tensors))


def of_recipe(recipe: "Recipe", titles: Mapping[str, str], floats: Iterable[str]) -> Profile:
    """`titles` has the subject for each of the recipe's layers, in running order."""
    kept = set(floats)
    layers = (
        LayerProfile(
            name=title,
            precision="float" if name in kept else "int8",
            sensitivity=recipe.layers[name].sensitivity,
            multiply_adds=recipe.layers[name].multiply_adds,
        )
        for name, title in titles.items()
    )
    tensors = (
        TensorProfile(name=name, range=max(map(abs, each.range)))
        for name, each in recipe.tensors.items()
    )
    return Profile(order="model", tensors=tuple(tensors), layers=tuple(layers))


def _of_entry(entry: Entry) -> TensorProfile:
    kind = entry.kind if entry.kind in ("constant", "internal") else "activation"
    return TensorProfile(name=entry.name, kind=kind, range=_finite(entry.amax))


def _with_data(tensor: TensorProfile, seen: "TensorStatistics | None") -> TensorProfile:
    if not seen or seen.is_empty or seen.non_finite:
        return tensor
    return replace(tensor, peak=seen.peak, histogram=_histogram(seen, tensor.range or 0))


def _histogram(seen: "TensorStatistics", amax: float) -> Histogram | None:
    if seen.logarithmic:
        counts, edges = seen.logarithmic.counts, seen.logarithmic.edges
    elif seen.doubling:
        counts = seen.doubling.counts
        edges = np.linspace(0, seen.doubling.top, len(counts) + 1)
    else:
        return None
    if not seen.peak or not counts.any():
        return None
    middles = np.minimum((edges[:-1] + edges[1:]) / 2, seen.peak)
    bins = np.minimum((middles / seen.peak * _BINS).astype(np.intp), _BINS - 1)
    # Within half a step of the range, a value rounds to the last code anyway.
    clipped = counts[middles > amax + amax / STEPS / 2].sum() / counts.sum()
    coarse = np.bincount(bins, counts, _BINS).astype(np.int64)
    return Histogram(counts=tuple(coarse.tolist()), clipped=float(f"{clipped:.3g}"))


def _in_running_order(resolved: "ResolvedCache") -> list[Entry]:
    """An entry that the model does not know stays behind the one before it in the file."""
    depths = {value: depth for depth, value in enumerate(_values(resolved.model))}
    places, depth = {}, 0
    for entry in resolved.cache.entries.values():
        if entry in resolved.values:
            depth = depths.get(resolved.values[entry], depth)
        places[entry] = depth
    return sorted(places, key=places.__getitem__)


def _values(model: "ir.Model") -> "list[ir.Value]":
    """In running order, with each weight where it is first read."""
    used = (each for node in model.graph for each in (*node.inputs, *node.outputs) if each)
    return list(dict.fromkeys([*model.graph.inputs, *used]))


def _finite(number: float) -> float:
    """JSON has no infinity."""
    return max(-sys.float_info.max, min(float(number), sys.float_info.max))
