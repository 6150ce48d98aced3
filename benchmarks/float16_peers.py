"""One peer's FP16 conversion, with its defaults: float16_peers.py TOOL MODEL NPZ_FOLDER OUTPUT"""

import os
import sys

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
del sys.path[0]  # ONNX Runtime imports a module of its own as `float16`

import onnx  # noqa: E402

tool, model, samples, output = sys.argv[1:]
if tool == "autocast":
    from modelopt.onnx.autocast import convert_to_mixed_precision

    converted = convert_to_mixed_precision(model, keep_io_types=True, calibration_data=samples)
else:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    converted = convert_float_to_float16(onnx.load(model), keep_io_types=True)
onnx.save(converted, output)
