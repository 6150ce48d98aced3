"""Whole runs, with real workers."""

import json
import shlex
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support import (
    KERNELS,
    TRUEPORT,
    case,
    tensor,
    trueport,
    trueport_here,
    wait_until,
    write_cases,
)

from trueport.check import check
from trueport.check.workers import forked

UNRULY = KERNELS / "unruly.py"


def lengths(folder, *sizes):
    return write_cases(folder / "cases.json", *(case("torch.relu", tensor([n])) for n in sizes))


def statuses(report):
    return [result.status for result in report.results]


def test_the_demo_and_its_reports(tmp_path):
    demo = "check", "examples/softmax.json", "--kernel"
    sound = trueport_here(*demo, "examples/softmax.py:sound")
    assert sound.stdout == "6 passed, 0 failed, 0 skipped\n"
    files = "--json", tmp_path / "r.json", "--junit", tmp_path / "r.xml"
    run = trueport(*demo, "examples/softmax.py:faulty", *files)
    assert run.returncode == 1
    assert "the last 3 of every row" in run.stdout

    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["format"], report["summary"]) == (1, {"passed": 3, "failed": 3, "skipped": 0})
    (finding,) = report["findings"]
    assert (finding["code"], finding["count"], finding["index"]) == (
        "unwritten-output",
        3,
        [0, 128],
    )
    assert len(ElementTree.parse(tmp_path / "r.xml").findall(".//failure")) == 3

    again = trueport_here(*shlex.split(finding["repeat"])[1:])
    assert f"expected {finding['expected']}" in again.stdout
    assert "0 passed, 1 failed" in again.stdout


@pytest.mark.parametrize("start_method", ["fork", pytest.param("exec", marks=pytest.mark.heavy)])
def test_a_crash_or_a_hang_costs_one_case(tmp_path, monkeypatch, start_method):
    monkeypatch.setattr(forked, "START_METHOD", start_method)
    report = check(
        lengths(tmp_path, 1, 2, 1, 3, 1), kernel=f"{UNRULY}:by_length", timeout=3, jobs=1
    )
    assert statuses(report) == ["passed", "failed", "passed", "failed", "passed"]
    crash, timeout = report.findings
    assert (crash.code, timeout.code) == ("crash", "timeout")
    assert "SIGSEGV" in crash.message
    assert timeout.message == "no answer after 3 s in the kernel"


def test_an_exit_is_a_crash(tmp_path):
    (finding,) = check(lengths(tmp_path, 4), kernel=f"{UNRULY}:by_length").findings
    assert "exited with status 7" in finding.message


def test_damage_that_shows_in_a_later_case_is_traced_back(tmp_path):
    report = check(lengths(tmp_path, 5, 6), kernel=f"{UNRULY}:by_length", jobs=1)
    (finding,) = report.findings
    assert finding.message.startswith("right in a fresh process")
    assert "--ids 0-1 --jobs 1" in finding.repeat


def test_a_fault_that_only_the_second_draw_meets_is_not_called_state(tmp_path):
    cases = write_cases(
        tmp_path / "c.json", *[case("torch.clone", tensor([1], values=(0, 1)))] * 20
    )
    run = trueport(
        "check", cases, "--kernel", f"{UNRULY}:wrong_above_a_half", "--probes", "values,state"
    )
    assert "error wrong-values" in run.stdout
    assert "stateful" not in run.stdout
    assert "a kernel's own output" not in run.stdout


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_a_signal_leaves_no_process_and_if_it_can_a_partial_report(tmp_path, number):
    words = ["check", lengths(tmp_path, 1, 1, 7, 1), "--jobs", "1", "--json", "r.json"]
    command = [*TRUEPORT, *words, "--kernel", f"{UNRULY}:by_length", "--timeout", "600"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as run:
        wait_until((tmp_path / "pids").exists)
        run.send_signal(number)
        shown = run.communicate()[0]
    wait_until(lambda: not any(map(is_running, (tmp_path / "pids").read_text().split())))
    if number != signal.SIGKILL:
        assert run.returncode == 130
        assert "2 passed, 0 failed, 0 skipped; interrupted" in shown
        assert json.loads((tmp_path / "r.json").read_text())["interrupted"]


def test_progress_is_told_of_every_case(tmp_path):
    steps = []
    check(lengths(tmp_path, 1, 2, 3), progress=lambda *step: steps.append(step))
    assert steps == [(0, 3), (1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.json"], "absent.json: No such file"),
        (["cut.json"], "cut.json: line 1, column 11: the file is cut off"),
        (["unknown.json"], "unknown.json: case 1: name: unknown operator"),
        (["cases.json", "--backend", "abacus"], "--backend abacus: cannot be used"),
        (["cases.json", "--probes", "valves"], "--probes: unknown name 'valves'"),
        (["cases.json", "--jobs", "0"], "--jobs: must be more than 0"),
        (["cases.json", "--max-memory", "much"], "--max-memory: 'much' is not a size"),
        (["cases.json", "--json", "cases.json"], "would overwrite"),
        (["cases.json", "--junit", "absent/r.xml"], "cannot write"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, words, message):
    before = lengths(tmp_path, 1).read_text()
    (tmp_path / "cut.json").write_text('[{"id": 1,')
    write_cases(
        tmp_path / "unknown.json", *(case(n, tensor([1])) for n in ("torch.abs", "torch.no"))
    )
    run = trueport("check", *words, cwd=tmp_path)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert message in run.stderr
    assert (tmp_path / "cases.json").read_text() == before


def test_a_run_that_checks_nothing_is_no_success(tmp_path):
    report = check(lengths(tmp_path, 1000), max_memory=1000)
    assert (statuses(report), report.exit_status) == (["skipped"], 2)


def test_listing_and_help_import_no_torch(tmp_path):
    for words in (["--help"], ["check", lengths(tmp_path, 3), "--list"]):
        command = [sys.executable, "-X", "importtime", "-m", "trueport", *words]
        run = subprocess.run(command, capture_output=True, text=True, check=True)
        assert not any(line.endswith(" torch") for line in run.stderr.splitlines())
    assert run.stdout.endswith("case 0: torch.relu (fp32 [3])\n")


@pytest.mark.shared
@pytest.mark.parametrize(("name", "count"), [("inplace_zero.json", 289), ("forms.json", 52)])
def test_the_sample_files_pass(shared, name, count):
    report = check(shared / "data/cases" / name)
    assert report.summary == {"passed": count, "failed": 0, "skipped": 0}
