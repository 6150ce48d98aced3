"""A report for people."""

import textwrap

from rich.console import Console
from rich.text import Text

from trueport.report.model import Finding
from trueport.report.report import Report
from trueport.report.text import counted, details, printable
from trueport.report.verdicts import ACCEPTED, VERDICTS, count_verdicts

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
_LABEL_WIDTH = 9


def show(report: Report, console: Console, judges: bool = True) -> None:
    for finding in report.findings:
        if not finding.accepted:
            _show_finding(finding, console)
            console.print()
    if not judges and report.results:
        return
    summary = ", ".join(f"{count} {status}" for status, count in report.summary.items())
    if any(each.verdict for each in report.results):
        counts = count_verdicts(report.results)
        summary = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS)
        verb = "passes its" if counts[ACCEPTED] == 1 else "pass their"
        summary += f"; {counts[ACCEPTED]} {verb} problem's own check"
    if accepted := sum(bool(finding.accepted) for finding in report.findings):
        summary += f"; the baseline accepts {counted(accepted, 'finding')}"
    if report.resumed:
        summary += f"; {report.resumed} from the journal"
    if report.interrupted:
        left = "the other cases were not run" if report.results else "nothing was written"
        summary += f"; interrupted, so {left}"
    elif report.exit_status == 2:
        summary += "; nothing was checked"
    style = "bold green" if report.exit_status == 0 else "bold red"
    console.print(Text(summary, style), soft_wrap=True)


def _show_finding(finding: Finding, console: Console) -> None:
    title = (printable(f"{finding.severity} {finding.code}"), _STYLES[finding.severity])
    console.print(Text.assemble(title, "  ", (printable(finding.subject), "bold")), soft_wrap=True)
    for label, text in [("", printable(finding.message)), *details(finding)]:
        margin = f"  {label:{_LABEL_WIDTH}}" if label else "  "
        # A command stays whole so that it can be copied, and a log so that it can be searched.
        is_whole = label == "repeat" or not console.is_terminal
        room = max(20, console.width - len(margin))
        for line in [text] if is_whole else textwrap.wrap(text, room, break_on_hyphens=False):
            console.print(Text.assemble((margin, "dim"), line), soft_wrap=True)
            margin = " " * len(margin)
