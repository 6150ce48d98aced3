"""Calibrate, audit and quantize ONNX models for INT8."""

from trueport.int8.audit import audit
from trueport.int8.calibrate import calibrate
from trueport.int8.compare import compare
from trueport.int8.convert import convert, read_ranges
from trueport.int8.diff import diff
from trueport.int8.lint import lint
from trueport.int8.quantize import quantize
from trueport.onnx_graph.data.preprocess import Preprocess, Tokenize

__all__ = [
    "Preprocess",
    "Tokenize",
    "audit",
    "calibrate",
    "compare",
    "convert",
    "diff",
    "lint",
    "quantize",
    "read_ranges",
]
