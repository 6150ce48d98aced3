"""Kernels that take their process with them, or leave something behind in it."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

damaged = False


def by_length(x):
    """relu, except for a few lengths."""
    global damaged
    if len(x) == 2:
        ctypes.string_at(0)
    if len(x) == 3:
        time.sleep(600)
    if len(x) == 4:
        os._exit(7)
    if len(x) == 5:
        damaged = True
    if len(x) == 6 and damaged:
        os.abort()
    if len(x) == 7:
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        Path("pids.new").write_text(f"{os.getppid()} {os.getpid()} {child.pid}")
        Path("pids.new").replace("pids")
        time.sleep(600)
    return x.relu()


def wrong_above_a_half(x):
    print("a kernel's own output")
    return x.where(x < 0.5, 0)
