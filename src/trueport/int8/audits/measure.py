"""Running the model of an audit on data."""

import numpy as np
import onnx_ir as ir

from trueport.int8.audits.context import Context, Measured
from trueport.int8.methods import mse
from trueport.int8.ranges import ABSURD_ABOVE
from trueport.int8.statistics import checks
from trueport.int8.statistics.collector import Collector
from trueport.int8.statistics.summary import TensorStatistics
from trueport.int8.statistics.tensors import TensorTable
from trueport.onnx_graph.arguments import Progress
from trueport.onnx_graph.data.dataset import Dataset
from trueport.onnx_graph.diagnostics import Diagnostic


def measure(
    context: Context,
    model: ir.Model,
    dataset: Dataset,
    provider: str,
    jobs: int | None,
    progress: Progress | None,
) -> list[Diagnostic]:
    """Adds to the context, and gives what there is to tell about the data itself."""
    table = TensorTable(model.clone())  # running it takes its weights
    collector = Collector(table, ["logarithmic"], provider)
    statistics = collector.statistics
    statistics.preprocessing = dataset.preprocessing
    dataset.follow(collector.run(dataset, jobs), progress)
    for tensor, seen in table.floats(statistics).items():
        context.statistics[tensor.name] = seen
        entry = context.cache.entries.get(tensor.name)
        if not entry or tensor.is_constant or entry.amax > ABSURD_ABOVE:  # the last is a mask
            continue
        if seen.peak and seen.is_usable:
            context.measured[tensor.name] = _measured(seen, entry.amax)
    faults = [each for each in checks.non_finite(table, statistics) if each.is_error]
    return [*faults, *checks.of_inputs(table, statistics), *dataset.diagnostics()]


def _measured(seen: TensorStatistics, amax: float) -> Measured:
    best = mse.METHOD.choose(seen)
    errors = mse.noise(seen, np.array([amax, best]))
    total = np.maximum(errors.rounding + errors.clipping, errors.signal * 1e-12)
    decibels = 10 * np.log10(errors.signal / total)
    is_clipped = bool(errors.clipping[0] > errors.rounding[0])
    share = float(errors.clipped_share[0])
    return Measured(seen.peak, share, decibels[0], is_clipped, best, decibels[1])
