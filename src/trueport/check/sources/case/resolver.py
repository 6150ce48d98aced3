"""Choosing the reference for a case."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from trueport.atk import aclnn
from trueport.atk.executor import BUILT_IN_EXECUTORS
from trueport.cases.model import Case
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
from trueport.check.sources.case import names
from trueport.check.sources.case.arguments import CaseArguments
from trueport.check.workers.worker import Worker
from trueport.errors import InputError
from trueport.tensors.arguments import Named
from trueport.torch_private import (
    Overload,
    Packet,
    overloads,
    schema_of,
)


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
    function = names.function_named(name, worker.code)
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
            kernel = bind_kernel(kernel, arguments.call, len(arguments.tensors)).function
        except BindingError:  # an executor may yet change the arguments
            kernel = overloads(kernel)[0]
    return kernel.name() if isinstance(kernel, Overload) else None


def _given(function: Any, name: str, arguments: CaseArguments) -> Reference:
    call = arguments.call + offered(function, dict(arguments.constructor))
    if is_module(function):
        call = arguments.constructor
    elif isinstance(function, Overload) and not bind(function, call):
        plain = bind(function.overloadpacket, call)
        if plain and bind_with_destinations(function, call, len(arguments.tensors)):
            return Reference(plain, function.name(), wanted=function)
    spelled = name.replace(":", ".")
    bound = bind(function, call, names.aten_operator(spelled) if "::" not in name else None)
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
        problem = f"could be {listed}" if fits else f"suggests {listed}, but the inputs do not fit"
        raise InputError(f"aclnn_name: {case.aclnn_name} {problem}; pass --reference")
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
