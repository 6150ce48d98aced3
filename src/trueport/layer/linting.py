"""`trueport layer lint`: the faults that a schema shows without being run."""

import re
from collections.abc import Iterator, Sequence

from trueport.layer.ledger import Ledger, finding
from trueport.layer.plan import may_alias
from trueport.layer.sources import Paths, gather
from trueport.report import Finding, Report
from trueport.report.model import Severity
from trueport.schema import Schema

_DESTINATION = re.compile(r"(out|output|outputs|result|dst|dest)_?\d*")
_IN_PLACE_NAME = re.compile(
    r".*[^_]_|__i(add|sub|mul|(true|floor)?div|mod|pow|and|x?or|[lr]shift)__"
)
# torch.compile has rules of its own for PyTorch's operators.
_BUILT_IN = ("aten", "prim", "prims")
_WRITABLE = ("Tensor", "Tensor?", "Tensor[]", "Tensor?[]", "Tensor[]?", "Tensor?[]?")


def lint(schemas: Paths = (), *, namespace: str | None = None, load: Paths = ()) -> Report:
    """Judge the schemas of some files or, with no file, of the loaded `namespace`."""
    ledger, reading = Ledger(), gather(schemas, namespace, load)
    ledger.admit_unread(reading)
    for schema in distinct(reading.schemas, ledger, keep_rivals=True):
        found = [
            *broken_marks(schema, "error"),
            *_missing_marks(schema),
            *_refused_by_compiler(schema),
        ]
        ledger.judge(schema.full_name, schema.position, found)
    return ledger.report()


def distinct(
    schemas: Sequence[Schema], ledger: Ledger, keep_rivals: bool = False
) -> Iterator[Schema]:
    """Each schema once. A rival is another schema under a name that is taken."""
    first: dict[str, Schema] = {}
    for schema in dict.fromkeys(schemas):
        earlier = first.setdefault(schema.full_name, schema)
        if earlier is not schema:
            outcome = "" if keep_rivals else ", which is the one used"
            message = f"is defined differently at {earlier.position}{outcome}"
            name, at = schema.full_name, schema.position
            ledger.add(finding("duplicate-operator", "warning", name, message, at))
        if earlier is schema or keep_rivals:
            yield schema


def broken_marks(schema: Schema, severity: Severity) -> Iterator[Finding]:
    name, at = schema.full_name, schema.position
    for result in schema.results:
        is_matched = any(may_alias(result, argument) for argument in schema.arguments)
        if result.marks and not is_matched and "*" not in result.alias_sets:
            message = f"the result {result} has an alias set that no argument has"
            yield finding("unmatched-alias", severity, name, message, at)
    for argument in schema.arguments:
        if argument.marks and not argument.type.holds_tensors:
            message = f"{argument} has an alias mark and holds no tensor"
            yield finding("mark-on-non-tensor", "warning", name, message, at)


def unmarked_destinations(schema: Schema) -> list[str]:
    """A backward operator reads the output of its forward, so a name says nothing there."""
    if re.search("backward|bwd|grad", schema.name):
        return []
    return [
        argument.name
        for argument in schema.arguments
        if argument.type.holds_tensors
        and not argument.is_written
        and _DESTINATION.fullmatch(argument.name)
    ]


def _missing_marks(schema: Schema) -> Iterator[Finding]:
    name, at = schema.full_name, schema.position
    tensors = [argument for argument in schema.arguments if argument.type.holds_tensors]
    if not tensors or any(argument.is_written for argument in tensors):
        return
    if _IN_PLACE_NAME.fullmatch(schema.name):
        message = "is named as an in-place operator, and marks no tensor as written"
        yield finding("underscore-without-write", "warning", name, message, at)
    if not (schema.results or schema.more_results):
        message = (
            "takes tensors, returns nothing and marks no write, so it claims to have no effect"
        )
        if suspects := unmarked_destinations(schema):
            message += f"; look at {', '.join(suspects)}"
        yield finding("unmarked-write", "warning", name, message, at)


def _refused_by_compiler(schema: Schema) -> Iterator[Finding]:
    if schema.namespace in _BUILT_IN or schema.is_composite:  # a composite is traced through
        return
    if cause := _refused_form(schema):
        message = f"torch.compile refuses {cause}"
        yield finding("compile-refuses", "warning", schema.full_name, message, schema.position)


def _refused_form(schema: Schema) -> str | None:
    written = [argument for argument in schema.arguments if argument.is_written]
    # These tags promise that the results are the written arguments.
    for result in () if written and schema.tags & {"inplace", "out"} else schema.results:
        if result.marks:
            return f"a result with an alias mark: {result}"
        if written and str(result.type) not in ("Tensor", "None", "NoneType"):
            return f"a writing operator whose result is not a plain Tensor: {result}"
    for argument in written:
        if str(argument.type.unmarked) not in _WRITABLE:
            return f"a write to {argument}"
    for argument in () if written else schema.arguments:
        if argument.marks:
            return f"an alias mark on an operator that writes nothing: {argument}"
    return None
