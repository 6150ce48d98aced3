"""Whole models against eager, with faults of fusion planted in a compiler and in the exporter."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from trueport.check import bisect
from trueport.check.sources.model.cutting import smallest
from trueport.errors import InputError

MODELS = f"{ROOT}/tests/check/kernels/networks.py"


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cut(model, backend, load=(MODELS,)):
    return bisect(f"{MODELS}:{model}", f"{MODELS}:example", backend=backend, load=load)


@given(
    st.integers(1, 2000).flatmap(
        lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1), min_size=1, max_size=3))
    )
)
def test_the_cut_is_exact_and_takes_logarithmic_tries(case):
    (count, needed), tries = case, []

    def fails(members):
        tries.append(members)
        return needed <= set(members)

    assert smallest(count, fails) == tuple(sorted(needed))
    assert len(tries) <= 3 + (1 + 2 * len(needed)) * count.bit_length()


def test_nothing_is_cut_from_what_does_not_fail():
    assert smallest(9, lambda members: False) is None


@pytest.mark.parametrize(("backend", "modes"), [("compile:aot_eager", 2), ("onnxruntime", 1)])
def test_a_sound_model_passes(backend, modes):
    report = cut("Network", backend)
    assert (report.exit_status, report.summary["passed"]) == (0, modes)
    assert ("1 dropout switched off" in report.findings[-1].message) == (modes == 2)


@pytest.mark.parametrize(
    ("backend", "code", "operators"),
    [
        ("compile:drops_a_residual", "wrong-values", "2 of the \\d+ nodes .*: add.Tensor, relu"),
        ("compile:loses_a_gradient", "wrong-gradient", "2 of the \\d+ nodes .*: add.Tensor, relu"),
        ("compile:refuses_a_fusion", "crash", "KeyError.*2 of the \\d+ nodes"),
    ],
)
def test_a_fault_of_fusion_is_cut_down_and_saved(backend, code, operators):
    finding = cut("Network", backend).findings[0]
    assert finding.code == code
    assert re.search(operators, finding.message), finding.message
    line = (
        Path(MODELS)
        .read_text()
        .splitlines()
        .index("        return torch.relu(self.norm(self.linear(x)) + x)")
    )
    assert re.match(r"blocks\.\d \(Block\), ", finding.where)
    assert finding.where.endswith(f"networks.py:{line + 1}")
    run = subprocess.run([sys.executable, finding.saved[0]], capture_output=True, text=True)
    assert ("KeyError" if code == "crash" else "not close") in run.stderr


@pytest.mark.heavy
@pytest.mark.parametrize("backend", ["compile", "onnxruntime"])
def test_faults_in_inductor_and_the_exporter(backend):
    assert cut("Network", backend).exit_status == 0
    finding = cut("Network", backend, load=[f"{ROOT}/benchmarks/models/planted.py"]).findings[0]
    assert "add.Tensor, relu. There" in finding.message
    run = subprocess.run([sys.executable, finding.saved[0]], capture_output=True, text=True)
    assert "not close" in run.stderr


def test_a_model_that_cannot_be_exported_is_still_judged():
    finding = cut("branching", "compile:drops_a_residual").findings[0]
    assert (finding.code, "torch.export raises" in finding.message) == ("wrong-values", True)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("noisy", "draws random numbers"),
        ("picky", "does not take the example"),
        ("none", "no function"),
    ],
)
def test_bad_input(model, words):
    with pytest.raises(InputError, match=words):
        cut(model, "compile:eager")
