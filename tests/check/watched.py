"""An operator in a file that a saved script can import by itself."""

import torch


@torch.library.custom_op("watched::careless", mutates_args=())
def careless(x: torch.Tensor) -> torch.Tensor:
    return x.relu_() + 1
