"""Saying which extra a command needs, before its import fails."""

import importlib.util

from trueport.errors import InputError

_MODULES = ("numba", "onnx", "onnx_ir", "onnxruntime", "PIL", "threadpoolctl")


def require_onnx(what: str) -> None:
    if not all(map(importlib.util.find_spec, _MODULES)):
        raise InputError(f"{what} needs ONNX: install trueport with the extra [onnx]")
