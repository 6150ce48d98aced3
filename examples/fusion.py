"""A small network, and a compiler with a fault of fusion, for `trueport bisect`."""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(16, 16), nn.LayerNorm(16)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(torch.add(self.norm(self.linear(x)), x))


def network() -> nn.Module:
    return nn.Sequential(Block(), Block(), Block())


def example() -> torch.Tensor:
    return torch.randn(4, 16)


@torch._dynamo.register_backend
def faulty(module: torch.fx.GraphModule, inputs: list[torch.Tensor]) -> torch.fx.GraphModule:
    """Where it fuses a sum into a ReLU, it loses the second term."""
    aten = torch.ops.aten
    for node in module.graph.nodes:
        is_relu = node.target in (torch.relu, aten.relu.default)
        if is_relu and node.args[0].target in (torch.add, aten.add.Tensor):
            node.args = node.args[0].args[:1]
    module.recompile()
    return module
