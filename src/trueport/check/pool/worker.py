"""A worker: it reads its settings, and then one task after another."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

import torch

from trueport.backends.allocator import keep_freed_memory
from trueport.backends.seats import take_seat
from trueport.check.examiner import Examiner
from trueport.check.messages import Done, Message, Refusal, Stage
from trueport.check.pool.board import Board
from trueport.check.pool.inventory import inventory
from trueport.check.settings import Settings, SweepSettings
from trueport.check.sweeps.samples import Source
from trueport.errors import InputError


def serve(socket: int, page: int) -> None:
    os.set_inheritable(socket, False)
    connection = Connection(socket)

    def send(message: Message) -> None:
        if isinstance(message, Stage):
            board.post(message)
        else:
            connection.send(message)

    with suppress(EOFError, ConnectionError):
        settings, threads, seat = connection.recv()
        board = Board(page, settings.timeout)
        os.close(page)
        torch.set_num_threads(min(threads, torch.get_num_threads()))  # OMP_NUM_THREADS may say less
        keep_freed_memory()
        sys.path.append("")  # the user's modules may lie in the working directory
        try:
            send(Stage("the loading of the kernel", is_timed=False))
            known = set(sys.modules)
            take_seat(settings.backend, seat)  # the user's code may allocate as it loads
            examiner = _examiner(settings, send, seat)
            while True:
                if (task := connection.recv()).case == Source("code"):
                    send(inventory(known))
                    send(Done())
                else:
                    send(examiner.examine(task))
        except InputError as error:
            send(Refusal(str(error)))


def _examiner(settings: Settings, send: Callable[[Message], None], seat: int) -> Examiner:
    if settings.save_data or settings.load_data:
        from trueport.check.saved import loader, saver

        return (saver.Saver if settings.save_data else loader.Loader)(settings, send, seat)
    if not isinstance(settings, SweepSettings):
        return Examiner(settings, send, seat)
    from trueport.check.sweeps.sweeper import Sweeper

    return Sweeper(settings, send, seat)


def preload(libraries: tuple[str, ...]) -> None:
    """Load what a sweep's workers are to inherit."""
    from trueport.check.sweeps.scope import load_libraries

    torch.set_num_threads(1)  # a pool of threads would not survive a fork
    sys.path.append("")
    load_libraries(libraries)


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
