"""Journals, and going on from them."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT, TRUEPORT, case, tensor, trueport_here, wait_until, write_cases

from trueport.check import check, sweep
from trueport.check.workers.journal import open_journal
from trueport.errors import InputError

KERNEL = """
import time
from pathlib import Path

def relu(x):
    from helper import FLOOR
    with Path("calls").open("a") as calls:
        print(len(x), file=calls)
    if len(x) == 4 and not Path("reached").exists():
        Path("reached").touch()
        time.sleep(600)
    return x.clamp(min=FLOOR) + len(x) % 2
"""


@pytest.fixture
def words(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("kernel.py").write_text(KERNEL)
    Path("helper.py").write_text("FLOOR = 0")
    write_cases(Path("cases.json"), *(case("torch.relu", tensor([n])) for n in range(1, 7)))
    return ["check", "cases.json", "--kernel", "kernel.py:relu", "--json", "r.json"]


def test_a_killed_run_goes_on_to_the_same_report(words):
    with subprocess.Popen([*TRUEPORT, *words, "--jobs", "1"]) as run:
        wait_until(Path("reached").exists)
        run.kill()
    Path("calls").unlink()
    with Path("r.json.journal").open("ab") as journal:
        journal.write(b'{"key": "3", "subj\0\0\0')  # as a power cut leaves it
    resumed = trueport_here(*words, "--resume", cwd=".")
    assert set(Path("calls").read_text().split()) == {"4", "5", "6"}
    assert not Path("r.json.journal").exists()
    report = json.loads(Path("r.json").read_text())
    assert report["summary"] == {"passed": 3, "failed": 3, "skipped": 0}
    assert report.pop("resumed") == 3
    whole = trueport_here(*words, cwd=".").stdout
    assert resumed.stdout == whole.removesuffix("\n") + "; 3 from the journal\n"
    assert json.loads(Path("r.json").read_text()) == report


LOADING_LATE = {
    "a library": "ctypes.CDLL('build/floor.so').lowest()",
    "a module": "sys.path.append('build') or importlib.import_module('floor').LOWEST",
}


@pytest.mark.parametrize("kind", LOADING_LATE)
def test_code_that_a_call_loads_counts(words, kind):
    def build(lowest):
        Path("build/floor.py").write_text(f"LOWEST = {lowest}")
        source = f"int lowest(void) {{ return {lowest}; }}"
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "build/floor.so"]
        subprocess.run(command, input=source, text=True, check=True)

    Path("build").mkdir()
    Path("kernel.py").write_text(
        f"import ctypes, importlib, sys\ndef relu(x): return x.clamp(min={LOADING_LATE[kind]})"
    )
    options = {"kernel": "kernel.py:relu", "journal": "run.journal", "resume": True, "jobs": 1}
    build(0)
    assert [check("cases.json", **options).resumed for _ in range(2)] == [0, 6]
    build(42)
    with pytest.raises(InputError, match=r"was begun: build/floor\.(so|py);"):
        check("cases.json", **options)


def test_every_change_is_named_and_the_journal_is_kept(words):
    options = {"kernel": "kernel.py:relu", "journal": "run.journal", "ids": "0-1"}
    check("cases.json", **options)
    before = Path("run.journal").read_text()
    Path("helper.py").write_text("FLOOR = 1")
    Path("kernel.py").write_text(KERNEL + "# faster")
    with pytest.raises(InputError, match=r"begun: the cases, --seed, helper\.py, kernel\.py"):
        check("cases.json", **options | {"ids": "0-2"}, seed=1, resume=True)
    assert Path("run.journal").read_text() == before


@pytest.mark.heavy
def test_a_sweep_goes_on(tmp_path):
    options = {"load": [str(ROOT / "tests/check/kernels/library.py")], "journal": tmp_path / "j"}
    whole = sweep(["rounds_down"], **options)
    head, first, *_ = lines = (tmp_path / "j").read_text().splitlines(keepends=True)
    (tmp_path / "j").write_text(head + first)
    assert sweep(["rounds_down"], **options, resume=True) == whole
    assert sorted((tmp_path / "j").read_text().splitlines(keepends=True)) == sorted(lines)


def test_a_journal_of_format_1_opens(tmp_path):
    path = shutil.copy(ROOT / "tests/stored/journal-1.jsonl", tmp_path)
    with open_journal(path, resume=True) as journal:
        journal.begin(json.loads(Path(path).read_text().partition("\n")[0])["facts"])
        outcomes = [journal.outcome(str(position), None) for position in range(6)]
    assert [len(each.errors) for each in outcomes].count(1) == 3
    assert outcomes[1].errors[0].pattern.startswith("the last 3 of every row")


def test_what_is_no_journal_of_ours_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="not a journal"), open_journal(tmp_path / "notes", False):
        pass
    assert (tmp_path / "notes").read_text() == "mine"
    with open_journal(tmp_path / "busy", False) as journal:
        journal.begin({})
        with pytest.raises(InputError, match="another run"), open_journal(tmp_path / "busy", False):
            pass
    with pytest.raises(InputError, match="--resume needs"), open_journal(None, True):
        pass


def test_an_endless_line_is_refused(tmp_path):
    with (path := tmp_path / "journal").open("wb") as file:
        file.write(b'{"trueport": "journal"')
        file.truncate(64 << 30)
    with open_journal(path, resume=True) as journal, pytest.raises(InputError, match="64 MiB"):
        journal.begin({})
