"""Convert ONNX models to FP16 or BF16, with no overflow."""

from trueport.half.convert import convert

__all__ = ["convert"]
