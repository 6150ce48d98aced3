"""Where a case runs.

A package adds a backend with an entry point in the group `trueport.backends`. That names a callable
which takes the text after the colon of `--backend NAME:OPTION`, and returns a `Backend`.
"""

from trueport.backends.base import Backend, Kernel

__all__ = ["Backend", "Kernel"]
