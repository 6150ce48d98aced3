"""Putting the template, its style, its scripts and a report's data into one file."""

from base64 import b64encode
from collections import Counter
from hashlib import sha256
from importlib.resources import files
from typing import TextIO

from jinja2 import Environment, StrictUndefined

from trueport.report.html.data import page_data
from trueport.report.model import Contents
from trueport.report.text import as_text, printable

# They share one scope, and each uses only those before it.
_SCRIPTS = "dom", "model", "filters", "grid", "maps", "depth", "profile", "lists", "main"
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
        summary=summary,
        exit_status=exit_status,
        verdict=_verdict(report, exit_status),
        sources=_sources(report),
        plain=map(as_text, report.findings[:_MOST_PLAIN]),
        hidden=max(0, len(report.findings) - _MOST_PLAIN),
        data=page_data(report),
        style=style,
        script=script,
        # The browser itself then refuses any other code, and every request.
        policy=f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}",
    )
    file.writelines(parts)


def _verdict(report: Contents, exit_status: int) -> str:
    counts = Counter(finding.severity for finding in report.findings)
    found = [
        f"{counts[severity]:,} {severity}{'s' * (counts[severity] > 1)}"
        for severity in ("error", "warning")
        if counts[severity]
    ]
    if accepted := sum(bool(finding.accepted) for finding in report.findings):
        found.append(f"{accepted:,} accepted by the baseline")
    sound = "no new errors" if accepted else "no errors"
    lead = {0: [sound], 2: ["nothing was checked"], 130: ["interrupted"]}
    return ", ".join([*lead.get(exit_status, ()), *found]).capitalize()


def _sources(report: Contents) -> str:
    names = list(dict.fromkeys(result.file for result in report.results))
    more = f", and {len(names) - _MOST_FILES:,} more" * (len(names) > _MOST_FILES)
    return printable(", ".join(names[:_MOST_FILES]) + more)


def _read(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
