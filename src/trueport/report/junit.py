"""A report for CI servers: one test for each case."""

from typing import TextIO
from xml.etree.ElementTree import Element, SubElement, tostring

from trueport.report.model import CaseResult, Contents, Finding
from trueport.report.text import as_text, printable


def write_junit(report: Contents, summary: dict[str, int], file: TextIO) -> None:
    errors = int(report.interrupted)
    counts = (
        f'tests="{len(report.results) + errors}" failures="{summary["failed"]}" '
        f'errors="{errors}" skipped="{summary["skipped"]}"'
    )
    file.write('<?xml version="1.0" encoding="utf-8"?>\n')
    file.write(f'<testsuites {counts}>\n<testsuite name="trueport" {counts}>\n')
    for result in report.results:
        findings = [report.findings[position] for position in result.findings]
        file.write(tostring(_test(result, findings), encoding="unicode") + "\n")
    if report.interrupted:  # a partial run must not show as green
        file.write(
            '<testcase classname="trueport" name="run"><error message="interrupted"/></testcase>\n'
        )
    file.write("</testsuite>\n</testsuites>\n")


def _test(result: CaseResult, findings: list[Finding]) -> Element:
    name = f"{printable(result.subject)} case {result.id}"
    test = Element("testcase", classname=printable(result.file), name=name)
    text = "\n\n".join(as_text(finding) for finding in findings)
    if result.status == "passed":
        if any(finding.severity == "warning" for finding in findings):
            SubElement(test, "system-out").text = text
        return test
    verdict = SubElement(test, "failure" if result.status == "failed" else "skipped")
    verdict.text = text
    if findings:
        verdict.set("type", printable(findings[0].code))
        verdict.set("message", printable(findings[0].message))
    return test
