"""The baseline: one dense tensor for each case of the file CASES, and `assert_close`."""

import json
import os
from pathlib import Path

import pytest
import torch

NAMES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}


@pytest.mark.parametrize("case", json.loads(Path(os.environ["CASES"]).read_text()))
def test_zeroing(case):
    (tensor,) = case["inputs"]
    low, high = tensor["range_values"]
    values = torch.testing.make_tensor(
        tensor["shape"],
        dtype=getattr(torch, NAMES.get(tensor["dtype"], tensor["dtype"])),
        device="cpu",
        low=low,
        high=high,
    )
    torch.testing.assert_close(values.clone().zero_(), values.zero_())
