"""An ONNX model: loading, feeding, running and comparing it. It knows none of the jobs."""

import os

# ONNX Runtime reads this when it is imported, which only modules of this package do.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
