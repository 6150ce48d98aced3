"""Saying which of a program's calls were left out."""

from collections.abc import Collection, Iterator

from trueport.check.live.listener import MOST_CALLS, Listener
from trueport.report import Finding


def omissions(listener: Listener, unfit: Collection[str]) -> Iterator[Finding]:
    capped = [each.name() for each, count in listener.counts.items() if count >= MOST_CALLS]
    for names, reason in (
        (
            unfit,
            "calls were left out for an argument such as a sparse, quantized or subclassed tensor",
        ),
        (capped, f"calls after the first {MOST_CALLS} distinct ones were left out"),
    ):
        if names:
            subject = ", ".join(sorted(names))
            yield Finding(code="unsupported", severity="warning", subject=subject, message=reason)
