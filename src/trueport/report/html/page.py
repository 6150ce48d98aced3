"""Putting the template, its style, its scripts and a report's data into one file."""

import math
import re
import sys
from base64 import b64encode
from collections import Counter
from dataclasses import asdict
from hashlib import sha256
from importlib.resources import files
from typing import Any, TextIO

from jinja2 import Environment, StrictUndefined

from trueport.report.model import CaseResult, Contents, Finding
from trueport.report.pictures import LayerProfile, TensorProfile
from trueport.report.text import as_text, counted, details, printable
from trueport.report.verdicts import ACCEPTED, VERDICTS, by_problem, count_verdicts

# They share one scope, and each uses only those before it.
_SCRIPTS = (
    *("dom", "keys", "pager", "model", "filters", "grid", "maps", "axes", "depth"),
    *("sizes", "narrow", "profile", "lists", "main"),
)
_LINE_NUMBER = re.compile(r"(:\d{1,9})")  # which a narrow page must not break
_MOST_PLAIN = 200  # findings that can be read where scripts are forbidden
_MOST_FILES = 3


def write_html(report: Contents, summary: dict[str, int], exit_status: int, file: TextIO) -> None:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    style, script = _read("page.css"), "\n".join(_read(f"{name}.js") for name in _SCRIPTS)
    parts = environment.from_string(_read("page.html")).generate(
        report=report,
        summary=_verdict_counts(report) or summary,
        exit_status=exit_status,
        verdict=_verdict(report, exit_status),
        sources=_sources(report),
        columns=[*VERDICTS, ACCEPTED],
        problems=[(printable(name), counts) for name, counts in by_problem(report.results)],
        plain=[
            _LINE_NUMBER.split(as_text(each, with_subject=True))
            for each in report.findings[:_MOST_PLAIN]
        ],
        hidden=max(0, len(report.findings) - _MOST_PLAIN),
        data=_page_data(report),
        style=style,
        script=script,
        # The browser itself then refuses any other code, and every request.
        policy=f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}",
    )
    file.writelines(parts)


def _verdict(report: Contents, exit_status: int) -> str:
    counts = Counter(finding.severity for finding in report.findings)
    found = [
        counted(counts[severity], severity) for severity in ("error", "warning") if counts[severity]
    ]
    if accepted := sum(bool(finding.accepted) for finding in report.findings):
        found.append(f"{accepted:,} accepted by the baseline")
    sound = "no new errors" if accepted else "no errors"
    lead = {0: [sound], 2: ["nothing was checked"], 130: ["interrupted"]}
    return ", ".join([*lead.get(exit_status, ()), *found]).capitalize()


def _verdict_counts(report: Contents) -> dict[str, int]:
    counts = count_verdicts(each for each in report.results if each.verdict)
    return {verdict: counts[verdict] for verdict in VERDICTS if counts}


def _sources(report: Contents) -> str:
    # An example is in no file, which is spelled as a dot.
    names = list(dict.fromkeys(each.file for each in report.results if each.file != "."))
    more = f", and {len(names) - _MOST_FILES:,} more" * (len(names) > _MOST_FILES)
    return printable(", ".join(names[:_MOST_FILES]) + more)


def _read(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _page_data(report: Contents) -> dict[str, Any]:
    """The compact form that the page's script reads, with all text made printable.

    Results that differ only in their id and time are of one kind, which is sent once.
    """
    kinds: dict[tuple[Any, ...], int] = {}
    files: dict[str, int] = {}
    kind_of = [
        kinds.setdefault(
            (files.setdefault(each.file, len(files)), each.subject, *_outcome(each)), len(kinds)
        )
        for each in report.results
    ]
    profile, is_timed = report.profile, any(each.seconds for each in report.results)
    narrow = profile and profile.narrow
    return {
        "findings": [_finding(each) for each in report.findings],
        "files": [printable(each) for each in files],
        "kinds": [(file, printable(subject), *rest) for file, subject, *rest in kinds],
        "kindOf": kind_of,
        "ids": [str(each.id) for each in report.results],  # JavaScript would round a large one
        "seconds": [each.seconds for each in report.results] if is_timed else None,
        "probes": report.probes or (),
        "order": profile and profile.order,
        "narrow": narrow and asdict(narrow) | {"name": printable(narrow.name)},
        "tensors": [_tensor(each) for each in profile.tensors] if profile else (),
        "layers": [_layer(each) for each in profile.layers] if profile else (),
    }


def _outcome(result: CaseResult) -> tuple[Any, ...]:
    if not result.verdict:
        return result.status, _calls(result)
    reason = printable(result.reason or "")
    judged = result.verdict, reason, result.passes_own_check, result.own_share
    return result.status, _calls(result), judged


def _calls(result: CaseResult) -> tuple[Any, ...]:
    """Its findings, and then the calls that the grid counts. A case is one such call."""
    calls = result.calls or ([] if result.probes is None else [result])
    return result.findings, *((c.dtype, c.status, c.probes or (), c.findings) for c in calls)


def _finding(finding: Finding) -> dict[str, Any]:
    memory, errors, sizes = finding.memory, finding.error_map, finding.size_map
    return {
        "code": printable(finding.code),
        "severity": finding.severity,
        "subject": printable(finding.subject),
        "message": printable(finding.message),
        "accepted": bool(finding.accepted),
        "count": finding.count,
        "probe": finding.probe,
        "details": details(finding),
        "elements": finding.elements and asdict(finding.elements),
        "memory": memory and asdict(memory) | {"tensor": printable(memory.tensor)},
        "errors": errors and asdict(errors) | {"where": printable(errors.where or "")},
        "sizes": sizes and asdict(sizes) | {"dimensions": [*map(printable, sizes.dimensions)]},
    }


def _tensor(tensor: TensorProfile) -> tuple[Any, ...]:
    numbers = tensor.range, tensor.earlier_range, tensor.peak, tensor.snr_db
    histogram = tensor.histogram and vars(tensor.histogram)
    narrowed = _finite(tensor.typical), tensor.shift, tensor.wide
    described = printable(tensor.name), tensor.kind, *map(_finite, numbers), histogram
    return (*described, *narrowed) if any(narrowed) else described


def _finite(number: float | None) -> float | None:
    """JSON has no infinity and no NaN, and one would stop the whole script."""
    if number is None or math.isfinite(number):
        return number
    return None if math.isnan(number) else math.copysign(sys.float_info.max, number)


def _layer(layer: LayerProfile) -> tuple[Any, ...]:
    return printable(layer.name), layer.precision, layer.sensitivity, layer.multiply_adds
