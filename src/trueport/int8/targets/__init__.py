"""What each runtime accepts and fuses: the table of targets."""

from trueport.int8.targets import onnxruntime, tensorrt

TARGETS = {each.name: each for each in (tensorrt.TARGET, onnxruntime.TARGET)}
DEFAULT_TARGET = tensorrt.TARGET  # a cache is TensorRT's, so `--ranges` knows no other
FP16_TARGETS = " or ".join(name for name, each in TARGETS.items() if each.takes_fp16)
