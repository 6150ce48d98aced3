"""An ONNX model: loading it, naming its tensors, and running it."""

import os

# ONNX Runtime reads this when it is imported, which only modules of this package do.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
