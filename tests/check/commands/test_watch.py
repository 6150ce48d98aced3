import importlib.util
import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import KERNELS, ROOT
from watched import careless

from trueport.check import check, watch, watching

TRAINING_STEP = ROOT / "benchmarks/training_step.py"
needs_transformers = pytest.mark.skipif(
    not importlib.util.find_spec("transformers"), reason="needs transformers"
)


def errors(report):
    return [each for each in report.findings if each.severity == "error"]


def watch_on_the_faulty_device(folder, *arguments):
    command = [sys.executable, "-m", "trueport", "watch", "--json", "report.json"]
    command += ["--load", KERNELS / "toy_fault.py", *arguments]
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert ended.returncode == 1
    findings = json.loads((folder / "report.json").read_text())["findings"]
    (finding,) = [each for each in findings if each["severity"] == "error"]
    assert (finding["code"], finding["subject"]) == ("wrong-values", "aten::gelu")
    assert "trueport: wrong-values in aten::gelu" in ended.stderr
    alone = subprocess.run([sys.executable, folder / finding["saved"][1]], capture_output=True)
    assert b"AssertionError: Tensor-likes are not close" in alone.stderr
    return finding


def test_the_script_computes_what_it_would_alone(tmp_path, capsys):
    plain = subprocess.check_output([sys.executable, KERNELS / "training.py"], text=True)
    report = watch(KERNELS / "training.py", shrink=tmp_path / "saved")
    assert capsys.readouterr().out == plain
    assert report.exit_status == 0
    assert not (tmp_path / "saved").exists()
    (note,) = [each for each in report.findings if each.code != "own-reference"]
    assert (note.severity, note.code, note.subject) == (
        "note",
        "undeclared-write",
        "aten::native_batch_norm",
    )


def test_no_random_stream_or_setting_changes():
    def program():
        torch.manual_seed(1), np.random.seed(1), random.seed(1)
        own = torch.Generator().manual_seed(2)
        with torch.autocast("cpu"):
            noise = torch.rand(4, 4, generator=own) @ torch.randn(4, 4)
        drawn = (
            noise.tolist(),
            torch.rand(1, generator=own).item(),
            np.random.rand(),
            random.random(),
        )
        return drawn, torch.backends.cudnn.allow_tf32

    torch.backends.cudnn.allow_tf32 = True
    plain = program()
    with watching(shrink=None) as watcher:
        assert program() == plain
    assert watcher.report.summary["passed"] >= 4
    assert [each.code for each in watcher.report.findings] == ["own-reference"]


def test_a_planted_fault_is_named_and_its_script_fails_alone(tmp_path):
    finding = watch_on_the_faulty_device(tmp_path, KERNELS / "training.py", "toy")
    assert finding["where"].startswith(f"activation (GELU), {KERNELS / 'training.py'}:15")
    (shrunk,) = json.loads((tmp_path / finding["saved"][0]).read_text())
    assert shrunk["inputs"][0]["shape"] == [1]


@pytest.mark.heavy
def test_a_contract_is_held_in_a_with_block(tmp_path):
    x = -torch.arange(1.0, 36).view(5, 7)  # so that the write shows in any element that is kept
    with watching(shrink=tmp_path) as watcher:
        careless(x.clone())
        careless(x.clone())
    (finding,) = errors(watcher.report)
    assert (finding.code, finding.subject, finding.count) == (
        "undeclared-write",
        "watched::careless",
        1,
    )
    assert "test_watch.py:" in finding.where
    assert "assert torch.equal(x, before)" in Path(finding.saved[1]).read_text()


def test_an_unwritten_tail_is_seen_on_the_host():
    @torch.library.custom_op("watched::short", mutates_args=())
    def short(x: torch.Tensor) -> torch.Tensor:
        result = x.new_empty(x.shape)
        result[:, :-3] = x[:, :-3]
        return result

    @torch.library.custom_op("watched::short_into", mutates_args=["out"])
    def short_into(out: torch.Tensor, x: torch.Tensor) -> None:
        out[:, :-3] = x[:, :-3]

    with watching(shrink=None) as watcher:
        short_into(short(torch.randn(5, 19)).zero_(), torch.randn(5, 19))
    assert [each.code for each in errors(watcher.report)] == ["unwritten-output"] * 2


def test_a_script_that_defines_the_operator_is_not_run_again(tmp_path):
    (tmp_path / "own.py").write_text(
        "import torch\nopen(__file__ + '.runs', 'a').write('run ')\n"
        "@torch.library.custom_op('watched::own', mutates_args=())\n"
        "def own(x: torch.Tensor) -> torch.Tensor: return x.neg_() + 1\n"
        "own(torch.ones(3))"
    )
    (finding,) = errors(watch(tmp_path / "own.py", shrink=tmp_path))
    assert [Path(each).suffix for each in finding.saved] == [".json"]
    assert (tmp_path / "own.py.runs").read_text() == "run "


def test_the_first_fault_comes_first():
    @torch.library.custom_op("watched::a_later_one", mutates_args=())
    def later(x: torch.Tensor) -> torch.Tensor:
        return x.neg_() + 1

    with watching(shrink=None) as watcher:
        later(careless(torch.randn(5, 7)))
    assert [each.subject for each in errors(watcher.report)] == [
        "watched::careless",
        "watched::a_later_one",
    ]


def test_an_error_of_the_program_is_its_own():
    with pytest.raises(RuntimeError, match="must match"), watching(shrink=None) as watcher:
        torch.ones(2) + torch.ones(3)
    assert not errors(watcher.report)


@pytest.mark.heavy
@needs_transformers
@pytest.mark.parametrize("model", ["resnet18", "distilbert"])
def test_a_real_training_step_replays(tmp_path, model):
    # In a process of its own, where transformers does not find this folder's `kernels`.
    command = [sys.executable, "-m", "trueport", "record", "-o", "cases.json", TRAINING_STEP, model]
    subprocess.run(command, cwd=tmp_path, check=True)
    recorded = len(json.loads((tmp_path / "cases.json").read_text()))
    replay = check(tmp_path / "cases.json", max_memory=12 << 30, jobs=1)
    assert recorded > 150
    assert replay.summary == {"passed": recorded, "failed": 0, "skipped": 0}
    assert {each.severity for each in replay.findings} <= {"note"}


@pytest.mark.heavy
@needs_transformers
def test_a_planted_fault_is_named_in_a_real_model(tmp_path):
    (tmp_path / "infer.py").write_text(
        "import torch, transformers as t\n"
        "model = t.DistilBertModel(t.DistilBertConfig(hidden_dim=3076)).eval()\n"
        "with torch.no_grad(): model(torch.randint(999, (2, 9)))"
    )
    finding = watch_on_the_faulty_device(tmp_path, "--backend", "toy", "infer.py")
    assert finding["where"].startswith(
        "transformer.layer.0.ffn.activation (GELUActivation), infer.py:3"
    )
