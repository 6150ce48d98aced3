"""Choosing the reference and the kernel for a case."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch

from trueport.atk import aclnn
from trueport.atk.executor import BUILT_IN_EXECUTORS
from trueport.atk.plugins.loader import Plugins
from trueport.cases.model import Case
from trueport.check.operators import names
from trueport.check.operators.arguments import Arguments
from trueport.check.operators.binding import (
    Bound,
    best_fits,
    bind,
    bind_with_destinations,
    signature_of,
)
from trueport.check.operators.loading import UserCode
from trueport.check.plan import Plan
from trueport.check.settings import Settings
from trueport.errors import InputError
from trueport.tensors.arguments import Named
from trueport.torch_private import (
    Overload,
    Packet,
    find_operator,
    operator_behind,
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
    planner: Callable[[str], Plan] | None = None  # takes the name; for what is no plain function

    @classmethod
    def planned(cls, name: str, note: str, planner: Callable[[str], Plan]) -> "Reference":
        return cls(Bound(None, (), {}), name, note, planner=planner)

    @property
    def is_stock(self) -> bool:
        return self.bound.function is not None and self.name.startswith(("aten::", "torch."))


class Resolver:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.user = UserCode()
        for library in settings.load:
            self.user.load("--load", library)
        self.plugins = Plugins(settings.plugin)
        specs = {"--kernel": settings.kernel, "--reference": settings.reference}
        # Functions first: their modules may register the operator that the other flag names.
        found = {
            flag: self._find(flag, spec)
            for flag, spec in sorted(specs.items(), key=lambda item: "::" in (item[1] or ""))
            if spec
        }
        self.kernel, self._reference = found.get("--kernel"), found.get("--reference")

    def reference(self, case: Case, arguments: Arguments) -> Reference:
        if self.settings.reference:
            return _given(self._reference, self.settings.reference, arguments)
        name = case.name
        if case.api_type == "tensor" and not name.startswith("torch.Tensor."):
            name = f"torch.Tensor.{name.rpartition('.')[2]}"
        function = names.resolve(name, self.user)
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

    def bind_kernel(self, arguments: Sequence[Named], slots: int, function: Any = None) -> Bound:
        function = function or self.kernel
        bound = bind(function, arguments) or bind_with_destinations(function, arguments, slots)
        if bound is None:
            raise _misfit(function, self.settings.kernel or "the operator", arguments)
        return bound

    def bind_with_extras(
        self, call: Sequence[Named], extras: Mapping[str, Any], slots: int
    ) -> Bound:
        """The kernel also gets those extras that it asks for by name."""
        asks = isinstance(self.kernel, Overload | Packet) or signature_of(self.kernel)
        others = {name: each for name, each in extras.items() if asks and name not in dict(call)}
        return self.bind_kernel([*call, *offered(self.kernel, others)], slots)

    def bind_reference(self, call: Sequence[Named]) -> Bound | None:
        """What `--reference` names, for arguments other than the case's own."""
        if not self.settings.reference:
            return None
        bound = None if is_module(self._reference) else bind(self._reference, call)
        if bound is None:
            raise _misfit(self._reference, self.settings.reference, call)
        return bound

    def kernel_name(self, call: Sequence[Named], slots: int) -> str | None:
        """That of its schema, if it has one."""
        function = self.kernel
        if isinstance(function, Packet):
            function = overloads(function)[0]
            with suppress(InputError):
                function = self.bind_kernel(call, slots).function
        return function.name() if isinstance(function, Overload) else None

    def _find(self, flag: str, spec: str) -> Any:
        if "::" not in spec:
            return operator_behind(self.user.function(flag, spec))
        operator = find_operator(spec)
        if operator is None:
            raise InputError(f"{flag} {spec}: no such operator; --load names its library")
        return operator


def is_module(function: Any) -> bool:
    return inspect.isclass(function) and issubclass(function, torch.nn.Module)


def offered(function: Any, extras: dict[str, Any]) -> list[Named]:
    """Those of a module's settings and weights that a function asks for by name."""
    if isinstance(function, Overload | Packet):
        schemas = map(schema_of, overloads(function))
        wanted = {argument.name for schema in schemas for argument in schema.arguments}
    else:
        signature = signature_of(function)
        wanted = set(signature.parameters if signature else extras)
    return [(name, value) for name, value in extras.items() if name in wanted]


def _given(function: Any, name: str, arguments: Arguments) -> Reference:
    call = arguments.call + offered(function, dict(arguments.constructor))
    if is_module(function):
        call = arguments.constructor
    elif isinstance(function, Overload) and not bind(function, call):
        plain = bind(function.overloadpacket, call)
        if plain and bind_with_destinations(function, call, len(arguments.tensors)):
            return Reference(plain, function.name(), wanted=function)
    spelled = name.replace(":", ".")
    bound = bind(function, call, names.aten_twin(spelled) if "::" not in name else None)
    if bound is None:
        raise _misfit(function, name, call)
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


def _misfit(function: Any, name: str, arguments: Sequence[Named]) -> InputError:
    if isinstance(function, Overload | Packet):
        takes = "; ".join(str(schema_of(each)) for each in overloads(function)[:3])
    else:
        signature = signature_of(function)
        takes = f"{name}({', '.join(signature.parameters if signature else [])})"
    given = ", ".join(f"{key}=_" if key else "_" for key, _ in arguments)
    return InputError(f"inputs: the arguments ({given}) do not fit {takes}")
