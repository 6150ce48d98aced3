"""Test operators on any PyTorch backend, from ATK case files or with none."""

from trueport.check.live.run import record, watch, watching
from trueport.check.run import check
from trueport.check.sweeps.run import sweep

__all__ = ["check", "record", "sweep", "watch", "watching"]
