"""A worker in a process of its own: it reads its settings, and then one task after another."""

import os
import pkgutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection

import torch

from trueport.backends.allocator import keep_freed_memory, limit_memory
from trueport.check.messages import Refusal, Stage
from trueport.check.settings import Settings
from trueport.check.workers.status import StatusPage
from trueport.check.workers.user_code import UserCode
from trueport.check.workers.worker import Worker
from trueport.errors import InputError
from trueport.torch_private import always_recompile


def serve(socket: int, page: int) -> None:
    os.set_inheritable(socket, False)
    connection = Connection(socket)

    def send(message: object) -> None:
        if isinstance(message, Stage):
            status.post(message)
        else:
            connection.send(message)

    with suppress(EOFError, ConnectionError):  # the main process has ended
        settings, threads, rank, folder = connection.recv()
        status = StatusPage(page, settings.timeout)
        os.close(page)
        os.chdir(folder)
        sys.path.append("")  # the user's modules may lie there
        torch.set_num_threads(min(threads, torch.get_num_threads()))  # OMP_NUM_THREADS may say less
        keep_freed_memory()
        try:
            send(Stage("the loading of the kernel", is_timed=False))
            worker = replace(Worker.open(settings, rank), send=send)
            always_recompile()
            if settings.limits_memory:
                limit_memory(settings.max_memory)
            while True:
                send(worker.run(connection.recv()))
        except InputError as error:
            send(Refusal(str(error)))


def preload(sources: Sequence[str], libraries: tuple[str, ...]) -> None:
    """Load what the workers are to inherit."""
    for source in sources:
        pkgutil.resolve_name(source)
    if libraries:
        torch.set_num_threads(1)  # a pool of threads would not survive a fork
        sys.path.append("")
        UserCode(Settings(load=libraries))


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
