"""ONNX Runtime, by way of export: `onnxruntime`, or `onnxruntime:CUDAExecutionProvider`."""

import io
import logging
import os
from collections.abc import Sequence
from contextlib import redirect_stderr
from functools import partial
from typing import Any

import torch

from trueport.backends.base import Backend, Kernel
from trueport.errors import describe
from trueport.tensors.host import Function

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime
import onnxscript  # noqa: F401  (without it every export would fail, and look unsupported)

_HOST = "CPUExecutionProvider"
_SCRIPT = """class Model(torch.nn.Module):
    forward = staticmethod(kernel)


def kernel(*tensors):
    results = torch.onnx.export(Model(), tensors, dynamo=True)(*tensors)
    return results if len(results) > 1 else results[0]

"""


class OnnxRuntime(Backend):
    probes = "values", "state", "special"  # the session works on dense copies of its own

    def __init__(self, provider: str) -> None:
        super().__init__()
        if provider not in (known := onnxruntime.get_available_providers()):
            raise ValueError(f"no such provider; there are {', '.join(known)}")
        self.provider = provider

    def prepare(self, kernel: Kernel) -> Function:
        programs: list[Any] = []
        echoes: list[int | None] = []

        def run(tensors: Sequence[torch.Tensor]) -> Any:
            if not programs:
                programs.append(self._export(_functional(kernel, echoes), tensors))
            outputs = list(programs[0](*(each.contiguous() for each in tensors)))
            for slot in sorted(kernel.writes, reverse=True):
                tensors[slot].copy_(outputs.pop())
            fresh = iter(outputs)
            return [next(fresh) if slot is None else tensors[slot] for slot in echoes]

        return run

    def port(self, model: torch.nn.Module) -> Function:
        return lambda tensors: self._export(model, tensors)(
            *(x.detach().contiguous() for x in tensors)
        )

    def script_lines(self) -> list[str]:
        return _SCRIPT.splitlines()

    def _export(self, module: torch.nn.Module, tensors: Sequence[torch.Tensor]) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        if self.provider != _HOST:  # or a node that it lacks would pass, on the CPU
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        session = partial(
            onnxruntime.InferenceSession,
            sess_options=options,
            providers=[self.provider],
            enable_fallback=False,
        )
        logging.disable(logging.CRITICAL)
        try:
            with redirect_stderr(io.StringIO()):  # a failed export prints its whole graph
                examples = tuple(each.detach().clone() for each in tensors)
                program: Any = torch.onnx.export(module, examples, dynamo=True, verbose=False)
            program.initialize_inference_session(session)
        except Exception as error:
            raise NotImplementedError(describe(error.__cause__ or error)) from None
        finally:
            logging.disable(logging.NOTSET)
        return program


def _functional(kernel: Kernel, echoes: list[int | None]) -> torch.nn.Module:
    """ONNX cannot write an input, so the written tensors follow the results.

    Tracing it fills `echoes`: for each result, the position of the written tensor that it is.
    """
    writes = sorted(kernel.writes)

    class Functional(torch.nn.Module):
        def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
            operands = [each.clone() if at in writes else each for at, each in enumerate(tensors)]
            results = _tensors_in(kernel.function(operands))
            if any(each.is_complex() for each in (*operands, *results)):
                raise NotImplementedError("ONNX has no complex arithmetic")
            echoes[:] = [next((at for at in writes if operands[at] is r), None) for r in results]
            fresh = [each for each, echo in zip(results, echoes, strict=True) if echo is None]
            return fresh + [operands[slot] for slot in writes]

    return Functional().eval()


def _tensors_in(result: Any) -> list[torch.Tensor]:
    if isinstance(result, list | tuple):
        return [tensor for member in result for tensor in _tensors_in(member)]
    return [] if result is None else [torch.as_tensor(result)]


def open_backend(option: str) -> Backend:
    return OnnxRuntime(option or _HOST)
