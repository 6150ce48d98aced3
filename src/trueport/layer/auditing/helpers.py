"""The helpers of our own files, whose meaning the rules take for granted."""

from collections.abc import Iterator

from trueport.layer.auditing.reader import Function, LayerFile, functions_of
from trueport.layer.cpp.file import helpers
from trueport.layer.ledger import finding
from trueport.report import Finding
from trueport.schema.cpp.syntax import flatten, parse_cpp


def check_helpers(layer: LayerFile) -> Iterator[Finding]:
    if not layer.format:
        return
    bodies = [function.body for functions in layer.functions.values() for function in functions]
    used = {node.word for body in bodies for node in flatten(body)}
    for part in ("writes", "views"):
        generated = functions_of(parse_cpp(helpers(part, layer.format), part).nodes)
        for name, wanted in generated.items():
            found = layer.functions.get(name, [])
            forms = list(map(_form, wanted))
            if name in used and list(map(_form, found)) != forms:
                changed = [function for function in found if _form(function) not in forms]
                line = next((function.line for function in (*changed, *found)), 1)
                message = f"the helper {name} is not as it was generated"
                yield finding("edited-helper", "error", name, message, layer.at(line))


def _form(function: Function) -> list[tuple[str, str, int]]:
    """All that matters of a function. A formatter may split its messages."""
    nodes = [*(node for part in function.parameters for node in part), *function.body]
    return [
        (node.kind, node.text, sum(child.kind != "string" for child in node.children))
        for node in flatten(nodes)
        if node.kind != "string"
    ]
