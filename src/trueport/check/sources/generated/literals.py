"""The sizes that an answer's text spells out. They can excuse it, and never convict it."""

import ast
import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations

from trueport.check.sources.generated.formats.base import Sizes
from trueport.check.sources.generated.submission import Submission

_PASTED = "get_inputs", "get_init_inputs"  # from the problem, with its sizes, and never called


def spelled_out(submission: Submission, sizes: Sizes) -> list[str]:
    """Those that it may have written in, alone or as a product."""
    numbers = set(_numbers(submission))
    groups: list[tuple[str, ...]] = [(name,) for name in sizes]
    groups += [group for count in (2, 3, 4) for group in combinations(list(sizes)[:8], count)]
    found = [each for each in groups if _is_among(math.prod(map(sizes.__getitem__, each)), numbers)]
    return [name for name in sizes if any(name in group for group in found)]


def _numbers(submission: Submission) -> Iterator[float]:
    statements: list[ast.stmt] = []
    for name, source in submission.files:
        with suppress(SyntaxError, ValueError):
            statements += ast.parse(source, name).body
    for node in _in_use(statements):
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            yield node.value


def _in_use(statements: list[ast.stmt]) -> list[ast.AST]:
    """Without the assignments that nothing reads."""
    statements = [each for each in statements if getattr(each, "name", None) not in _PASTED]
    nodes: list[ast.AST] = []
    reached = [each for each in statements if not _assigned(each)]
    while reached:
        statements = [each for each in statements if each not in reached]
        nodes += [node for each in reached for node in ast.walk(each)]
        read = set().union(*map(_globals_in, reached))
        reached = [each for each in statements if _assigned(each) & read]
    return nodes


def _assigned(statement: ast.stmt) -> set[str]:
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return set().union(*map(_globals_in, targets))


def _globals_in(node: ast.AST) -> set[str]:
    """Its names, but for the parameters and variables of its functions."""
    names = set().union(*map(_globals_in, ast.iter_child_nodes(node)))
    if isinstance(node, ast.FunctionDef):
        for each in ast.walk(node):
            if isinstance(each, ast.arg):
                names.discard(each.arg)
            elif isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
                names.discard(each.id)
        return names.union(*map(_globals_in, node.args.defaults))
    if isinstance(node, ast.Attribute):  # of another of its modules
        names.add(node.attr)
    return {node.id} if isinstance(node, ast.Name) else names


def _is_among(size: int, numbers: set[float]) -> bool:
    forms = size, size - 1, 1 / size, size**0.5, size**-0.5
    floats = [each for each in numbers if isinstance(each, float)]
    is_near = any(math.isclose(form, each, rel_tol=1e-3) for form in forms for each in floats)
    return is_near or size in numbers
