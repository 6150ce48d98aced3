"""Choosing the reference for a case. A case file is data: it can name operators and no more."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from trueport.atk import aclnn
from trueport.cases.model import BUILT_IN_EXECUTORS, Case
from trueport.check.binding import (
    BindingError,
    Bound,
    best_fits,
    bind,
    bind_kernel,
    bind_with_destinations,
    is_module,
    offered,
    signature_of,
)
from trueport.check.problem import Problem
from trueport.check.sources.case.arguments import CaseArguments
from trueport.check.workers.user_code import UserCode
from trueport.check.workers.worker import Worker
from trueport.errors import InputError
from trueport.tensors.arguments import Named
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


@dataclass(frozen=True)
class Reference:
    """For a module, `bound` calls the constructor."""

    bound: Bound
    name: str
    note: str | None = None  # how it was chosen, where the case does not say outright
    wanted: Any = None  # the `out=` form that was asked for, if `bound` is its plain sibling

    @property
    def is_stock(self) -> bool:
        return self.name.startswith(("aten::", "torch."))


@dataclass(frozen=True)
class Resolved:
    """What a case's names mean. Nothing has been drawn or run yet."""

    subject: str
    note: str | None
    make_problem: Callable[[], Problem]
    reference: Reference | None = None  # if it is a function, an operator or a module


def reference_for(arguments: CaseArguments, worker: Worker) -> Reference:
    if worker.settings.reference:
        return _given(worker.code.reference, worker.settings.reference, arguments)
    case = arguments.case
    name = function_name(case)
    function = function_named(name, worker.code)
    custom = case.api_type not in BUILT_IN_EXECUTORS
    # An executor can do in place what `name` does out of place.
    in_place = custom and aclnn.is_in_place(case.aclnn_name) and not name.endswith("_")
    if function is None or (in_place and aclnn.candidates(case.aclnn_name)):
        return _derived(case, arguments.call)
    try:
        reference = _given(function, name, arguments)
    except InputError:
        if not aclnn.candidates(case.aclnn_name):
            raise
        return _derived(case, arguments.call)
    if not custom:
        return reference
    note = f"the executor {case.api_type} is not run; the reference is {name}, the case's name"
    return replace(reference, note=note)


def function_name(case: Case) -> str:
    return (
        f"torch.Tensor.{case.name.rpartition('.')[2]}" if case.api_type == "tensor" else case.name
    )


def operator_name(kernel: Any, arguments: CaseArguments) -> str | None:
    """That of the kernel's schema, if it has one."""
    if isinstance(kernel, Packet):
        try:
            kernel = bind_kernel(kernel, arguments.call, len(arguments.descriptors)).function
        except BindingError:  # an executor may yet change the arguments
            kernel = overloads(kernel)[0]
    return kernel.name() if isinstance(kernel, Overload) else None


def _given(function: Any, name: str, arguments: CaseArguments) -> Reference:
    call = arguments.call + offered(function, dict(arguments.constructor))
    if is_module(function):
        call = arguments.constructor
    elif isinstance(function, Overload) and not bind(function, call):
        plain = bind(function.overloadpacket, call)
        if plain and bind_with_destinations(function, call, len(arguments.descriptors)):
            return Reference(plain, function.name(), wanted=function)
    spelled = name.replace(":", ".")
    bound = bind(function, call, _aten_operator(spelled) if "::" not in name else None)
    if bound is None:
        raise misfit_error(function, name, call)
    # With no folder, so that it is the same on every machine.
    return Reference(bound, bound.overload.name() if bound.overload else name.rpartition("/")[2])


def _derived(case: Case, call: Sequence[Named]) -> Reference:
    label = f"{case.name[:80]!r}"
    groups = aclnn.candidates(case.aclnn_name)
    if not groups:
        tried = f", nor aclnn_name {case.aclnn_name[:80]!r} in ATen" if case.aclnn_name else ""
        advice = "pass --reference, or --load its module"
        if case.api_type not in BUILT_IN_EXECUTORS:
            advice = (
                f"its executor {case.api_type[:80]!r} is not run, so pass --plugin or --reference"
            )
        raise InputError(f"name: unknown operator: {label} is not in torch{tried}; {advice}")
    call = [(name, value) for name, value in call if name not in aclnn.HARDWARE_ARGUMENTS]
    fits = next(filter(None, (best_fits(group, call) for group in groups)), [])
    if len(fits) != 1:
        options = [bound.function for bound in fits] or groups[0]
        listed = " or ".join(option.name() for option in options[:6])
        trouble = f"could be {listed}" if fits else f"suggests {listed}, but the inputs do not fit"
        raise InputError(f"aclnn_name: {case.aclnn_name} {trouble}; pass --reference")
    name = fits[0].function.name()
    return Reference(fits[0], name, f"the reference is {name}, derived from {case.aclnn_name}")


def misfit_error(function: Any, name: str, arguments: Sequence[Named]) -> InputError:
    if isinstance(function, Overload | Packet):
        takes = "; ".join(str(schema_of(each)) for each in overloads(function)[:3])
    else:
        signature = signature_of(function)
        takes = f"{name}({', '.join(signature.parameters if signature else [])})"
    given = ", ".join(f"{key}=_" if key else "_" for key, _ in arguments)
    return InputError(f"inputs: the arguments ({given}) do not fit {takes}")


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


def _aten_operator(name: str) -> Any:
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
    aten = _aten_operator(name)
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
