"""`torch.compile`: `compile`, `compile:aot_eager`, or `compile:inductor@cuda`."""

from collections.abc import Sequence
from typing import Any

import torch

from trueport.backends.base import Backend, Kernel
from trueport.errors import describe
from trueport.tensors.host import Function
from trueport.torch_private import cannot_be_traced, compiler_named


class Compile(Backend):
    # One graph serves all of these. Each layout would need a graph of its own.
    probes = "values", "memory", "contract", "state", "special", "gradients"

    def __init__(self, compiler: str, device: str) -> None:
        super().__init__(device)
        self.compiler = compiler
        compiler_named(compiler)

    def prepare(self, kernel: Kernel) -> Function:
        def plain(*tensors: torch.Tensor) -> Any:
            return kernel.function(tensors)

        def for_its_effect(*both: torch.Tensor) -> Any:
            """A write that no schema declares is lost where a model ignores the results."""
            kernel.function(both[: len(both) // 2])
            return kernel.function(both[len(both) // 2 :])

        torch.compiler.reset()
        # With no full graph, what the compiler lacks would run eagerly and pass.
        compiled = torch.compile(
            plain if kernel.declares_them else for_its_effect,
            backend=self.compiler,
            fullgraph=True,
            dynamic=False,
        )

        def run(tensors: Sequence[torch.Tensor]) -> Any:
            copies = [] if kernel.declares_them else [each.clone() for each in tensors]
            try:
                return compiled(*tensors, *copies)
            except Exception as error:
                if cannot_be_traced(error):
                    raise NotImplementedError(describe(error)) from None
                raise

        return run

    def port(self, model: torch.nn.Module) -> Function:
        """With graph breaks, as a user has it. A cached graph would outlive a changed compiler."""
        torch.compiler.reset()
        options: Any = {"fx_graph_cache": False} if self.compiler == "inductor" else None
        compiled = torch.compile(model, backend=self.compiler, dynamic=False, options=options)
        return lambda tensors: compiled(*tensors)

    def script_lines(self) -> list[str]:
        return [f"kernel = torch.compile(kernel, backend={self.compiler!r}, fullgraph=True)"]


def open_backend(option: str) -> Backend:
    compiler, _, device = option.partition("@")
    return Compile(compiler or "inductor", device or "cpu")
