"""`record`: from a script's distinct calls to a case file."""

from collections.abc import Sequence
from pathlib import Path

from trueport.check.codes import CODES
from trueport.check.settings import PathLike, require_file, require_torch
from trueport.report import CaseResult, Report


def record(script: PathLike, arguments: Sequence[str] = (), *, output: PathLike) -> Report:
    """Run a script in this process, and write its distinct operator calls as a case file.

    `arguments` are the script's own. The file `output` is for `check`, on any machine and backend.
    """
    require_torch()
    require_file(Path(script))
    # Late, since these import torch.
    from trueport.cases.writer import Written, write_cases
    from trueport.check.sources.calls.call import OperatorCall
    from trueport.check.sources.calls.listener import Listener
    from trueport.check.sources.calls.program import run_script
    from trueport.check.sources.calls.recording import describe_call

    file = str(Path(output))
    cases: list[Written] = []
    results: list[CaseResult] = []

    def keep(call: OperatorCall, device: str, place: str) -> None:
        cases.append(describe_call(call, len(cases), place))
        results.append(CaseResult(file, len(results), call.operator.name(), "passed"))

    failure, interrupted = None, False
    try:
        with Listener(keep) as listener:
            failure = run_script(Path(script), arguments)
    except KeyboardInterrupt:
        interrupted = True
    findings = [*filter(None, [failure]), *listener.omissions()]
    if cases:  # an earlier recording must outlive a script that fails at once
        write_cases(Path(output), cases)
        operators = len({each.subject for each in results})
        message = f"holds {len(cases):,} distinct calls of {operators:,} operators"
        findings.append(CODES.finding("recorded", file, message))
    return Report(findings=findings, results=results, interrupted=interrupted)
