"""Test operators on any PyTorch backend, from ATK case files, from one example or with neither."""

from trueport.check.commands.bisect import bisect
from trueport.check.commands.check import check
from trueport.check.commands.explore import explore
from trueport.check.commands.judge import judge, judging
from trueport.check.commands.record import record
from trueport.check.commands.sweep import sweep
from trueport.check.commands.watch import watch, watching

__all__ = ["bisect", "check", "explore", "judge", "judging", "record", "sweep", "watch", "watching"]
