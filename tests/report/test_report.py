import io
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from rich.console import Console

from trueport.errors import InputError
from trueport.report import CaseResult, Finding, Report
from trueport.report.terminal import show

STORED = Path(__file__).parents[1] / "stored/report-1.json"
HOSTILE = '[red]</testcase>&"\x1b[2J\x00\ud800'


def report_with(severity, status, **more):
    finding = Finding(code="crash", severity=severity, subject=HOSTILE, message=HOSTILE)
    return Report(
        findings=[finding], results=[CaseResult(HOSTILE, 0, HOSTILE, status, (0,))], **more
    )


def test_a_stored_report_opens_whole(tmp_path):
    Report.read_json(STORED).write_json(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(STORED.read_text())


@pytest.mark.parametrize("text", ['{"format": 99}', "[]", "{", '{"format": 1, "findings": 3}'])
def test_anything_else_is_refused(tmp_path, text):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(InputError, match=r"other\.json"):
        Report.read_json(tmp_path / "other.json")


def test_exit_status():
    assert report_with("warning", "passed").exit_status == 0
    assert report_with("error", "failed").exit_status == 1
    assert report_with("warning", "skipped").exit_status == 2
    assert report_with("note", "passed", interrupted=True).exit_status == 130


@pytest.mark.parametrize("is_terminal", [False, True])
def test_users_text_stays_text_in_the_terminal(is_terminal):
    console = Console(file=io.StringIO(), force_terminal=is_terminal, color_system=None)
    show(report_with("error", "failed"), console)
    assert console.file.getvalue().count(r'[red]</testcase>&"\x1b[2J\x00\ud800') == 2


def test_users_text_stays_text_in_files(tmp_path):
    report = report_with("error", "failed")
    report.write_junit(tmp_path / "r.xml")
    (failure,) = ElementTree.parse(tmp_path / "r.xml").findall(".//testcase/failure")
    assert failure.get("message").startswith('[red]</testcase>&"')
    report.write_json(tmp_path / "r.json")
    assert json.loads((tmp_path / "r.json").read_text())["findings"][0]["message"] == HOSTILE


def test_a_partial_run_is_not_green_in_junit(tmp_path):
    report_with("note", "passed", interrupted=True).write_junit(tmp_path / "r.xml")
    assert ElementTree.parse(tmp_path / "r.xml").getroot().get("errors") == "1"


def test_a_failed_write_leaves_the_old_report(tmp_path):
    (path := tmp_path / "r.xml").write_text("old")
    with pytest.raises(IndexError):
        Report(results=[CaseResult("file", 0, "subject", "failed", (5,))]).write_junit(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
