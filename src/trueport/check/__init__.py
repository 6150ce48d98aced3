"""Test operators on any PyTorch backend, from ATK case files or with none."""

from trueport.check.commands.check import check
from trueport.check.commands.record import record
from trueport.check.commands.sweep import sweep
from trueport.check.commands.watch import watch, watching

__all__ = ["check", "record", "sweep", "watch", "watching"]
