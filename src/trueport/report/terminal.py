"""A report for people."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from trueport.report.model import Finding, Report
from trueport.report.text import details, printable

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
_LABEL_WIDTH = 9


def show(report: Report, console: Console) -> None:
    for finding in report.findings:
        _show_finding(finding, console)
        console.print()
    summary = ", ".join(f"{count} {status}" for status, count in report.summary.items())
    if report.interrupted:
        summary += "; interrupted, so the other cases were not run"
    elif report.exit_status == 2:
        summary += "; nothing was checked"
    console.print(Text(summary, "bold green" if report.exit_status == 0 else "bold red"))


def _show_finding(finding: Finding, console: Console) -> None:
    title = (f"{finding.severity} {finding.code}", _STYLES[finding.severity])
    console.print(Text.assemble(title, "  ", (printable(finding.subject), "bold")))
    console.print(Padding(Text(printable(finding.message)), (0, 0, 0, 2), expand=False))
    lines = dict(details(finding))
    repeat = lines.pop("repeat", None)
    table = Table.grid()
    table.add_column(style="dim", width=_LABEL_WIDTH)
    table.add_column(overflow="fold")
    for label, text in lines.items():
        table.add_row(label, Text(text))
    if lines:
        console.print(Padding(table, (0, 0, 0, 2), expand=False))
    if repeat:  # on one line, so that it can be copied
        console.print(
            Text.assemble("  ", ("repeat".ljust(_LABEL_WIDTH), "dim"), repeat), soft_wrap=True
        )
