"""Calibrate, audit and quantize ONNX models for INT8."""

from trueport.int8.auditing import audit
from trueport.int8.calibration import calibrate
from trueport.int8.comparison import compare
from trueport.int8.conversion import convert, read_ranges
from trueport.int8.difference import diff
from trueport.int8.linting import lint
from trueport.int8.quantization import quantize
from trueport.onnx_graph.data.preprocess import Preprocess

__all__ = [
    "Preprocess",
    "audit",
    "calibrate",
    "compare",
    "convert",
    "diff",
    "lint",
    "quantize",
    "read_ranges",
]
