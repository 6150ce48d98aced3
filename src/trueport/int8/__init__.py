"""Calibrate ONNX models for INT8, and convert range files."""

from trueport.int8.calibration import calibrate
from trueport.int8.conversion import convert, read_ranges
from trueport.int8.data.preprocess import Preprocess

__all__ = ["Preprocess", "calibrate", "convert", "read_ranges"]
