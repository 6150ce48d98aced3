"""Streams and events. All work is done at once, so they only note who has waited for whom."""

import time
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from typing_extensions import Self

from trueport.backends.pretence.state import ACTIVE, GPU


class Stream:
    device, device_index, cuda_stream = GPU, 0, 0

    def __init__(self, device: Any = None, priority: int = 0, **options: Any) -> None:
        self.priority = priority
        self.covers = {self}  # to wait for this stream is to wait for all of these
        self._outer: list[Stream] = []

    def wait_stream(self, stream: "Stream") -> None:
        self._wait(stream.covers)

    def wait_event(self, event: "Event") -> None:
        self._wait(event.covers)

    def record_event(self, event: "Event | None" = None) -> "Event":
        event = event or Event()
        event.record(self)
        return event

    def synchronize(self) -> None:
        _join(self.covers)

    def query(self) -> bool:
        self.synchronize()  # whoever polls goes on only when the work is done
        return True

    def _wait(self, streams: set["Stream"]) -> None:
        if self is _DEFAULT:
            _join(streams)
        else:
            self.covers |= streams

    def __enter__(self) -> Self:
        self._outer.append(_current)
        _set_stream(self)
        return self

    def __exit__(self, *error: object) -> None:
        _set_stream(self._outer.pop())


class Event:
    def __init__(self, *args: Any, **options: Any) -> None:
        self.covers: set[Stream] = set()
        self._time = 0.0

    def record(self, stream: Stream | None = None) -> None:
        self.covers, self._time = set((stream or _current).covers), time.perf_counter()

    def wait(self, stream: Stream | None = None) -> None:
        (stream or _current).wait_event(self)

    def synchronize(self) -> None:
        _join(self.covers)

    def query(self) -> bool:
        self.synchronize()
        return True

    def elapsed_time(self, end_event: "Event") -> float:
        return (end_event._time - self._time) * 1000


_current = _DEFAULT = Stream()


def _make_current(stream: Stream) -> None:
    global _current
    _current = stream


def _set_stream(stream: Stream) -> None:
    if ACTIVE:
        ACTIVE[-1].undo.callback(_make_current, _current)
    _make_current(stream)
    if stream is not _DEFAULT:
        for pretence in ACTIVE:
            pretence.unjoined.add(stream)


def _within(stream: Stream | None) -> AbstractContextManager[Any]:
    return stream or nullcontext()


def _join(streams: Iterable[Stream]) -> None:
    for pretence in ACTIVE:
        pretence.unjoined.difference_update(streams)


def _synchronize(device: Any = None) -> None:
    for pretence in ACTIVE:
        pretence.unjoined.clear()


_COMMON: dict[str, Any] = {
    "current_stream": lambda device=None: _current,
    "set_stream": _set_stream,
    "synchronize": _synchronize,
}
STAND_INS: dict[Any, dict[str, Any]] = {
    torch.cuda: {
        **_COMMON,
        "Stream": Stream,
        "Event": Event,
        "stream": _within,
        "default_stream": lambda device=None: _DEFAULT,
    },
    torch.accelerator: _COMMON,
}
