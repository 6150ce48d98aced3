"""The process that imports torch once and forks each worker, which then costs milliseconds.

It talks to the main process over a socket. A message that carries descriptors asks for a
worker to serve them, and is answered with the worker's id. Any other holds a worker's id, ends that
worker, and is answered with its exit code. When the socket closes, every worker is ended.
"""

import gc
import os
import signal
import socket
import struct
import sys
import traceback
import warnings
from contextlib import suppress

NUMBER = struct.Struct("q")


def main() -> None:
    descriptor, start_method, libraries = int(sys.argv[1]), sys.argv[2], tuple(sys.argv[3:])
    gc.disable()  # a fifth of torch's import is spent looking for garbage
    warnings.simplefilter("ignore")
    from trueport.check.pool import worker

    if libraries and start_method == "fork":
        worker.preload(libraries)
    gc.freeze()
    gc.enable()
    control = socket.socket(fileno=descriptor)
    workers: set[int] = set()
    with suppress(ConnectionError):
        while (request := socket.recv_fds(control, NUMBER.size, 2))[0]:
            message, descriptors, *_ = request
            if not descriptors:
                (pid,) = NUMBER.unpack(message)
                workers.remove(pid)
                control.sendall(NUMBER.pack(_end(pid)))
            elif pid := os.fork():
                for each in descriptors:
                    os.close(each)
                workers.add(pid)
                control.sendall(NUMBER.pack(pid))
            else:
                try:
                    control.close()
                    os.setpgid(0, 0)  # so that whatever a kernel starts ends with it
                    if start_method == "exec":
                        command = [sys.executable, "-Pum", worker.__name__, *map(str, descriptors)]
                        os.execv(sys.executable, command)
                    worker.serve(*descriptors)
                except BaseException:
                    traceback.print_exc()
                finally:
                    os._exit(1)
    for pid in workers:
        _end(pid)
    os._exit(0)  # skips torch's slow teardown


def _end(pid: int) -> int:
    for kill in (os.killpg, os.kill):  # a new worker has no group yet
        with suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
