"""The one report that every command returns."""

from trueport.report.model import CaseResult, Finding
from trueport.report.report import Report

__all__ = ["CaseResult", "Finding", "Report"]
