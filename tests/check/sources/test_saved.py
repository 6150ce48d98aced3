"""Saving the reference's answers, and comparing with them where there is no reference."""

import json
import shutil
import zipfile

import numpy as np
import pytest
import torch
from kernels import for_executors as kernels
from kernels.for_executors import GRAD_AND_Y, HALVES, IN_PLACE, PLUGINS, X
from support import ROOT, attr, case, examine, outcome_of, spec, tensor, write_cases

from trueport.check import check, sources
from trueport.errors import InputError

STORED = ROOT / "tests/stored/answers-1"


def save(written, folder, **settings):
    settings |= {"save_data": ("output",), "output_path": str(folder)}
    outcome_of(written, source=sources.CASE_TO_SAVE, **settings)


def load(written, folder, kernel=None, **settings):
    return examine(written, kernel, source=sources.SAVED_CASE, load_data=str(folder), **settings)


def sort_with_other_ties(x):
    values, indices = x.flip(-1).sort(stable=True)
    return values, x.shape[-1] - 1 - indices


def other_dropout(x, p):
    return x * (torch.rand(x.shape) > p) / (1 - p)


def rare_dropout(x, p):
    return x * (torch.rand(x.shape) > p / 2) / (1 - p)


def sum_without_the_last(x):
    return x[:-1].sum()


def remembers(x, memory={}):  # noqa: B006
    return memory.setdefault(x.shape, x.relu()).clone()


def fills_most_of(x, y, out):
    out[1:] = kernels.looped_matmul(x, y)[1:]


def negated(x):
    return 0 - x


def relu_into_dense(x, out):
    out.as_strided(x.shape, (x.shape[1], 1)).copy_(x.relu())


def linear(x, weight, bias):
    return (x[..., None, :] * weight).sum(-1) + bias


def executed(key, *inputs, **keys):
    return case("label", *inputs, api_type=key, **keys)


LONG = tensor([9, 900]), tensor([900, 11])
DROPOUT = case("torch.nn.functional.dropout", tensor([200, 200], values=(1, 2)), attr(0.5))
MODULE = case("torch.nn.Linear", tensor([7, 13]), api_type="method")


@pytest.mark.parametrize(
    ("written", "kernel", "codes"),
    [
        (case("torch.matmul", *LONG), kernels.looped_matmul, ""),
        (case("torch.matmul", *LONG), kernels.short_matmul, "wrong-values"),
        (case("torch.matmul", *HALVES, backward=True), kernels.matmul_into, ""),
        (case("torch.matmul", *HALVES), fills_most_of, "unwritten-output"),
        (
            case("torch.relu", tensor([7, 13], "bf16")),
            kernels.relu_that_drops_nan,
            "special-values",
        ),
        (case("torch.relu", X), kernels.relu_without_strides, "layout-dependent"),
        (case("torch.neg", X), negated, "special-values"),
        (case("torch.relu", X), relu_into_dense, "layout-dependent out-of-bounds-write"),
        (case("torch.relu", X), remembers, "stateful"),
        (
            case("torch.relu", X, backward=True),
            kernels.relu_with_a_leaky_gradient,
            "wrong-gradient",
        ),
        (case("torch.sum", tensor([9000], "bf16", (0, 1))), sum_without_the_last, "wrong-values"),
        (case("torch.sort", tensor([5, 30], "int32")), sort_with_other_ties, ""),
        (DROPOUT, other_dropout, ""),
        (DROPOUT, rare_dropout, "wrong-values"),
        (case("torch.Tensor.mul_", tensor([], "complex64"), attr(2)), None, ""),
        (MODULE | {"method_inputs": [attr(13), attr(5)], "backward": True}, linear, ""),
        (executed("wide_matmul", *HALVES), kernels.matmul_into, ""),
        (executed("doubles_a_copy", X, **IN_PLACE), kernels.double, "unwritten-output"),
        (executed("positive_log", X), kernels.log_that_saturates, "special-values"),
        (executed("softmax_backward", *GRAD_AND_Y), kernels.softmax_backward, ""),
    ],
)
def test_the_verdict_is_that_of_a_run_with_the_reference(tmp_path, written, kernel, codes):
    save(written, tmp_path, plugin=(PLUGINS,))
    found = load(written, tmp_path, kernel)
    assert (found.codes(), found.skipped) == (set(codes.split()), False)
    assert codes or found.codes("note") - {"own-reference"} == {"reference-chosen"}
    assert examine(written, kernel, plugin=(PLUGINS,)).codes() == found.codes()


def test_an_executor_can_be_the_kernel_and_must_then_be_loaded(tmp_path):
    written = executed("positive_log", X) | {"name": "torch.log"}
    save(written, tmp_path, plugin=(PLUGINS,))
    assert not load(written, tmp_path, plugin=(PLUGINS,)).codes()
    written = executed("from_a_spec", tensor([1], name="marker"), kernels.SPEC, aclnn_name="Abs")
    save(written, tmp_path, plugin=(PLUGINS,))
    with pytest.raises(InputError, match="use the same --plugin"):
        load(written, tmp_path)


def test_what_was_not_saved_is_said(tmp_path):
    written = case("torch.relu", X)
    save(written, tmp_path, probes=("values",))
    assert "no answer is saved" in load(written, tmp_path, kernels.relu).the("unsupported").message
    assert not load(written, tmp_path, kernels.relu, probes=("values",)).codes()
    save(written, tmp_path, max_memory=100)
    found = load(written, tmp_path, kernels.relu)
    assert found.skipped
    assert "over the memory budget" in found.the("unsupported").message


def test_numpy_reads_the_inputs_and_outputs(tmp_path):
    save(case("torch.relu", X), tmp_path)
    (file,) = tmp_path.iterdir()
    with np.load(file, allow_pickle=False) as arrays:
        assert arrays["input_0"].shape == (7, 13)
        assert (arrays["output_0"] == arrays["input_0"].clip(0)).all()


def test_the_stored_sample_still_judges():
    relu, sort, *others = json.loads((STORED / "cases.json").read_text())
    assert load(relu, STORED, kernels.relu_that_drops_nan).codes() == {"special-values"}
    assert load(relu, STORED, kernels.shifted).codes() == {"wrong-values"}
    for written, kernel in [(sort, sort_with_other_ties), *((each, None) for each in others)]:
        found = load(written, STORED, kernel, probes=("values",))
        assert (found.codes(), found.skipped) == (set(), False)


def test_two_machines(tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    here.mkdir()
    cases = write_cases(here / "a.json", case("label", X), case("label", tensor([3, 5])))
    options = {"save_data": ["output"], "output_path": here / "saved", "seed": 4}
    report = check(cases, reference=spec(kernels.relu), **options)
    assert (report.exit_status, report.findings[-1].code) == (0, "data-saved")
    shutil.move(here, there)
    cases, options = (there / "a.json").rename(there / "b.json"), {"load_data": there / "saved"}
    report = check(cases, kernel=spec(kernels.shifted), seed=4, **options)
    assert report.summary["failed"] == 2
    assert report.findings[0].repeat.endswith(f"--seed 4 --load-data {there / 'saved'}")
    with pytest.raises(InputError, match=r"case 0: .* was saved with --seed 4, not 0"):
        check(cases, **options)
    for changed, words in [
        ([case("label", tensor([7, 14], name="x"))], "case 0: the case differs from the one"),
        ([case("label", X), case("label", tensor([3, 5])), case("label", X)], "case 2: nothing is"),
    ]:
        with pytest.raises(InputError, match=words):
            check(write_cases(cases, *changed), seed=4, **options)
    with pytest.raises(InputError, match="'profile' is not input, input_final or output"):
        check(cases, save_data=["profile"])


def rewrite(file, change):
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, change(content))


@pytest.mark.parametrize(("name", "limit"), [("index.json", "64 MiB"), ("more.npy", "32 GiB")])
def test_a_saved_file_has_limits(tmp_path, name, limit):
    save(written := case("torch.relu", X), tmp_path)
    with zipfile.ZipFile(*tmp_path.iterdir(), "a") as archive:
        archive.writestr("more.npy", "")
        archive.getinfo(name).file_size = 64 << 30
    with pytest.raises(InputError, match=limit):
        load(written, tmp_path, kernels.relu)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b'"format": 1', b'"format": 2', "has format 2; this release reads 1"),
        (b"'<f4'", b"'|O' ", "is damaged.*allow_pickle=False"),
        (b'"torch": "float32"', b'"torch": "load"', "is damaged.*not a constant"),
        (b'"answers"', b'"other"', "is damaged"),
    ],
)
def test_a_file_that_is_not_ours_is_refused(tmp_path, old, new, words):
    written = case("torch.relu", X)
    save(written, tmp_path)
    (file,) = tmp_path.iterdir()
    rewrite(file, lambda content: content.replace(old, new))
    with pytest.raises(InputError, match=words):
        load(written, tmp_path, kernels.relu)
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(InputError, match="is damaged"):
        load(written, tmp_path, kernels.relu)
