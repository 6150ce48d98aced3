"""Kernels for the tests, each listed with the cases that it is run on."""

import ctypes
from dataclasses import dataclass

import torch


@dataclass
class Sample:
    kernel: object
    case: dict
    code: str | None
    reference: object = None

    def __str__(self):
        name = self.kernel if isinstance(self.kernel, str) else self.kernel.__name__
        first = self.case["inputs"][0] if self.case["inputs"] else {}
        return f"{name}-{first['dtype']}" if "dtype" in first else name


class Samples(list):
    def on(self, *cases, code=None, reference=None, operator=None):
        def add(kernel):
            self.extend(Sample(operator or kernel, each, code, reference) for each in cases)
            return kernel

        return add


def raw(tensor, count=None, start=0):
    """The memory at a tensor's address as C code sees it: no bounds, strides or version."""
    count = tensor.numel() if count is None else count
    if not count:
        return tensor.new_empty(0)
    address = tensor.data_ptr() + start * tensor.itemsize
    memory = (ctypes.c_char * (count * tensor.itemsize)).from_address(address)
    return torch.frombuffer(memory, dtype=tensor.dtype)


def round_up(count, block):
    return -(-count // block) * block
