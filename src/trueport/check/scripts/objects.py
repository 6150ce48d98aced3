"""Live objects in a script: imported where they can be, and else defined there or stored."""

import ast
import functools
import inspect
import io
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

from trueport.check.scripts.literals import UnspellableError, dotted, file_of, literal, loading

_PLAIN = bool | int | float | complex | str | bytes | torch.dtype | torch.device | None
_Definition = ast.FunctionDef | ast.ClassDef | ast.Lambda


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
            self._classes |= dict.fromkeys(self._loadable(type(each)) for each in parts)
            self._stored.setdefault(id(value), value)
            return f"data[{list(self._stored).index(id(value))}]"
        if isinstance(value, functools.partial):
            spelled = map(self.spell, (value.func, value.args, value.keywords))
            return "functools.partial({}, *{}, **{})".format(*spelled)
        if inspect.ismethod(value):  # such as `apply`, of an autograd function
            return f"{self.spell(value.__self__)}.{dotted(value.__name__)}"
        if isinstance(value, ModuleType):
            return self._module(value)
        return self._imported(value) or self._defined(value)

    def _module(self, module: ModuleType) -> str:
        if module.__name__ == "__main__":  # importing it would start the search again
            raise UnspellableError
        top = module.__name__.partition(".")[0]
        if top not in ("torch", *sys.stdlib_module_names):
            lines = loading(file_of(module) or module.__name__)
            others = [each for each in _search_path() if repr(each) not in lines[0]]
            self._imports += [lines[0], *(f"sys.path.append({each!r})" for each in others)]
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

    def _defined(self, value: Any) -> str:
        """A function or a class, inside a function of its own with the names that it uses."""
        if id(value) not in self._definitions:
            maker = f"make_{len(self._definitions)}"
            self._definitions[id(value)] = maker, ""
            node, scope = _definition(value)
            names = dict.fromkeys(each.id for each in ast.walk(node) if isinstance(each, ast.Name))
            lines = [
                f"{name} = {self.spell(scope[name])}"
                for name in names
                if name in scope and scope[name] is not value
                if name != "torch" or scope[name] is not torch
            ]
            if isinstance(node, ast.Lambda):
                lines.append(f"return {ast.unparse(node)}")
            else:
                lines += [ast.unparse(node), f"return {node.name}"]
            body = textwrap.indent("\n".join(lines), "    ")
            self._definitions[id(value)] = maker, f"@functools.cache\ndef {maker}():\n{body}"
        return f"{self._definitions[id(value)][0]}()"

    def _loadable(self, kind: type) -> str:
        """The stored file knows a class that the script defines under its old name."""
        spelled, name = self.spell(kind), f"__main__.{kind.__qualname__}"
        return f"({spelled}, {name!r})" if kind.__module__ == "__main__" else spelled


def _definition(value: Any) -> tuple[_Definition, dict[str, Any]]:
    """Its syntax, and the values of the names around it."""
    if isinstance(value, type):
        members = (getattr(each, "__func__", each) for each in vars(value).values())
        methods = [each for each in map(inspect.unwrap, members) if isinstance(each, FunctionType)]
        return _syntax(value), _scope(vars(sys.modules[value.__module__]), methods)
    # Decorators make the wrapper again.
    inner = inspect.unwrap(value)
    function = inner if getattr(_syntax(inner), "decorator_list", ()) else value
    node = _syntax(function)
    return node, _scope(function.__globals__, [function])


def _scope(module: dict[str, Any], functions: list[FunctionType]) -> dict[str, Any]:
    """A global that has the name of a parameter or a local is none of the definition's business."""
    codes = [inner for each in functions for inner in _codes(each.__code__)]
    local = {name for each in codes for name in (*each.co_varnames, *each.co_cellvars)}
    local -= {name for each in codes for name in each.co_names}
    scope = {name: each for name, each in module.items() if name not in local}
    for function in functions:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        scope |= {name: cell.cell_contents for name, cell in cells}
    return scope


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in (each for each in code.co_consts if isinstance(each, CodeType)):
        yield from _codes(inner)


def _syntax(value: Any) -> _Definition:
    """Without annotations, whose names the script may lack."""
    if not isinstance(value, FunctionType | type):
        raise UnspellableError
    try:
        lines, start = inspect.findsource(_with_its_file(value))
        tree = ast.parse("".join(lines))
    except (OSError, SyntaxError, TypeError):
        raise UnspellableError from None
    found = next((each for each in ast.walk(tree) if _defines(each, value, start + 1)), None)
    if not isinstance(found, _Definition):
        raise UnspellableError
    for node in ast.walk(found):
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    return found


def _with_its_file(value: FunctionType | type) -> Any:
    """A function that cloudpickle has carried to a worker has lost it, but for its globals."""
    if isinstance(value, type) or value.__code__.co_filename != "<dynamic-code>":
        return value
    return value.__code__.replace(co_filename=value.__globals__.get("__file__", ""))


def _defines(node: ast.AST, value: FunctionType | type, line: int) -> bool:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        name = value.__name__ if isinstance(value, type) else value.__code__.co_name
        return node.name == name and line in [each.lineno for each in (node, *node.decorator_list)]
    if isinstance(node, ast.Lambda) and isinstance(value, FunctionType):
        code = value.__code__
        is_on_line = (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno)
        return is_on_line and _is_source_of(code, node)
    return False


def _is_source_of(code: CodeType, node: ast.Lambda) -> bool:
    """Lambdas may share a line, but not the columns of their bodies."""
    if sys.version_info >= (3, 11):
        starts = {(row, column) for row, _, column, _ in code.co_positions()}
        return (node.body.lineno, node.body.col_offset) in starts
    # Python 3.10 keeps no columns, so the candidate is compiled in a closure like the real one.
    again = compile(f"lambda {', '.join(code.co_freevars)}: {ast.unparse(node)}", "", "eval")
    for _ in range(2):
        again = [each for each in again.co_consts if isinstance(each, CodeType)][-1]
    return _instructions(again) == _instructions(code)


def _instructions(code: CodeType) -> list[object]:
    """Without the names of inner functions, which tell where the code stands."""
    constants = [
        _instructions(each) if isinstance(each, CodeType) else repr(each)
        for each in code.co_consts
        if "<locals>" not in str(each)
    ]
    return [code.co_code, code.co_names, code.co_varnames, constants]


def _search_path() -> list[str]:
    """The folders that pytest or PYTHONPATH has added, and that the user's imports may need."""
    folders = dict.fromkeys(Path(each).resolve() for each in sys.path)
    usual = [Path(each).resolve() for each in (sys.prefix, sys.base_prefix)]
    added = (each for each in folders if not any(map(each.is_relative_to, usual)))
    return [str(each) for each in added if each.is_dir() and not (each / "trueport").is_dir()]
