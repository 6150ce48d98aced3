"""What a rule yields."""

from typing import NamedTuple


class Violation(NamedTuple):
    """One place that breaks a rule. Those of one kind become one finding."""

    kind: str  # a key of the table of findings
    subject: str  # a tensor or a layer
    detail: str = ""
