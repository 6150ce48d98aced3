"""What TensorRT asks of a Q/DQ model: the table of rules."""

from collections.abc import Callable, Iterator

from trueport.int8.qdq.reading import QuantizedModel
from trueport.int8.qdq.rules import acceptance, fusion, parameters
from trueport.int8.qdq.rules.base import Breach

RULES: tuple[Callable[[QuantizedModel], Iterator[Breach]], ...] = (
    acceptance.operators,
    parameters.zero_points,
    acceptance.biases,
    parameters.scales,
    parameters.axes,
    acceptance.types,
    acceptance.opsets,
    parameters.pairs,
    fusion.layer_inputs,
    fusion.layer_outputs,
    fusion.logits,
    fusion.residuals,
    fusion.shared_scales,
    fusion.model_outputs,
    acceptance.stored_weights,
)
