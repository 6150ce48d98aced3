import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from report_support import AWKWARD, Page, judged, named_everywhere
from typer.main import get_command

from trueport.cli import app
from trueport.report import CaseResult, Finding, Report
from trueport.report.text import printable
from trueport.report.verdicts import VERDICTS


def commands(group):
    for command in group.commands.values():
        yield from commands(command) if hasattr(command, "commands") else [command]


def test_every_command_with_json_has_html():
    options = [
        {name for each in one.params for name in each.opts} for one in commands(get_command(app))
    ]
    assert sum("--json" in each for each in options) > 10
    assert all(("--json" in each) == ("--html" in each) for each in options)


def test_the_option_writes_a_page_and_spares_the_inputs(tmp_path):
    (schemas := tmp_path / "ops.txt").write_text("ns::f_(Tensor x) -> ()")
    command = [sys.executable, "-m", "trueport", "layer", "lint", schemas, "--html"]
    assert subprocess.run([*command, schemas], capture_output=True).returncode == 2
    subprocess.run([*command, tmp_path / "r.html"], capture_output=True)
    assert "ns::f_" in (tmp_path / "r.html").read_text()


def test_jinja_is_loaded_for_a_page_only():
    script = "import sys, trueport.cli, trueport.report; sys.exit('jinja2' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_page_refers_to_nothing_else(tmp_path):
    page = Page(Report.read_json(Path(__file__).parents[1] / "stored/report-1.json"), tmp_path)
    assert not {"src", "href"} & {name for tag in page.tags for name in tag}
    assert re.findall(r"\w+://[^\"]*|url\(|@import", page.source) == ["http://www.w3.org/2000/svg"]
    assert "default-src &#39;none&#39;" in page.source


@pytest.mark.parametrize("text", [*AWKWARD, "\ud800"], ids=ascii)
def test_users_text_adds_no_markup(tmp_path, text):
    page = Page(named_everywhere(text), tmp_path)
    assert page.tags == Page(named_everywhere("plain"), tmp_path).tags
    assert "<" not in page.texts["script"][0]
    assert page.source.replace("\n", "").isprintable()
    assert f"fix: {printable(text)}\n" in page.texts["pre"][0]
    (finding,), (tensor,), (layer,) = (page.data[key] for key in ("findings", "tensors", "layers"))
    names = finding["subject"], finding["memory"]["tensor"], tensor[0], layer[0]
    names += (
        finding["errors"]["where"],
        *finding["sizes"]["dimensions"],
        page.data["narrow"]["name"],
    )
    assert {*names, *page.data["files"], page.data["kinds"][0][1]} == {printable(text)}


@pytest.mark.parametrize(
    ("severities", "status", "interrupted", "verdict"),
    [
        (["note"], "passed", False, "No errors"),
        (["warning"], "passed", False, "No errors, 1 warning"),
        (["error", "error", "warning"], "failed", False, "2 errors, 1 warning"),
        ([], "skipped", False, "Nothing was checked"),
        (["error"], "failed", True, "Interrupted, 1 error"),
    ],
)
def test_the_verdict(tmp_path, severities, status, interrupted, verdict):
    findings = [Finding(code="c", severity=each, subject="s", message="m") for each in severities]
    results = [CaseResult("f", 0, "s", status)]
    report = Report(findings=findings, results=results, interrupted=interrupted)
    assert Page(report, tmp_path).texts["h1"] == [verdict]


def test_without_scripts_a_finding_names_its_subject(tmp_path):
    report = Report(findings=[Finding(code="crash", severity="error", subject="sort", message="m")])
    assert Page(report, tmp_path).texts["pre"] == ["error crash in sort: m"]


def test_a_judges_page_counts_verdicts_and_keeps_reasons_as_text(tmp_path):
    page = Page(judged("\x1b</script>"), tmp_path)
    assert re.findall(r"<b>1</b> (\w+)", page.source) == [*VERDICTS]
    assert page.data["kinds"][0][-1] == ["sound", r"\x1b</script>", True, 0.5]


def test_a_case_costs_a_few_bytes(tmp_path):
    one = named_everywhere("aten::softmax.int")
    many = [replace(one.results[0], id=number, seconds=None) for number in range(10_000)]
    small, large = (len(Page(each, tmp_path).source) for each in (one, replace(one, results=many)))
    assert large - small < 12 * len(many)


def test_pictures_survive_json_and_further_findings(tmp_path):
    report = named_everywhere("x")
    note, (call,) = replace(report.findings[0], severity="note"), report.results
    report = replace(report, findings=[note], results=[replace(call, calls=(call,))])
    report = report.with_findings(named_everywhere("y").findings)
    assert report.results[0].findings == report.results[0].calls[0].findings == (1,)
    report.write_json(tmp_path / "r.json")
    assert Report.read_json(tmp_path / "r.json") == report
