"""Live objects in a script: imported where they can be, and else defined there or stored."""

import ast
import functools
import inspect
import io
import sys
import textwrap
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

from trueport.check.scripts.literals import UnspellableError, dotted, file_of, literal, loading

_PLAIN = bool | int | float | complex | str | bytes | torch.dtype | torch.device | None


class Objects:
    def __init__(self) -> None:
        self._imports: list[str] = []
        self._definitions: dict[int, tuple[str, str]] = {}  # each maker's name and source
        self._stored: dict[int, Any] = {}
        self._classes: dict[str, None] = {}

    def lines(self) -> list[str]:
        """What the expressions so far need."""
        lines = [*self._imports, *(f"\n\n{text}\n" for _, text in self._definitions.values())]
        load = 'data = torch.load(pathlib.Path(__file__).with_suffix(".pt"))'
        if self._classes:
            lines.append(f"torch.serialization.add_safe_globals([{', '.join(self._classes)}])")
        return lines + [load] * bool(self._stored)

    def data(self) -> bytes:
        """The file that the script loads, if it needs one."""
        file = io.BytesIO()
        try:
            torch.save(list(self._stored.values()), file)
        except Exception as error:  # a module may hold anything
            raise UnspellableError from error
        return file.getvalue() if self._stored else b""

    def spell(self, value: Any) -> str:
        if isinstance(value, _PLAIN):
            return literal(value)
        if type(value) in (list, tuple):
            return f"{type(value).__name__}([{', '.join(map(self.spell, value))}])"
        if type(value) is dict:
            return f"dict({self.spell(list(value.items()))})"
        if isinstance(value, torch.Tensor | torch.nn.Module):
            parts = value.modules() if isinstance(value, torch.nn.Module) else ()
            self._classes |= dict.fromkeys(self.spell(type(each)) for each in parts)
            self._stored.setdefault(id(value), value)
            return f"data[{list(self._stored).index(id(value))}]"
        if isinstance(value, functools.partial):
            spelled = map(self.spell, (value.func, value.args, value.keywords))
            return "functools.partial({}, *{}, **{})".format(*spelled)
        if isinstance(value, ModuleType):
            return self._module(value)
        return self._imported(value) or self._defined(value)

    def _module(self, module: ModuleType) -> str:
        if module.__name__ == "__main__":  # importing it would start the search again
            raise UnspellableError
        top = module.__name__.partition(".")[0]
        if top not in ("torch", *sys.stdlib_module_names):
            lines = loading(file_of(module) or module.__name__)
            self._imports += lines[:1]
            return lines[-1]
        return (
            module.__name__ if top == "torch" else f"importlib.import_module({module.__name__!r})"
        )

    def _imported(self, value: Any) -> str | None:
        if callable(value) and (name := torch.overrides.resolve_name(value)):
            return dotted(name.replace("aten.", "torch.ops.aten.", name.startswith("aten.")))
        module = sys.modules.get(getattr(value, "__module__", None) or "")
        name = getattr(value, "__qualname__", "")
        found = functools.reduce(
            lambda owner, part: getattr(owner, part, None), name.split("."), module
        )
        if module is None or module.__name__ == "__main__" or found is not value:
            return None
        return f"{self._module(module)}.{dotted(name)}"

    def _defined(self, function: Any) -> str:
        """Inside a function of its own, with the names that it uses."""
        if not isinstance(function, FunctionType):
            raise UnspellableError
        if id(function) not in self._definitions:
            maker = f"make_{len(self._definitions)}"
            self._definitions[id(function)] = maker, ""
            cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            used = {
                name: function.__globals__[name]
                for name in _names(function.__code__)
                if name in function.__globals__
            }
            used |= {name: cell.cell_contents for name, cell in cells}
            lines = [
                f"{name} = {self.spell(each)}"
                for name, each in used.items()
                if each is not function and (name, each) != ("torch", torch)
            ]
            body = "\n".join([*lines, *_source(function)])
            text = f"@functools.cache\ndef {maker}():\n{textwrap.indent(body, '    ')}"
            self._definitions[id(function)] = maker, text
        return f"{self._definitions[id(function)][0]}()"


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in (each for each in code.co_consts if isinstance(each, CodeType)):
        yield from _names(inner)


def _source(function: FunctionType) -> list[str]:
    """Its definition, and the line that returns it."""
    code = function.__code__
    try:
        tree = ast.parse("".join(inspect.findsource(function)[0]))
    except (OSError, SyntaxError):
        raise UnspellableError from None
    # Lambdas may share a line, but not the columns of their bodies.
    starts = {(line, column) for line, _, column, _ in code.co_positions()}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            if code.co_name == "<lambda>" and (node.body.lineno, node.body.col_offset) in starts:
                return [f"return {ast.unparse(node)}"]
        elif isinstance(node, ast.FunctionDef) and (node.name, node.lineno) == (
            code.co_name,
            code.co_firstlineno,
        ):
            node.returns = None
            for parameter in (each for each in ast.walk(node) if isinstance(each, ast.arg)):
                parameter.annotation = None
            return [ast.unparse(node), f"return {node.name}"]
    raise UnspellableError
