"""From statistics to the ranges of a cache."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from trueport.int8.methods.base import Method
from trueport.int8.ranges import Ranges
from trueport.int8.statistics.summary import Statistics
from trueport.int8.statistics.tensors import CacheTensor, TensorTable
from trueport.onnx_graph.arguments import matching
from trueport.onnx_graph.parallel import cores


def excluded_names(table: TensorTable, patterns: Sequence[str]) -> set[str]:
    """The entries that a name or a shell pattern matches, in the cache or in the model."""
    tensors = table.tensors.values()
    known = {name for each in tensors for name in (each.name, each.value)}
    found = matching(known, patterns, "no tensor of the cache")
    return {each.name for each in tensors if each.name in found or each.value in found}


def choose_ranges(
    table: TensorTable, tensors: Sequence[CacheTensor], statistics: Statistics, method: Method
) -> Ranges:
    """A range for each of the tensors that held values, and only finite ones."""

    def is_sound(name: str) -> bool:
        return not statistics.tensors[name].is_empty and not statistics.tensors[name].non_finite

    def source(tensor: CacheTensor) -> str:
        inherits = method.like_tensorrt and is_sound(tensor.inherits)
        return tensor.inherits if inherits else tensor.measured

    def choose(name: str) -> float:
        tensor = statistics.tensors[name]
        # A constant is known in full, and clipping it would change the model.
        is_kept_whole = name in table.constant and not method.like_tensorrt
        return tensor.peak if is_kept_whole or not tensor.peak else method.choose(tensor)

    sources = {tensor.name: source(tensor) for tensor in tensors if is_sound(tensor.measured)}
    distinct = set(sources.values())
    with ThreadPoolExecutor(cores()) as pool:
        chosen = dict(zip(distinct, pool.map(choose, distinct), strict=True))
    return Ranges({name: chosen[source] for name, source in sources.items()})
