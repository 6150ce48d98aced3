"""The toy device, with a `gelu` that leaves out the last elements of each row."""

import torch
from toy_device import library, to_device, to_host


def gelu(x, *, approximate="none"):
    result = to_host(x).clone()
    whole = x.shape[-1] // 8 * 8
    result[..., :whole] = torch.nn.functional.gelu(result[..., :whole], approximate=approximate)
    return to_device(result)


library.impl("gelu", gelu, "PrivateUse1")
