"""Attributes of modules and classes that differ by who reads them.

A `TorchFunctionMode` would be off in backward passes and inside custom operators. Plain patches
would mislead torch, and stay in the tables that it fills on a late import.
"""

import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

_INSIDERS = frozenset({"torch", "triton", "trueport"})
# These hand the user's `device` on, as `nn.Linear(2, 2, device="cuda")` does.
_RELAYS = "torch.nn.", "torch.signal.", "torch.testing."

_MISSING = object()
_made: dict[Any, Any] = {}  # each owner's disguise, which is slow to make and quick to put on


@dataclass(frozen=True)
class Relayed:
    """A stand-in that is also for the parts of torch that act on the user's behalf."""

    value: Any


class _Attribute:
    def __init__(self, stand_in: Any) -> None:
        self.relays = _RELAYS if isinstance(stand_in, Relayed) else ()
        self.stand_in = stand_in.value if isinstance(stand_in, Relayed) else stand_in

    def is_for_reader(self) -> bool:
        reader = str(sys._getframe(2).f_globals.get("__name__"))
        return reader.partition(".")[0] not in _INSIDERS or reader.startswith(self.relays)


class _OfModule(_Attribute):
    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, module: ModuleType, owner: type) -> Any:
        if self.is_for_reader():
            return self.stand_in
        if self.name not in vars(module):
            raise AttributeError(self.name)
        return vars(module)[self.name]

    def __set__(self, module: ModuleType, value: Any) -> None:
        vars(module)[self.name] = value

    def __delete__(self, module: ModuleType) -> None:
        del vars(module)[self.name]


class _OfClass(_Attribute):
    def __init__(self, stand_in: Any, truth: Any) -> None:
        super().__init__(stand_in)
        self.truth = truth

    def __get__(self, instance: Any, owner: type) -> Any:
        return (self.stand_in if self.is_for_reader() else self.truth).__get__(instance, owner)


@contextmanager
def disguised(owner: Any, stand_ins: Mapping[str, Any]) -> Iterator[None]:
    """The user's code reads `stand_ins` from the module or class. They are the same each time."""
    if owner not in _made:
        _made[owner] = _disguise(owner, stand_ins)
    is_module = isinstance(owner, ModuleType)
    before = {name: vars(owner).get(name, _MISSING) for name in _made[owner]}
    if is_module:
        before["__class__"] = type(owner)
    for name, value in _made[owner].items():
        setattr(owner, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is _MISSING:
                delattr(owner, name)
            else:
                setattr(owner, name, value)


def _disguise(owner: Any, stand_ins: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes to set on `owner`."""
    if isinstance(owner, ModuleType):
        attributes = {name: _OfModule(each) for name, each in stand_ins.items()}
        return {"__class__": type("module", (type(owner),), attributes)}
    return {
        name: _OfClass(each, inspect.getattr_static(owner, name))
        for name, each in stand_ins.items()
    }
