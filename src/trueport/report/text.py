"""Pieces of messages, and the wording of a finding that the terminal and JUnit share."""

import itertools
from collections.abc import Mapping, Sequence

from trueport.report.model import Finding


def printable(text: str) -> str:
    """Spell out control characters, which would steer a terminal or break XML."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def detailed(details: Mapping[str, str], most: int = 3) -> str:
    """Names, each with what is special about it."""
    return listed([f"{name} ({text})" if text else name for name, text in details.items()], most)


def figure(value: float) -> str:
    """Three digits, or a whole number."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"


def beside(value: float, bound: float) -> str:
    """Four decimals, or as many as keep the value on its side of the bound."""
    places = next(n for n in itertools.count(4) if (round(value, n) < bound) == (value < bound))
    return f"{value:.{places}f}"


def details(finding: Finding) -> list[tuple[str, str]]:
    """The labelled lines that follow a finding's message."""
    where, first = finding.where, None
    if where and finding.count > 1:
        where += f", and {finding.count - 1:,} more"
    if finding.index is not None:
        first = f"at {list(finding.index)}: expected {finding.expected}, got {finding.actual}"
    lines = {
        "first": first,
        "pattern": finding.pattern,
        "where": where,
        "why": finding.why,
        "fix": finding.fix,
        "repeat": finding.repeat,
        "accepted": finding.accepted,
        "saved": ", ".join(finding.saved or ()),
    }
    return [(label, printable(text)) for label, text in lines.items() if text]


def as_text(finding: Finding, with_subject: bool = False) -> str:
    subject = f" in {finding.subject}" * with_subject
    title = printable(f"{finding.severity} {finding.code}{subject}: {finding.message}")
    return "\n".join([title, *(f"{label}: {text}" for label, text in details(finding))])
