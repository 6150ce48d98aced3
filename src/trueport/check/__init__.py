"""Test operators on any PyTorch backend, from ATK case files or with none."""

from trueport.check.run import check
from trueport.check.sweeps.run import sweep

__all__ = ["check", "sweep"]
