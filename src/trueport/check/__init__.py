"""Test operators on any PyTorch backend, from ATK case files."""

from trueport.check.run import check

__all__ = ["check"]
