"""An ONNX model: loading, feeding, running and comparing it. It knows none of the jobs."""

import importlib.util
import os

from trueport.errors import InputError

# ONNX Runtime reads this when it is imported, which only modules of this package do.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


_MODULES = ("highspy", "numba", "onnx", "onnx_ir", "onnxruntime", "PIL", "threadpoolctl")


def require_onnx(what: str) -> None:
    """Name the missing extra, before an import fails."""
    if not all(map(importlib.util.find_spec, _MODULES)):
        raise InputError(f"{what} needs ONNX: install trueport with the extra [onnx]")
