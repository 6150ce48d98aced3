"""The C++ signature that PyTorch's conventions give a schema."""

from dataclasses import dataclass

from trueport.layer.plan import Plan
from trueport.schema import Argument
from trueport.schema.model import LIST, OPTIONAL, Type

_VALUES = {
    "int": "int64_t",
    "float": "double",
    "bool": "bool",
    "str": "c10::string_view",
    "complex": "c10::complex<double>",
    "SymInt": "c10::SymInt",
    "DeviceIndex": "c10::DeviceIndex",
    **{
        name: f"at::{name}"
        for name in (
            *("Tensor", "Scalar", "ScalarType", "Layout", "MemoryFormat", "Device", "Storage"),
            *("Stream", "Generator", "QScheme", "Dimname"),
        )
    },
}
_ARGUMENTS = {
    "Tensor": "const at::Tensor&",
    "Scalar": "const at::Scalar&",
    "Tensor?": "const std::optional<at::Tensor>&",
    "Scalar?": "const std::optional<at::Scalar>&",
    "Tensor[]": "at::TensorList",
    "Tensor?[]": "const c10::List<std::optional<at::Tensor>>&",
    "int[]": "at::IntArrayRef",
    "int[]?": "at::OptionalIntArrayRef",
    "SymInt[]": "c10::SymIntArrayRef",
    "SymInt[]?": "at::OptionalSymIntArrayRef",
}
_MUTABLE = "at::Tensor&"


@dataclass(frozen=True)
class Signature:
    parameters: list[str]
    result: str
    returns_arguments: bool

    def __str__(self) -> str:
        return f"{self.result}({', '.join(self.parameters)})"


def typed_signature(plan: Plan) -> Signature | None:
    """None if the schema has no C++ form that the dispatcher can call."""
    schema, chosen = plan.schema, plan.options.types
    if schema.more_arguments or schema.more_results:
        return None
    written = "const at::Tensor&" if "const-ref" in plan.options else _MUTABLE
    parameters = [chosen.get(arg.name) or _parameter(arg, written) for arg in schema.arguments]
    returns_arguments = any(result.is_written for result in schema.results)
    if returns_arguments:
        handed_back = [position for position in plan.handed_back if position is not None]
        results = [parameters[position] for position in handed_back]
        if len(results) < len(schema.results) or not _is_callable(parameters, handed_back):
            return None
    else:
        results = [_value(result.type, "std::vector") for result in schema.results]
    if not all([*parameters, *results]):
        return None
    result = results[0] if len(results) == 1 else f"std::tuple<{', '.join(results)}>"
    result = chosen.get("return") or (result if results else "void")
    return Signature(parameters, result, returns_arguments)


def _is_callable(parameters: list[str], handed_back: list[int]) -> bool:
    """The dispatcher returns references only to the first argument, or to the last ones."""
    if not all(parameters[position].endswith("Tensor&") for position in handed_back):
        return False
    return handed_back in ([0], list(range(len(parameters) - len(handed_back), len(parameters))))


def _parameter(argument: Argument, written: str) -> str:
    if argument.is_written and argument.type.name == "Tensor":
        return written
    spelling = "".join(letter for letter in str(argument.type.unmarked) if not letter.isdigit())
    return _ARGUMENTS.get(spelling) or _value(argument.type, "at::ArrayRef")


def _value(type_: Type, list_template: str) -> str:
    """Empty if there is no C++ form."""
    if type_.name not in (LIST, OPTIONAL):
        return _VALUES.get(type_.name, "")
    element = _value(type_.parameters[0], list_template)
    if type_.name == OPTIONAL:
        return element and f"std::optional<{element}>"
    if element == "bool":
        return f"std::array<bool, {type_.size}>" if type_.size else ""
    is_flat = not type_.parameters[0].parameters and element != "c10::string_view"
    return f"{list_template}<{element}>" if element and is_flat else ""
