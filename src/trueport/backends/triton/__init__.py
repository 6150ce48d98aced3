"""Triton's kernels on a CPU: `triton`, or `triton:sm_80` for another target.

This much can be imported without Triton.
"""

from trueport.backends.triton.backend import Schedule, Triton, emulated

__all__ = ["Schedule", "Triton", "emulated", "open_backend"]


def open_backend(option: str) -> Triton:
    return Triton(option or "sm_90")
