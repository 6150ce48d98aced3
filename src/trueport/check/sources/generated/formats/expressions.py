"""Arithmetic and comparisons on sizes, as data files write them. Nothing is handed to `eval`."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from trueport.backports import ignoring_warnings
from trueport.errors import InputError

MOST_CHARACTERS = 500
MOST_DEPTH = 50
MOST_BITS = 64

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_STRUCTURE = ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.And, ast.Or, ast.Name, ast.Load


class Expression:
    """Raises InputError for text that is no Python expression, or is over a limit."""

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        if len(self.text) > MOST_CHARACTERS:
            raise self._error(f"is longer than {MOST_CHARACTERS} characters")
        try:
            with ignoring_warnings():
                self._tree = ast.parse(self.text, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._error("is not an expression") from None
        nodes = list(ast.walk(self._tree))
        self.names = {each.id for each in nodes if isinstance(each, ast.Name)}
        #: False if it needs more than numbers, as `indptr[-1].item()` does.
        self.is_arithmetic = all(map(_is_arithmetic, nodes))

    def value(self, sizes: Mapping[str, int]) -> int | float:
        if not self.is_arithmetic:
            raise self._error("is more than arithmetic and comparisons")
        if unknown := self.names - sizes.keys():
            raise self._error(f"names {min(unknown)}, which is not known")
        try:
            return self._value(self._tree, sizes, MOST_DEPTH)
        except ZeroDivisionError:
            raise self._error("divides by zero") from None
        except OverflowError:
            raise self._error(f"needs more than {MOST_BITS} bits") from None
        except (TypeError, ValueError):
            raise self._error("has no real value") from None

    def _value(self, node: ast.expr, sizes: Mapping[str, int], depth: int) -> int | float:
        if not depth:
            raise self._error(f"is nested more than {MOST_DEPTH} deep")

        def of(child: ast.expr) -> int | float:
            return self._value(child, sizes, depth - 1)

        result: Any
        match node:
            case ast.Constant(result):
                pass
            case ast.Name(name):
                result = sizes[name]
            case ast.UnaryOp(kind, operand):
                result = _OPERATORS[type(kind)](of(operand))
            case ast.BinOp(left, kind, right):
                first, second = of(left), of(right)
                if isinstance(kind, ast.Pow | ast.LShift) and second > MOST_BITS:
                    raise OverflowError
                result = _OPERATORS[type(kind)](first, second)
            case ast.BoolOp(kind, operands):
                for operand in operands:
                    if bool(result := of(operand)) == isinstance(kind, ast.Or):
                        break
            case ast.Compare(left, kinds, rights):
                steps = zip(kinds, [left, *rights], rights, strict=False)
                result = all(_OPERATORS[type(step)](of(a), of(b)) for step, a, b in steps)
        if not -(1 << MOST_BITS) < result < 1 << MOST_BITS:
            raise OverflowError
        return result  # type: ignore[no-any-return]

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self.text[:80]!r} {problem}")


def _is_arithmetic(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float)
    return isinstance(node, _STRUCTURE) or type(node) in _OPERATORS
