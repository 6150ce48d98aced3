"""The one report that every command returns."""

from trueport.report.model import CaseResult, Finding, Report

__all__ = ["CaseResult", "Finding", "Report"]
