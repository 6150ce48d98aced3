"""What TensorRT asks of a Q/DQ model: the table of rules."""

from collections.abc import Callable, Iterator

from trueport.int8.qdq.reading import QuantizedModel, Violation
from trueport.int8.qdq.rules import blocks, fusion, parser

RULES: tuple[Callable[[QuantizedModel], Iterator[Violation]], ...] = (
    parser.operators,
    parser.zero_points,
    parser.biases,
    parser.scales,
    parser.axes,
    blocks.stored_blocks,
    blocks.dynamic_blocks,
    blocks.packing,
    parser.types,
    parser.stated_types,
    parser.scale_types,
    parser.opsets,
    parser.pairs,
    fusion.layer_inputs,
    fusion.factor_types,
    fusion.layer_outputs,
    fusion.logits,
    fusion.residuals,
    fusion.shared_scales,
    fusion.model_outputs,
    parser.stored_weights,
)
