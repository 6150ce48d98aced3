import json
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import KERNELS, ROOT, attr, case, examine, tensor, write_cases

from trueport.cases.model import Case
from trueport.cases.reader import read_cases
from trueport.cases.writer import spell_case
from trueport.check import check, record
from trueport.check.sources.calls.call import OperatorCall
from trueport.check.sources.calls.recording import describe_call
from trueport.check.sources.case.arguments import CaseArguments
from trueport.errors import InputError

TRAINING = KERNELS / "training.py"
STORED = ROOT / "tests/stored/recording-1.json"
aten = torch.ops.aten


def described(operator, *args, **kwargs):
    written = describe_call(OperatorCall.dispatched(operator, args, kwargs), 0, "")
    return json.loads(json.dumps(written, allow_nan=False))


def drawn(written):
    return CaseArguments(Case.model_validate(written), 0).draw(0)


def test_a_training_step_is_recorded_unchanged_and_replays(tmp_path, capsys):
    plain = subprocess.check_output([sys.executable, TRAINING], text=True)
    report = record(TRAINING, output=tmp_path / "cases.json")
    assert capsys.readouterr().out == plain
    operators = {each.subject for each in report.results}
    assert {"aten::addmm", "aten::gelu_backward", "aten::add_.Tensor"} <= operators
    places = {each.origin.where.partition(",")[0] for each in read_cases(tmp_path / "cases.json")}
    assert {"2.norm (LayerNorm)", "the backward pass of 2.norm (LayerNorm)"} <= places

    replay = check(tmp_path / "cases.json")
    assert replay.summary == {"passed": len(report.results), "failed": 0, "skipped": 0}
    assert {each.severity for each in replay.findings} == {"note"}


def test_a_stored_recording_still_replays():
    assert check(STORED).summary == {"passed": 4, "failed": 0, "skipped": 0}


def test_calls_that_differ_only_in_data_and_floats_are_one_case(tmp_path):
    script = tmp_path / "loop.py"
    script.write_text(
        "import sys, torch\nx = torch.ones(3, 3)\n"
        "for step in range(int(sys.argv[1])): x = x * (step / 7)\nx * x, x * x.clone(), x.t() * 0.5"
    )
    report = record(script, ["20"], output=tmp_path / "cases.json")
    assert [each.subject for each in report.results].count("aten::mul.Tensor") == 4


def test_a_failing_script_keeps_its_calls_and_an_idle_one_the_old_file(tmp_path):
    script, output = tmp_path / "fails.py", tmp_path / "cases.json"
    script.write_text("import torch\ntorch.ones(2).to_sparse() * 2\nraise KeyError('late')")
    report = record(script, output=output)
    assert [each.code for each in report.findings] == ["script-failed", "unsupported", "recorded"]
    before = output.read_bytes()
    script.write_text("import sys; sys.exit(0)")
    assert record(script, output=output).exit_status == 2
    assert output.read_bytes() == before


def test_indices_and_masks_replay_as_they_were():
    source, offsets = torch.randn(9, 4), torch.tensor([0, 2, 2, 9])
    assert torch.equal(
        drawn(described(aten.index_select.default, source, 0, offsets[:3]))[1], offsets[:3]
    )
    mask = torch.zeros(9, 4).masked_fill(source > 0, -torch.inf)
    assert drawn(described(aten.add.Tensor, source, mask))[1].unique().tolist() == [-torch.inf, 0]


def test_absent_and_empty_arguments_replay():
    image = torch.randn(1, 2, 6, 6)
    for written in (
        described(aten.max_pool2d_with_indices.default, image, [2, 2], []),
        described(aten.index.Tensor, image, [None, torch.tensor([1, 0])]),
        described(aten.full.default, [2], -torch.inf, dtype=torch.half, device=torch.device("cpu")),
        described(aten.clone.default, image, memory_format=torch.channels_last),
    ):
        seen = examine(written)
        assert not seen.skipped
        assert not seen.codes()


@given(st.integers(0, 5), st.integers(0, 5), st.integers(1, 2), st.booleans())
def test_tensors_that_shared_memory_agree_where_they_overlap(one, other, step, expands):
    def views(base):
        second = base[other : other + 1].expand(4) if expands else base[other::step][:4]
        return base[one : one + 4], second

    first, second = drawn(described(aten.add.Tensor, *views(torch.randn(16))))
    places = views(torch.arange(16))
    assert torch.equal(first[:, None] == second, places[0][:, None] == places[1])


def wrong_when_both_are_one(x, y):
    return x * (0 if x.data_ptr() == y.data_ptr() else y)


def wrong_at_this_stride(x, y):
    return x * y + (x.stride(0) == 37)


@pytest.mark.parametrize("kernel", [wrong_when_both_are_one, wrong_at_this_stride])
def test_the_recorded_layout_is_tried(kernel):
    x = torch.randn(3, 37)[:, 5:9]
    found = examine(described(aten.mul.Tensor, x, x), kernel).the("layout-dependent")
    assert found.message.startswith("as recorded, with self at strides [37, 1] and offset 5")


def test_a_write_shows_in_an_alias_without_blame():
    x = torch.randn(3, 4)
    assert not examine(described(aten.add_.Tensor, x, x)).codes()


def test_a_huge_recorded_stride_is_over_the_budget():
    vast = tensor([2, 2], trueport={"strides": [2**40, 1]})
    assert examine(case("torch.relu", vast)).codes() == {"over-budget"}


@pytest.mark.parametrize(
    ("extras", "origin", "cause"),
    [
        ({"strides": [1]}, 1, "one for each axis"),
        ({"strides": [-1, 1]}, 1, "strides"),
        ({"values": [1]}, 1, "needs 4"),
        ({}, 2, "trueport.format"),
    ],
)
def test_a_damaged_recording_is_refused(tmp_path, extras, origin, cause):
    written = case("torch.relu", tensor([2, 2], trueport=extras), trueport={"format": origin})
    with pytest.raises(InputError, match=cause):
        list(read_cases(write_cases(tmp_path / "cases.json", written)))


def test_a_case_is_written_as_it_is_read():
    ranges = [0, 1], "(0, 1]", [1, 2, 2], "nan", {"mean": [0, 1], "std": 2}, "default", "null"
    written = case(
        "torch.Tensor.any",
        *(tensor([2], values=each) for each in ranges),
        attr([3, 4], "size"),
        attr("mean"),
        api_type="tensor",
        tensor_input=tensor([], backward=True),
        outputs="0",
        standard={"acc": {"single_bm": {"type": "high_precision"}}},
    )
    first = Case.model_validate(written)
    second = Case.model_validate(json.loads(json.dumps(spell_case(first), allow_nan=False)))
    assert repr(second) == repr(first)
