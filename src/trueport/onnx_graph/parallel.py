"""How many batches can run at once."""

import ctypes
import gc
import os


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_jobs(bytes_each: int) -> int:
    """One for each core, as far as their tensors fit in a quarter of the memory."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(1, min(cores(), memory // 4 // max(1, bytes_each)))


def release_memory() -> None:
    """Graphs are cycles, and glibc keeps what a thread has freed for that thread alone."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
