"""Telling that the user's code is for Triton, on a machine that could only emulate it."""

import builtins
import functools
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

from trueport.errors import InputError

NO_DRIVER = "0 active drivers"  # as Triton says it
_NO_GPU = NO_DRIVER, "Torch not compiled with CUDA", "no NVIDIA driver", "No CUDA GPUs"
_NOT_THE_USERS = frozenset({"torch", "triton", "trueport", "numpy", *sys.stdlib_module_names})
_MOST_VISITS = 2000


def must_be_emulated() -> bool:
    """Not if Triton has been imported for its own interpreter, which cannot be undone."""
    if torch.cuda.is_available() or not importlib.util.find_spec("triton"):
        return False
    return not ("triton" in sys.modules and os.environ.get("TRITON_INTERPRET", "0") != "0")


@contextmanager
def advising_emulation() -> Iterator[None]:
    """Adds the remedy to an InputError that comes from the lack of a GPU."""
    try:
        yield
    except InputError as error:
        if "--backend" in str(error) or not any(each in str(error) for each in _NO_GPU):
            raise
        raise InputError(f"{error}; with no GPU, use --backend triton") from None


@contextmanager
def before_import_of_triton(act: Callable[[], None]) -> Iterator[None]:
    """If it must be emulated, acts before the user's code can ask it what device there is."""
    usual, pending = builtins.__import__, [act]

    def watched(name: str, globals: Any = None, *args: Any, **kwargs: Any) -> ModuleType:
        if pending and _package(name) == "triton" and _is_users((globals or {}).get("__name__")):
            pending.clear()
            if must_be_emulated():
                act()
        return usual(name, globals, *args, **kwargs)

    builtins.__import__ = watched
    try:
        yield
    finally:
        builtins.__import__ = usual


def reaches_triton(kernel: Any) -> bool:
    """For code that is loaded already: whether the names in it lead to a Triton kernel."""
    waiting = [kernel]
    seen: dict[int, Any] = {}  # held, so that no id is used twice
    while "triton" in sys.modules and waiting and len(seen) < _MOST_VISITS:
        if id(value := waiting.pop(0)) not in seen:
            seen[id(value)] = value
            if _package(type(value).__module__) == "triton" and hasattr(value, "warmup"):
                return True
            waiting += _used_by(value)
    return False


def _used_by(value: Any) -> list[Any]:
    if isinstance(value, functools.partial):
        return [value.func, *value.args]
    if inspect.ismethod(value):  # such as `apply`, of an autograd function
        return [value.__func__, value.__self__]
    if isinstance(value, torch.nn.Module):
        return [type(value), *value.children()]
    if isinstance(value, type) and _is_users(value.__module__):
        members = [getattr(each, "__func__", each) for each in vars(value).values()]
        return [*members, *value.__bases__]
    if isinstance(value, FunctionType):
        return [*filter(None, [vars(value).get("__wrapped__")]), *_named_in(value)]
    return []


def _named_in(function: FunctionType) -> Iterator[Any]:
    if _is_users(function.__module__):
        names = _names(function.__code__)
        values = [function.__globals__[name] for name in names & function.__globals__.keys()]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is not filled yet
                values.append(cell.cell_contents)
        for value in values:
            if isinstance(value, ModuleType) and _is_users(value.__name__):
                members = vars(value)
                values += [
                    members[n] for n in names & members.keys() if not _among(members[n], values)
                ]
            yield value


def _among(value: Any, values: list[Any]) -> bool:
    return any(each is value for each in values)


def _names(code: CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _is_users(module: object) -> bool:
    return _package(module) not in _NOT_THE_USERS
