"""What the names of a Python file stand for, as far as that is known without running it."""

import ast
from collections import Counter

_LONGEST = 1 << 16


class Names:
    """Scopes are not told apart, so a name has a value only if the whole file binds it once."""

    def __init__(self, tree: ast.AST) -> None:
        self._imports: dict[str, str] = {}
        self._texts: dict[str, str | None] = {}
        self.assignments: list[tuple[str, ast.expr]] = []
        bindings = Counter[str]()
        for node in ast.walk(tree):
            match node:
                case ast.Import(names=names):
                    self._imports |= {each.asname: each.name for each in names if each.asname}
                case ast.ImportFrom(module=module, names=names):
                    self._imports |= {e.asname or e.name: f"{module}.{e.name}" for e in names}
                case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                    bindings[name] += 1
                case ast.Assign(targets=targets, value=value):
                    self.assignments += [(ast.unparse(target), value) for target in targets]
                case (
                    ast.AnnAssign(target=target, value=ast.expr() as value)
                    | ast.withitem(optional_vars=ast.expr() as target, context_expr=value)
                ):
                    self.assignments.append((ast.unparse(target), value))
        self._values = {name: value for name, value in self.assignments if bindings[name] == 1}

    def resolve(self, node: ast.expr) -> ast.expr:
        """What a name was given. Anything else stays as it is."""
        for _ in range(8):  # names may go round in a circle
            if not (isinstance(node, ast.Name) and node.id in self._values):
                break
            node = self._values[node.id]
        return node

    def dotted(self, node: ast.expr) -> str:
        """The full name, with imports and aliases followed. Empty if it is no name."""
        parts: list[str] = []
        while isinstance(node, ast.Attribute | ast.Name) and len(parts) < 8:
            value = self.resolve(node)
            node = value if isinstance(value, ast.Attribute | ast.Name) else node
            if isinstance(node, ast.Name):
                return ".".join([self._imports.get(node.id, node.id), *parts])
            parts.insert(0, node.attr)
            node = node.value
        return ".".join(["?", *parts]) if parts else ""

    def text(self, node: ast.expr | None) -> str | None:
        """None if it is not a constant string."""
        match node:
            case ast.Constant(value=str(text)):
                return text
            case ast.Name(id=name) if name in self._values:
                if name not in self._texts:
                    self._texts[name] = None  # should it use itself
                    self._texts[name] = self.text(self._values[name])
                return self._texts[name]
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return self._join([left, right])
            case ast.JoinedStr(values=values):
                return self._join(values)
            case ast.FormattedValue(value=value, conversion=-1, format_spec=None):
                known = self.resolve(value)
                return str(known.value) if isinstance(known, ast.Constant) else self.text(value)
        return None

    def items(self, node: ast.expr) -> list[ast.expr] | None:
        """None if it is not a collection that is written out."""
        match self.resolve(node):
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
                return items
            case ast.Dict(keys=[]) | ast.Call(func=ast.Name("set" | "tuple" | "list"), args=[]):
                return []
        return None

    def _join(self, nodes: list[ast.expr]) -> str | None:
        text = ""
        for piece in map(self.text, nodes):
            if piece is None or len(text) + len(piece) > _LONGEST:
                return None
            text += piece
        return text
