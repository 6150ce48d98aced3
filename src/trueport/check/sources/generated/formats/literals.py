"""The integers that a KernelBench problem writes down, each of which may be a size."""

import ast
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType

from trueport.check.sources.generated.formats.expressions import Expression
from trueport.errors import InputError

SIZES = "__sizes__"  # the global from which the rewritten code reads them

_SHAPE_IN_ARGUMENTS = {"rand", "randn", "zeros", "ones", "empty"}
_SHAPE_IN_TUPLE = {"randint", "full", "normal"}


@dataclass(frozen=True)
class _Literal:
    name: str
    node: ast.expr
    value: int


def parametrized(source: bytes, filename: str) -> tuple[CodeType, dict[str, int]]:
    """Code that looks each size up, so that what derives from it follows, and the sizes."""
    tree = ast.parse(source, filename)
    literals = list(_assigned(tree.body))
    for function in tree.body:
        if isinstance(function, ast.FunctionDef) and function.name == "get_inputs":
            literals += [*_assigned(function.body), *_shapes(function)]
        elif isinstance(function, ast.FunctionDef) and function.name == "get_init_inputs":
            literals += [*_assigned(function.body), *_returned(function)]
    last = {each.name: each for each in literals}
    names = {
        each.node: each.name if last[each.name] is each else f"{each.name}@{each.node.lineno}"
        for each in literals
    }

    class LookUp(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            if not isinstance(node, ast.expr) or node not in names:
                return self.generic_visit(node)
            table, key = ast.Name(SIZES, ast.Load()), ast.Constant(names[node])
            return ast.copy_location(ast.Subscript(table, key, ast.Load()), node)

    ast.fix_missing_locations(LookUp().generic_visit(tree))
    code = compile(tree, filename, "exec", dont_inherit=True)
    return code, {names[each.node]: each.value for each in literals}


def _assigned(body: list[ast.stmt]) -> Iterator[_Literal]:
    body[:] = [part for statement in body for part in _unchained(statement)]
    for statement in body:
        match statement:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                yield from _bound(target, value)


def _unchained(statement: ast.stmt) -> list[ast.stmt]:
    """`height = width = 8` names two sizes, which need not stay equal."""
    if not isinstance(statement, ast.Assign) or _integer(statement.value) is None:
        return [statement]
    return [
        ast.copy_location(ast.Assign([target], copy.deepcopy(statement.value)), statement)
        for target in statement.targets
    ]


def _bound(target: ast.expr, value: ast.expr) -> Iterator[_Literal]:
    match target, value:
        case ast.Tuple(targets), ast.Tuple(values) | ast.List(values):
            if len(targets) == len(values):
                for pair in zip(targets, values, strict=True):
                    yield from _bound(*pair)
        case ast.Name(name), _ if (number := _integer(value)) is not None:
            yield _Literal(name, value, number)
        case ast.Name(name), _:
            yield from _inside(name, value)


def _inside(name: str, node: ast.expr) -> Iterator[_Literal]:
    """Here a 1 is there to broadcast, and is no size."""
    match node:
        case _ if (number := _integer(node)) is not None:
            if number > 1:
                yield _Literal(name, node, number)
        case ast.Tuple(members) | ast.List(members):
            for at, member in enumerate(members):
                yield from _inside(f"{name}[{at}]", member)
        case ast.Dict(keys, values):
            for key, member in zip(keys, values, strict=True):
                if isinstance(key, ast.Constant):
                    yield from _inside(f"{name}[{key.value!r}]", member)
        case ast.BinOp(ast.Tuple() | ast.List() as repeated, ast.Mult()):
            yield from _inside(name, repeated)


def _shapes(function: ast.FunctionDef) -> Iterator[_Literal]:
    """In calls such as `torch.rand(8, 3)`, named after the variable that they go into."""
    variables = {
        node: statement.targets[0].id
        for statement in ast.walk(function)
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)
        for node in ast.walk(statement.value)
    }
    calls = [each for each in ast.walk(function) if isinstance(each, ast.Call) and _shape(each)]
    calls.sort(key=lambda call: (call.lineno, call.col_offset))
    owners = [variables.get(call) for call in calls]
    for at, (call, owner) in enumerate(zip(calls, owners, strict=True)):
        name = owner if owner and owners.count(owner) == 1 else f"input{at}"
        yield from _inside(f"{name}.shape", ast.Tuple(_shape(call)))


def _shape(call: ast.Call) -> list[ast.expr]:
    name = call.func.attr if isinstance(call.func, ast.Attribute) else ""
    if name not in _SHAPE_IN_ARGUMENTS | _SHAPE_IN_TUPLE:
        return []
    for each in [*call.args, *(keyword.value for keyword in call.keywords)]:
        if isinstance(each, ast.Tuple | ast.List):
            return each.elts
    return call.args if name in _SHAPE_IN_ARGUMENTS else []


def _returned(function: ast.FunctionDef) -> Iterator[_Literal]:
    if isinstance(last := function.body[-1], ast.Return) and last.value:
        yield from _inside("init_inputs", last.value)


def _integer(node: ast.expr) -> int | None:
    """The value of a literal, or of arithmetic on literals alone."""
    if not isinstance(node, ast.Constant | ast.BinOp):
        return None
    try:
        value = Expression(ast.unparse(node)).value({})
    except InputError:
        return None
    return value if type(value) is int else None
