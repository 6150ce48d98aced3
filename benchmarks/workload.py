"""A generated case file of in-place zeroing: many small tensors, and a few of 50 MB."""

import json
import math
import random
from pathlib import Path

DTYPES = ("fp32", "fp16", "bf16", "int8", "int32", "int64", "bool")


def write_cases(path: Path, small: int, large: int = 0, most_elements: int = 1_000_000) -> Path:
    chance = random.Random(0)
    tensors = [(chance.choice(DTYPES), _shape(chance, most_elements)) for _ in range(small)]
    tensors += [("int32", [19, 67, 5, 9, 6, 39])] * large
    cases = [
        {
            "id": number,
            "name": "torch.Tensor.zero_",
            "inputs": [{"type": "tensor", "dtype": dtype, "shape": shape, "range_values": [-9, 9]}],
        }
        for number, (dtype, shape) in enumerate(tensors)
    ]
    path.write_text(json.dumps(cases))
    return path


def _shape(chance: random.Random, most_elements: int) -> list[int]:
    while True:
        shape = [round(2 ** chance.uniform(0, 7)) for _ in range(chance.randint(1, 6))]
        if math.prod(shape) <= most_elements:
            return shape
