"""What the `name` of a case may mean. A case file is data: it can name operators and no more."""

import inspect
from typing import Any

import torch

from trueport.check.workers.user_code import UserCode
from trueport.errors import InputError
from trueport.torch_private import (
    Overload,
    Packet,
    find_operator,
    is_dispatched,
    overloads,
    schema_of,
)

# Where torch keeps operators, and the prefix of their ATen names there.
_ATEN_PREFIXES = {
    "torch": "",
    "torch.Tensor": "",
    "torch.functional": "",
    "torch.nn.functional": "",
    "torch.nn.grad": "",
    "torch.nn.init": "",
    "torch._C._nn": "",
    "torch.fft": "fft_",
    "torch.linalg": "linalg_",
    "torch.special": "special_",
    "torch.masked": "",
    "torch.signal.windows": "",
}
_PURE_PYTHON_MODULES = {
    *("torch.functional", "torch.nn.functional", "torch.nn.grad", "torch.nn.init"),
    *("torch.masked._ops", "torch.signal.windows.windows"),
}
_COMPUTING_NAMESPACES = {"aten", "prims", "quantized"}

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_OTHER_SYNTAX = "neg pos abs invert eq ne lt le gt ge getitem setitem"
_CASTS = "bfloat16 bool byte cdouble cfloat char double float half int long short"
# Operators that have no ATen function of their own name.
_ALSO_OPERATORS = {
    *("torch.nn.functional.logsigmoid", "torch.unique", "torch.lu"),
    *(f"torch.Tensor.{name}" for name in [*_CASTS.split(), "unique"]),
    *(f"torch.Tensor.__{name}__" for name in _OTHER_SYNTAX.split()),
    *(f"torch.Tensor.__{form}{name}__" for name in _ARITHMETIC.split() for form in ("", "r", "i")),
}


def function_named(name: str, user: UserCode) -> Any:
    """The operator or module class that `name` means, or None if it is only a label."""
    if "::" in name or name.startswith("torch.ops."):
        qualified = name if "::" in name else name.removeprefix("torch.ops.").replace(".", "::", 1)
        found = find_operator(qualified)
        allowed = found is not None and _only_computes(found, user)
    elif name.startswith("torch."):
        found = _look_up(torch, name.removeprefix("torch."))
        allowed = found is not None and _is_torch_operator(name, found, user)
    else:
        return _users_function(name, user)
    if callable(found) and not allowed:
        raise InputError(
            f"name: {name} is not an operator or a torch.nn module, so a case file cannot call it"
        )
    return found if allowed else None


def aten_operator(name: str) -> Any:
    """The ATen operator behind a function of torch's Python interface, if it has one."""
    home, _, leaf = name.rpartition(".")
    return find_operator(f"aten::{_ATEN_PREFIXES[home]}{leaf}") if home in _ATEN_PREFIXES else None


def _look_up(found: Any, dotted: str) -> Any:
    # Statically, so that no property runs and no module is imported along the way.
    for part in dotted.split("."):
        found = inspect.getattr_static(found, part, None) if part.isidentifier() else None
        if found is None:
            return None
    return found


def _is_torch_operator(name: str, found: Any, user: UserCode) -> bool:
    home, _, leaf = name.rpartition(".")
    if inspect.isclass(found):
        from_nn = found.__module__.startswith("torch.nn.modules.")
        return from_nn and issubclass(found, torch.nn.Module)
    if home not in _ATEN_PREFIXES or not inspect.isroutine(found):
        return False
    if name in _ALSO_OPERATORS:
        return True
    if found.__name__[0] != "_" != leaf[0] and _origin(found) in _PURE_PYTHON_MODULES:
        return True
    aten = aten_operator(name)
    return aten is not None and _only_computes(aten, user)


def _only_computes(operator: Any, user: UserCode) -> bool:
    """Some operators read and write files, print, or talk to other machines."""
    candidates = [overload for overload in overloads(operator) if is_dispatched(overload)]
    return bool(candidates) and all(
        (each.namespace in _COMPUTING_NAMESPACES or each.namespace not in user.stock_namespaces)
        and "Tensor" in str(schema_of(each))
        and not any(
            "str" in str(argument.type) and ("file" in argument.name or "path" in argument.name)
            for argument in schema_of(each).arguments
        )
        for each in candidates
    )


def _users_function(name: str, user: UserCode) -> Any:
    """A function that the user's module defines itself, and not one that it imports."""
    home, _, leaf = name.rpartition(".")
    module = user.modules.get(home)
    found = module and _look_up(module, leaf)
    if module is None or not callable(found):
        return None
    if isinstance(found, Overload | Packet):
        allowed = _only_computes(found, user)
    elif inspect.isclass(found):
        allowed = issubclass(found, torch.nn.Module) and _origin(found) == module.__name__
    else:
        allowed = _origin(found) == module.__name__
    if not allowed or leaf.startswith("_"):
        raise InputError(f"name: {name} is not a public function that {home} defines itself")
    return found


def _origin(function: Any) -> str | None:
    """The module whose source holds the function, whatever it calls its home."""
    written_in = getattr(inspect.unwrap(function), "__globals__", {}).get("__name__")
    return written_in or getattr(function, "__module__", None)
