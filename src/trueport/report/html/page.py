"""Filling the page's template."""

from typing import TextIO

from jinja2 import Environment, PackageLoader, StrictUndefined

from trueport.report.model import Report
from trueport.report.text import as_text


def write_html(report: Report, file: TextIO) -> None:
    loader = PackageLoader("trueport.report", "html")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    findings = map(as_text, report.findings)
    file.writelines(environment.get_template("page.html").generate(report=report, texts=findings))
