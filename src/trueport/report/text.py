"""The wording of a report that the terminal and JUnit share."""

from trueport.report.model import Finding


def printable(text: str) -> str:
    """Spell out control characters, which would steer a terminal or break XML."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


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


def as_text(finding: Finding) -> str:
    title = printable(f"{finding.severity} {finding.code}: {finding.message}")
    return "\n".join([title, *(f"{label}: {text}" for label, text in details(finding))])
