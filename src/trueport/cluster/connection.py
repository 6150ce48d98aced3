"""Joining a Ray cluster that is already running."""

import importlib.util
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from trueport.errors import InputError, describe


@contextmanager
def connected(address: str) -> Iterator[None]:
    """A connection that the calling program has made is used, and left open."""
    if not importlib.util.find_spec("ray"):
        raise InputError("--ray needs Ray: install trueport with the extra [ray]")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    if ray.is_initialized():
        yield
        return
    if address != "auto":
        _knock(address)
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"--ray {address}: {describe(error)}") from None
    try:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)  # Ray's own would lose the report
        yield
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray would try a wrong address for minutes, and would start a cluster for `local`."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except ValueError:
        raise InputError(f"--ray {address}: write auto, HOST:PORT or ray://HOST:PORT") from None
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"--ray {address}: no cluster answers there: {cause}") from None
