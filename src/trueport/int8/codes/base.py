"""What a table of findings is."""

from trueport.report.model import Severity

# code, or code and cause: severity, why it matters, and what to do
Kinds = dict[str, tuple[Severity, str | None, str | None]]
