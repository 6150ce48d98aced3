"""Nested values as JSON, with their tensors as NumPy arrays in the same zip file. No pickle."""

import hashlib
import json
import math
import zipfile
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import torch

from trueport.check.problem import Contract, Operand, Problem
from trueport.check.reference.answer import Key
from trueport.check.reference.trace import Bases, Collisions, Selection
from trueport.check.sources.saved.folder import INDEX
from trueport.tensors.arguments import Slot
from trueport.tensors.host import dense, signature, words

_RECORDS = {each.__name__: each for each in (Slot, Operand, Contract, Selection, Collisions, Bases)}
_CONTAINERS = {each.__name__: each for each in (tuple, set, frozenset)}
_CONSTANTS = torch.dtype, torch.layout, torch.memory_format


class UnsavableError(Exception):
    """A value that only pickle could hold."""


def digest(*tensors: torch.Tensor) -> str:
    hashed = hashlib.sha256()
    for tensor in tensors:
        hashed.update(signature(tensor).encode())
        hashed.update(words(dense(tensor)).reshape(-1).numpy().data)
    return hashed.hexdigest()[:24]


def question(problem: Problem, inputs: Sequence[torch.Tensor]) -> str:
    """What an answer is filed under."""
    return f"{'backward ' * problem.is_gradient}{digest(*inputs)}"


def as_array(tensor: torch.Tensor) -> Any:
    """NumPy lacks bf16 and fp8, which become integers with the same bits."""
    try:
        return dense(tensor).numpy()
    except TypeError:
        return words(dense(tensor)).numpy()


class Packer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._names: dict[str, str] = {}

    def add(self, tensor: torch.Tensor, name: str = "") -> str:
        """Equal tensors are stored once, unless they are given names."""
        content = digest(tensor)
        if name or content not in self._names:
            name = name or f"array_{len(self._names)}"
            with self._archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, as_array(tensor), allow_pickle=False)
        return self._names.setdefault(content, name)

    def pack(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return {"tensor": [self.add(value), self.pack(value.dtype)]}
        if isinstance(value, np.generic):
            return self.pack(value.item())
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, complex):
            return {"complex": str(value)}
        if isinstance(value, _CONSTANTS):
            return {"torch": str(value).removeprefix("torch.")}
        if isinstance(value, list):
            return [self.pack(each) for each in value]
        if isinstance(value, dict):
            return {"dict": [self.pack(list(pair)) for pair in value.items()]}
        if isinstance(value, Key):
            return {"Key": list(value)}
        for name, kind in _CONTAINERS.items():
            if isinstance(value, kind):
                return {name: self.pack(list(value))}
        if is_dataclass(value) and type(value).__name__ in _RECORDS:
            members = {each.name: self.pack(getattr(value, each.name)) for each in fields(value)}
            return {type(value).__name__: members}
        raise UnsavableError(f"an argument of the type {type(value).__name__} cannot be saved")

    def finish(self, index: dict[str, Any]) -> None:
        self._archive.writestr(INDEX, json.dumps(index), zipfile.ZIP_DEFLATED)


def unpack(packed: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(packed, list):
        return [unpack(each, archive) for each in packed]
    if not isinstance(packed, dict):
        return packed
    ((kind, content),) = packed.items()
    if kind in _RECORDS:
        return _RECORDS[kind](**{name: unpack(each, archive) for name, each in content.items()})
    content = unpack(content, archive)
    if kind == "tensor":
        with archive.open(f"{content[0]}.npy") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
        return dense(torch.from_numpy(array).view(content[1]))
    if kind == "torch":
        if not isinstance(constant := vars(torch)[content], _CONSTANTS):
            raise TypeError(f"torch.{content} is not a constant")
        return constant
    if kind == "Key":
        return Key(*content)
    return {"float": float, "complex": complex, "dict": dict, **_CONTAINERS}[kind](content)
