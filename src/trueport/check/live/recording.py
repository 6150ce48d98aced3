"""Writing down a script's distinct calls as cases."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trueport.cases.writer import Written, write_cases
from trueport.check.kept.call import KeptCall, UnfitError
from trueport.check.kept.description import describe_call
from trueport.check.live.listener import Listener
from trueport.check.live.omissions import omissions
from trueport.check.live.script import run_script
from trueport.report import CaseResult, Finding, Report
from trueport.torch_private import Overload


def record_script(script: Path, arguments: Sequence[str], output: Path) -> Report:
    cases: list[Written] = []
    results: list[CaseResult] = []
    unfit: set[str] = set()

    def keep(operator: Overload, args: Any, kwargs: dict[str, Any], place: str) -> None:
        try:
            cases.append(
                describe_call(KeptCall.dispatched(operator, args, kwargs), len(cases), place)
            )
            results.append(CaseResult(str(output), len(results), operator.name(), "passed"))
        except UnfitError:
            unfit.add(operator.name())

    failure, interrupted = None, False
    try:
        with Listener(keep) as listener:
            failure = run_script(script, arguments)
    except KeyboardInterrupt:
        interrupted = True
    findings = [*filter(None, [failure]), *omissions(listener, unfit)]
    if cases:  # an earlier recording must outlive a script that fails at once
        write_cases(output, cases)
        operators = len({each.subject for each in results})
        message = f"holds {len(cases):,} distinct calls of {operators:,} operators"
        findings.append(
            Finding(code="recorded", severity="note", subject=str(output), message=message)
        )
    return Report(findings=findings, results=results, interrupted=interrupted)
