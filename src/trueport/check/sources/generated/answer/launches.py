"""Triton's launches: emulated, seen on a device, or of no concern where it is not installed."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec

from trueport.backends.base import Backend
from trueport.backends.triton.log import Launch, Log
from trueport.check.sources.generated.requests import Manner

HAS_TRITON = bool(find_spec("triton"))

if HAS_TRITON:
    from trueport.backends.triton import launching

    launching.prepare()  # once, before any worker is forked


def running(
    backend: Backend,
    manner: Manner,
    before: Callable[[str], None] | None,
    after: Callable[[Launch], None],
    runs: bool = True,
) -> AbstractContextManager[Log]:
    """Without `runs`, the emulator only reports each launch."""
    if not HAS_TRITON:
        return nullcontext(Log())
    if not backend.is_host:
        return launching.observing(before, after)
    return launching.emulating(
        backwards=manner.is_mirrored,
        poison=int(manner.is_mirrored),
        configuration=manner.configuration,
        rehearses=manner.is_tuning,
        target=manner.target,
        runs=runs,
        before=before,
        after=after,
    )


def compiling(target: str, after: Callable[[Launch], None]) -> AbstractContextManager[Log]:
    return launching.compiling(target, after) if HAS_TRITON else nullcontext(Log())
