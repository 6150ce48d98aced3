import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from trueport.cli import app
from trueport.errors import InputError
from trueport.report import CaseResult, Finding, Report

STORED = Path(__file__).parents[1] / "stored/baseline-1.json"


def run(failing, ran=range(4), **changes):
    fields = {"code": "wrong-values", "severity": "error", "subject": "my::op", "message": "off"}
    results = [
        CaseResult("ci/a.json", n, "my::op", *(("failed", (0,)) if n in failing else ("passed",)))
        for n in ran
    ]
    findings = [Finding(**fields | changes)] if failing else []
    return Report(findings=findings, results=results, stable_ids=True)


def test_a_known_finding_neither_fails_nor_passes():
    report = run([1, 2], message="other numbers").with_baseline(STORED)
    assert (report.exit_status, report.summary) == (0, {"passed": 2, "failed": 0, "skipped": 2})
    assert report.findings[0].accepted.endswith(": waits for a new compiler")
    assert run([1], ran=[1]).with_baseline(STORED).exit_status == 0


@pytest.mark.parametrize(
    "report",
    [run([1, 3]), run([1], code="crash"), run([1], cause="x"), run([1], subject="my::other")],
)
def test_another_case_code_cause_or_operator_is_new(report):
    assert report.with_baseline(STORED).exit_status == 1


def test_a_finding_that_is_gone_is_noted_only_if_its_cases_ran():
    assert [each.code for each in run([]).with_baseline(STORED).findings] == ["baseline-outdated"]
    assert not run([], ran=[0, 1]).with_baseline(STORED).findings


def test_an_update_keeps_reasons_and_what_was_not_run(tmp_path):
    (path := tmp_path / "known.json").write_text(STORED.read_text(), "utf-8-sig")
    run([3], ran=[2, 3]).write_baseline(path)
    (entry,) = json.loads(path.read_text())["accepted"]
    assert (entry["in"], entry["reason"]) == (["a.json:1", "a.json:3"], "waits for a new compiler")
    run([]).write_baseline(path)
    assert json.loads(path.read_text()) == {"format": 1, "accepted": []}


def test_an_entry_accepts_one_finding(tmp_path):
    one, two = (Finding(code="c", severity="error", subject="s", message=each) for each in "12")
    Report(findings=[one]).write_baseline(tmp_path / "known.json")
    assert Report(findings=[one, two]).with_baseline(tmp_path / "known.json").exit_status == 1


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2}', '{"format": 1, "accepted": [{}]}'])
def test_another_file_is_refused_and_kept(tmp_path, text):
    (path := tmp_path / "known.json").write_text(text)
    with pytest.raises(InputError, match="not a baseline"):
        run([1]).write_baseline(path)
    assert path.read_text() == text


def test_a_command_fails_only_on_what_is_new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def lint(schemas, *more):
        Path("ops.txt").write_text(schemas)
        return CliRunner().invoke(app, ["layer", "lint", "ops.txt", "--baseline", "b.json", *more])

    old, new = "my::old(Tensor x) -> Tensor(a)\n", "my::new(Tensor x) -> Tensor(b)\n"
    assert "--update-baseline writes it" in str(lint(old).exception)
    assert lint(old, "--update-baseline").exit_code == lint(old).exit_code == 0
    failed = lint(new + old)
    assert (failed.exit_code, "my::new" in failed.output, "my::old" in failed.output) == (1, 1, 0)
