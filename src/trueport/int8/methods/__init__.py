"""From statistics to ranges: the table of methods."""

from concurrent.futures import ThreadPoolExecutor

from trueport.errors import InputError
from trueport.int8.methods import entropy, mse, percentile
from trueport.int8.methods.base import Method
from trueport.int8.ranges import Ranges
from trueport.int8.statistics.summary import Statistics
from trueport.int8.statistics.tensors import CacheTensor, TensorTable
from trueport.onnx_graph.arguments import check_choice
from trueport.onnx_graph.parallel import cores

METHODS: dict[str, Method] = {
    "mse": mse.METHOD,
    "minmax": Method(lambda tensor: tensor.peak),
    "percentile": percentile.method(),
    "entropy": entropy.METHOD,
    "tensorrt": entropy.TENSORRT,
}


def find_method(name: str, percent: float | None = None) -> Method:
    check_choice("method", name, METHODS)
    if percent is None:
        return METHODS[name]
    if name != "percentile":
        raise InputError("--percentile: needs --method percentile")
    if not 50 <= percent <= 100:
        raise InputError(f"--percentile: must be from 50 to 100, such as 99.99, not {percent:g}")
    return percentile.method(percent)


def choose_ranges(table: TensorTable, statistics: Statistics, method: Method) -> Ranges:
    """A range for each tensor that is not excluded and held values, and only finite ones."""

    def source(tensor: CacheTensor) -> str:
        inherits = method.like_tensorrt and statistics.tensors[tensor.inherits].is_usable
        return tensor.inherits if inherits else tensor.measured

    def choose(name: str) -> float:
        tensor = statistics.tensors[name]
        # A constant is known in full, and clipping it would change the model.
        is_kept_whole = name in table.constant and not method.like_tensorrt
        return tensor.peak if is_kept_whole or not tensor.peak else method.choose(tensor)

    sources = {
        t.name: source(t) for t, seen in table.included(statistics).items() if seen.is_usable
    }
    distinct = set(sources.values())
    with ThreadPoolExecutor(cores()) as pool:
        chosen = dict(zip(distinct, pool.map(choose, distinct), strict=True))
    return Ranges({name: chosen[source] for name, source in sources.items()})
