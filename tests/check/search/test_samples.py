"""The kernels in the folder of samples beside the checkout."""

import importlib

import pytest
from exploring import errors, search

pytestmark = pytest.mark.shared

STATED = {
    "tf32_matmul": {"precision": "tf32"},
    "split_k_fp16_partials": {"precision": "fp16"},
    "gelu_tanh_approx": {"precision": "fp16"},
    "add_rms_norm_fp32_rstd": {"precision": "bf16"},
    "loss_backward_in_its_input": {"overwrites": ["logits"]},
}


@pytest.fixture
def cases_in(shared, monkeypatch):
    monkeypatch.syspath_prepend(shared / "failing/kernels")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    return lambda name: importlib.import_module(name).CASES


def fails(kernel, case, **options):
    args, kwargs = case.example()
    return bool(errors(search(kernel, case.reference, *args, kwargs=kwargs, **options)))


def test_sound_kernels_pass_on_their_examples(cases_in):
    cases = cases_in("sound_kernels")
    failed = [
        name
        for name, case in cases.items()
        if fails(case.kernel, case, budget=0, **STATED.get(name, {}))
    ]
    assert (len(cases), failed) == (12, [])


@pytest.mark.heavy
def test_field_faults_are_found_and_their_fixes_pass(cases_in):
    cases = cases_in("field_faults")
    missed = [name for name, case in cases.items() if not fails(case.faulty, case, budget=300)]
    accused = [name for name, case in cases.items() if fails(case.fixed, case, budget=300)]
    assert (len(cases), missed, accused) == (20, [], [])
