"""Kernels that upset their process cost one case, and the finding gives the true cause."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import TRUEPORT, case, tensor, write_cases

from trueport.check import check

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are watched in /proc")

IMPORTS = "import argparse, ctypes, os, subprocess, time, torch"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cases(Path("cases.json"), *(case("torch.relu", tensor([n])) for n in (8, 9, 10)))

    def write(deed, top=""):
        body = f"def relu(x):\n    if len(x) == 9:\n        {deed}\n    return x.relu()"
        Path("kernel.py").write_text(f"{IMPORTS}\n{top}\n{body}")

    return write


DEATHS = {
    "changes the default device": ("torch.set_default_device('meta')", "NotImplementedError"),
    "crashes, and leaves a child": (
        "ctypes.string_at(0) if os.fork() else time.sleep(60)",
        "SIGSEGV",
    ),
    "eats memory": (
        "[(torch.ones(2**24), time.sleep(0.05)) for _ in range(40)]",
        "512 MiB (--max-memory)",
    ),
}


@pytest.mark.parametrize("kind", DEATHS)
def test_a_death_has_its_cause(write, kind):
    deed, cause = DEATHS[kind]
    write(deed)
    report = check("cases.json", kernel="kernel.py:relu", jobs=1, timeout=30, max_memory=512 << 20)
    assert report.summary == {"passed": 2, "failed": 1, "skipped": 0}
    assert (report.findings[0].code, cause in report.findings[0].message) == ("crash", True)


@pytest.mark.parametrize("then", ["None", "os._exit(3)"])
def test_no_process_is_left(write, then):
    start = "subprocess.Popen(['sleep', '60'], start_new_session=True, stdout=-3, stderr=-3)"
    write(f"print({start}.pid, file=open('started', 'a'), flush=True); {then}")
    words = "check", "cases.json", "--kernel", "kernel.py:relu", "--probes", "values"
    subprocess.run([*TRUEPORT, *words], capture_output=True)
    assert {Path("/proc", each).exists() for each in Path("started").read_text().split()} == {False}


def test_a_kernels_file_sees_no_arguments(write):
    write("pass", top="argparse.ArgumentParser().parse_args()")
    assert check("cases.json", kernel="kernel.py:relu", jobs=1).exit_status == 0


def test_a_script_runs_though_the_kernel_changes_directory(write):
    write("return x + 1", top="os.chdir('/')")
    Path("plain.py").write_text("def relu(x): return x.clamp(min=0)")
    check("cases.json", kernel="kernel.py:relu", reference="plain.py:relu", jobs=1, shrink="found")
    (script,) = Path("found").glob("*.py")
    run = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert "AssertionError" in run.stderr
