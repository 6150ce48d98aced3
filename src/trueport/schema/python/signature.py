"""The schema that `torch.library.custom_op` takes from a function's annotations."""

import ast
import json
from collections.abc import Collection

from trueport.schema.python.names import Names

_TYPES = {
    "Tensor": "Tensor",
    "int": "SymInt",
    "float": "float",
    "bool": "bool",
    "str": "str",
    "Number": "Scalar",
    "dtype": "ScalarType",
    "device": "Device",
}


class UnknownError(Exception):
    """The message says what only running the file would tell."""


def signature(
    function: ast.FunctionDef, written: Collection[str] | None, tags: Collection[str], names: Names
) -> str:
    """`(arguments) -> results`. If `written` is None, every tensor is."""
    given = function.args
    if given.posonlyargs or given.vararg or given.kwarg:
        raise UnknownError("the function's parameters have no schema")
    defaults = [
        *[None] * (len(given.args) - len(given.defaults)),
        *given.defaults,
        *given.kw_defaults,
    ]
    arguments, marked = [], []
    for at, parameter in enumerate([*given.args, *given.kwonlyargs]):
        kind = _type(parameter.annotation, names)
        if kind.startswith("Tensor") and (written is None or parameter.arg in written):
            kind = kind.replace("Tensor", f"Tensor(a{at}!)")
            marked.append(kind)
        arguments += ["*"] * (at == len(given.args))
        default = defaults[at]
        value = "" if default is None else f"={_default(default, names)}"
        arguments.append(f"{kind} {parameter.arg}{value}")
    returns_written = "inplace" in tags or "out" in tags
    results = f"({', '.join(marked)})" if returns_written else _results(function.returns, names)
    return f"({', '.join(arguments)}) -> {results}"


def _results(node: ast.expr | None, names: Names) -> str:
    kind = _type(node, names)
    return "()" if kind == "None" else kind


def _type(node: ast.expr | None, names: Names) -> str:
    match node and names.resolve(node):
        case ast.Constant(value=None):
            return "None"
        case ast.Constant(value=str(text)):
            try:
                return _type(ast.parse(text, mode="eval").body, names)
            except (SyntaxError, ValueError):
                raise UnknownError("an annotation is not a type") from None
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return _union([_type(left, names), _type(right, names)])
        case ast.Subscript(value=generic, slice=inner):
            parts = inner.elts if isinstance(inner, ast.Tuple) else [inner]
            kinds = [_type(part, names) for part in parts]
            match names.dotted(generic).rpartition(".")[2], kinds:
                case "Optional", [kind]:
                    return f"{kind}?"
                case "Union", _:
                    return _union(kinds)
                case "list" | "List" | "Sequence", [kind]:
                    return f"{kind}[]"
                case "tuple" | "Tuple", _:
                    return f"(({kinds[0]}))" if len(kinds) == 1 else f"({', '.join(kinds)})"
        case ast.Name() | ast.Attribute() as name:
            if known := _TYPES.get(names.dotted(name).rpartition(".")[2]):
                return known
    raise UnknownError("an annotation is missing, or is a type of another file")


def _union(kinds: list[str]) -> str:
    match [kind for kind in kinds if kind != "None"]:
        case [kind]:
            return f"{kind}?" if "None" in kinds else kind
        case others if set(others) == {"SymInt", "float", "bool"}:
            return "Scalar?" if "None" in kinds else "Scalar"
    raise UnknownError("an annotation is a union with no schema")


def _default(node: ast.expr, names: Names) -> str:
    match names.resolve(node):
        case ast.Constant(value=str(text)):
            return json.dumps(text, ensure_ascii=False)
        case ast.Constant(value=None | int() | float() as value):
            return str(value)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return f"-{_default(operand, names)}"
        case ast.Attribute(attr=name) as dtype if names.dotted(dtype) == f"torch.{name}":
            return name
    raise UnknownError("a default is not a constant of this file")
