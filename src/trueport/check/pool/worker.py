"""A worker: it reads its settings, and then one task after another."""

import os
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

import torch

from trueport.backends.allocator import keep_freed_memory
from trueport.check.examiner import Examiner
from trueport.check.messages import Message, Refusal, Stage
from trueport.check.pool.board import Board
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
        settings, threads = connection.recv()
        board = Board(page, settings.timeout)
        os.close(page)
        torch.set_num_threads(threads)
        keep_freed_memory()
        sys.path.append("")  # the user's modules may lie in the working directory
        try:
            send(Stage("the loading of the kernel", is_timed=False))
            examiner = Examiner(settings, send)
            while True:
                send(examiner.examine(connection.recv()))
        except InputError as error:
            send(Refusal(str(error)))


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
