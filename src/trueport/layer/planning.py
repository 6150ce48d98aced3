"""Choosing the operators that get a kernel, and warning of the traps on the way."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from trueport.layer import aten
from trueport.layer.ledger import Ledger, finding
from trueport.layer.linting import broken_marks, distinct, unmarked_destinations
from trueport.layer.options import Choices, OptionTable
from trueport.layer.plan import Plan, make_plan
from trueport.report import Finding
from trueport.report.text import listed
from trueport.schema import Schema


@dataclass
class Selection:
    plans: list[Plan] = field(default_factory=list)
    excluded: list[Schema] = field(default_factory=list)
    ledger: Ledger = field(default_factory=Ledger)


def select(
    schemas: Sequence[Schema],
    exclude: Iterable[str],
    options: OptionTable | None,
    reason_to_leave: Callable[[Plan], str | None] = lambda plan: None,
) -> Selection:
    choices, selection = Choices(schemas, exclude, options), Selection()
    ledger = selection.ledger
    left: dict[str, list[Schema]] = {}
    for schema in distinct(schemas, ledger):
        plan, name, at = (
            make_plan(schema, choices.words_for(schema)),
            schema.full_name,
            schema.position,
        )
        if not plan.has_work:
            continue
        if choices.excludes(schema):
            selection.excluded.append(schema)
            note = finding("excluded", "note", name, "gets no kernel, as asked", at)
            ledger.judge(name, at, [note], skipped=True)
        elif reason := _special_reason(plan) or reason_to_leave(plan):
            left.setdefault(reason, []).append(schema)
        else:
            selection.plans.append(plan)
            ledger.judge(name, at, _traps(plan))
    for reason, group in left.items():
        names = [schema.local_name for schema in group]
        message = f"{reason}: {listed(names)}"
        note = finding(
            "left-alone", "note", group[0].full_name, message, group[0].position, len(group)
        )
        for schema in group:
            ledger.judge(schema.full_name, schema.position, [note], skipped=True)
    ledger.add(*_general_traps(selection.plans))
    return selection


def _special_reason(plan: Plan) -> str | None:
    is_special = aten.is_special(plan.schema)
    return "PyTorch treats these by hand, against their marks" if is_special else None


def _traps(plan: Plan) -> Iterator[Finding]:
    schema = plan.schema
    if schema.namespace == "aten":  # its composite kernels call other operators, which track
        return
    name, at = schema.full_name, schema.position
    yield from broken_marks(schema, "warning")
    if schema.is_composite and not plan.falls_through:
        message = "its kernel is on CompositeImplicitAutograd, so calls bypass the layer"
        yield finding("composite-bypass", "warning", name, message, at)
    suspects = [each for each in unmarked_destinations(schema) if each not in plan.options.writes]
    if suspects and "checked" not in plan.options:
        message = f"{', '.join(suspects)} may be written, by its name, and has no write mark"
        yield finding("hidden-write", "warning", name, message, at)


def _general_traps(plans: list[Plan]) -> Iterator[Finding]:
    """What may be true of many operators is said once."""
    foreign = [plan for plan in plans if plan.schema.namespace != "aten"]
    if exposed := [plan.schema for plan in foreign if _has_unchecked_tensors(plan)]:
        names = listed([schema.local_name for schema in exposed])
        message = f"the layer would hide an undeclared write to an unmarked tensor of {names}"
        first = exposed[0]
        yield finding(
            "hidden-write", "warning", first.namespace, message, first.position, len(exposed)
        )
    unknown = [p.schema for p in foreign if p.schema.is_composite is None and not p.falls_through]
    if unknown:
        message = (
            "the source does not say whether a kernel is composite, and such a one would bypass "
            "the layer. Pass --load to find out"
        )
        first = unknown[0]
        yield finding(
            "composite-bypass", "note", first.namespace, message, first.position, len(unknown)
        )


def _has_unchecked_tensors(plan: Plan) -> bool:
    return "checked" not in plan.options and any(
        argument.type.holds_tensors and not argument.marks and position not in plan.writes
        for position, argument in enumerate(plan.schema.arguments)
    )
