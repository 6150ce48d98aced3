"""`trueport.layer.install`: the layer for a loaded library, with no compiler."""

import warnings
from collections.abc import Callable, Iterable

from typing_extensions import Self

from trueport.layer.options import OptionTable
from trueport.layer.plan import Plan
from trueport.layer.planning import select
from trueport.layer.sources import gather
from trueport.report import Finding, Report
from trueport.report.text import listed, printable


class Installation:
    """The kernels that one call of `install` registered. They stay until `uninstall`."""

    def __init__(self, operators: tuple[str, ...], report: Report, undo: Callable[[], None]):
        self.operators = operators
        self.report = report
        _undo[self] = undo

    def uninstall(self) -> None:
        """Put back what was there before. A second call does nothing."""
        if undo := _undo.pop(self, None):
            undo()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.uninstall()


# torch drops a registration when its Library is collected, and callers seldom keep the result.
_undo: dict[Installation, Callable[[], None]] = {}


def install(
    namespace: str, *, exclude: Iterable[str] = (), options: OptionTable | None = None
) -> Installation:
    """Give the loaded operators of `namespace` their version bumps and view records.

    `exclude` and the keys of `options` are operator names, which may hold `*`. The warnings of the
    report are also issued as Python warnings. Raises InputError.
    """
    schemas = gather((), namespace).schemas
    from trueport.layer import live

    def reason_to_leave(plan: Plan) -> str | None:
        schema = plan.schema
        # Kernels from torchgen and PyTorch's stock one miss what is not returned.
        if live.has_kernel(schema) and (live.is_from_python(schema) or not plan.unreturned_writes):
            return "these have a kernel in the layer already"
        if schema.namespace == "aten" and schema.is_composite:
            return "these are made of other operators, which do the bookkeeping"
        return None

    selection = select(schemas, exclude, options, reason_to_leave)
    report = selection.ledger.report()
    _warn(report)  # first, so that a warning turned into an error leaves nothing installed
    registrations = live.Registrations(namespace, selection.plans)
    names = tuple(plan.schema.full_name for plan in selection.plans)
    return Installation(names, report, registrations.remove)


def _warn(report: Report) -> None:
    groups: dict[str, list[Finding]] = {}
    for each in report.findings:
        if each.severity == "warning":
            groups.setdefault(each.code, []).append(each)
    for code, group in groups.items():
        lines = listed([f"{each.subject}: {each.message}" for each in group], 3)
        warnings.warn(printable(f"{code}: {lines}. {group[0].fix}"), stacklevel=3)
