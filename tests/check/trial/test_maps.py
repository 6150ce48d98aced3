"""The data behind the pictures of `check`: maps of elements and memory, and which probes ran."""

import numpy as np
import pytest
import torch
from kernels import faulty
from support import case, examine, tensor, write_cases

from trueport.backends.base import Backend
from trueport.check import check
from trueport.check.codes import PROBES
from trueport.check.probes import choose_probes
from trueport.check.settings import Settings
from trueport.check.trial.maps import map_elements, map_errors, map_memory
from trueport.report import Report
from trueport.report.pictures import Strip
from trueport.tensors.layouts import Geometry
from trueport.tensors.placement import (
    Buffer,
    Footprint,
    View,
    inspect_all,
    place_as_recorded,
)


def test_a_small_tensor_is_mapped_element_by_element():
    wrong = np.zeros((2, 1, 5, 1), bool)
    wrong[1, 0, 3:] = True
    (patch,) = map_elements(wrong).patches
    assert patch.rows == (".....", "...##")
    assert map_elements(np.array(True)).patches[0].rows == ("#",)


@pytest.mark.parametrize("shape", [(1_000_003,), (1001, 999), (100_000, 3), (7, 11, 13, 170)])
def test_one_wrong_element_shows_in_a_bounded_map(shape):
    wrong = np.zeros(shape, bool)
    wrong.flat[place := wrong.size - 2] = True
    row, column = divmod(place, shape[-1])
    whole, close = map_elements(wrong).patches
    for patch, mark in ((whole, "1"), (close, "#")):
        assert len(patch.rows) <= 32
        assert len(patch.rows[0]) <= 96
        assert "".join(patch.rows).replace(".", "") == mark
        down, across = (row - patch.origin[0]), (column - patch.origin[1])
        assert patch.rows[down // patch.step[0]][across // patch.step[1]] == mark
    assert set("".join(map_elements(~wrong).patches[0].rows)) == {"#", "9"}


@pytest.mark.parametrize("scale", [1e-200, 4, 1e200])
def test_an_error_is_mapped_by_its_decade(scale):
    errors = np.array([0, 1e-9, 5e-6, 0.5, 5, 1e9, np.inf, np.nan])
    drawn = map_errors((1 + errors) * scale, np.full(8, float(scale)))
    assert drawn.rows == (".12789!!",)
    assert (drawn.scale, drawn.worst) == pytest.approx((scale, 1e9 * scale), rel=1e-9, abs=0)


def test_what_is_not_finite_in_both_is_no_error():
    expected = np.array([np.nan, np.inf, -np.inf, 0, 0j])
    drawn = map_errors(np.array([np.nan, np.inf, np.inf, 0, 0.5j]), expected)
    assert (drawn.rows, drawn.scale, drawn.worst) == (("..!.7",), 1, 0.5)


def test_one_large_error_shows_in_a_bounded_map():
    expected = np.ones((1001, 999))
    (actual := expected + 1e-7)[1000, 0] = 3
    rows = map_errors(actual, expected).rows
    assert (len(rows), len(rows[0]), rows[-1][0]) == (32, 91, "8")
    assert "".join(rows).replace("1", "") == "8"


def test_memory_is_mapped_with_its_gaps_and_guards():
    footprint = Footprint(4, 100, [View(20, (2, 3), (5, 1))], stray=np.array([19, 24, 28]))
    drawn = map_memory("x", footprint, np.array([[0, 0, 0], [0, 1, 0]], bool))
    assert drawn.span == 32
    assert drawn.strips == (Strip(start=-36, step=4, cells="........!ooo_!oxo!........"),)


def test_a_long_tensor_gets_a_close_view_of_each_kind_of_damage():
    footprint = Footprint(
        2, 30_000, [View(1000, (10_000,), (2,))], stray=np.array([5, 998, 1501, 20_999])
    )
    whole, *close = map_memory("x", footprint).strips
    assert len(whole.cells) <= 128
    assert [each.start + each.step * each.cells.index("!") for each in close] == [-4, 1002, 39_998]


def test_an_overrun_is_drawn_where_it_is():
    seen = examine(case("torch.Tensor.zero_", tensor([7, 13])), faulty.zero_overruns_the_tail)
    found = seen.the("out-of-bounds-write")
    (strip,) = found.memory.strips
    assert strip.cells.strip(".") == "o" * 91 + "!" * strip.cells.count("!")
    assert f"wrote {4 * strip.cells.count('!')} bytes past the end" in found.message


def test_tensors_that_share_memory_are_both_drawn():
    geometries = [Geometry((2,), 0, 0), Geometry((1,), 8, 0)]
    one, other = place_as_recorded([torch.ones(3)] * 2, geometries, torch.device("cpu"), 1).values()
    one.tensor.as_strided((1,), (1,), 1).zero_()
    inspect_all([one, other])
    (strip,) = map_memory("other", other.footprint, np.array([0, 0, 1], bool)).strips
    assert strip.cells.strip(".") == "o!o_o___oox"
    assert strip.start == -64


@pytest.mark.parametrize(
    "sample",
    [each for each in faulty.FAULTY if each.code in PROBES["memory"]],
    ids=str,
)
def test_a_map_agrees_with_its_message(sample):
    found = examine(sample.case, sample.kernel, sample.reference).the(sample.code)
    if sample.code == "out-of-bounds-write":
        cells = "".join(each.cells for each in found.memory.strips)
        assert "!" in cells
        assert ("_" in cells or "o!o" in cells) == ("gap" in found.message)
    else:
        count = found.elements.wrong
        assert f"{count:,} of " in found.message or count == 1 or "left as it was" in found.message


def test_a_sound_kernel_draws_nothing(monkeypatch):
    monkeypatch.delattr(Buffer, "footprint")
    monkeypatch.delattr("trueport.check.trial.compare.map_elements")
    seen = examine(case("torch.Tensor.zero_", tensor([7, 13])))
    assert [each.code for each in seen.observations] == ["own-reference"]


@pytest.mark.parametrize(
    ("written", "kernel", "settings", "left_out"),
    [
        (case("torch.sin", tensor([3, 4], backward=True), backward=True), None, {}, ""),
        (case("torch.sin", tensor([3, 4])), None, {}, "gradients"),
        (case("torch.neg", tensor([3, 4], "int32")), None, {}, "special gradients"),
        (case("torch.neg", tensor([0])), None, {}, "layout special gradients"),
        (case("torch.sin", tensor([3, 4])), "torch:cos", {}, "state layout special gradients"),
        (case("torch.sin", tensor([3, 4])), "torch:mm", {"probes": ()}, " ".join(PROBES)),
        (
            case("torch.sin", tensor([3, 4])),
            None,
            {"probes": ("values", "layout")},
            "memory contract state special gradients",
        ),
    ],
)
def test_a_probe_counts_only_if_it_had_something_to_judge(written, kernel, settings, left_out):
    assert PROBES.keys() - examine(written, kernel, **settings).probes == set(left_out.split())


def test_each_probe_has_a_column():
    assert choose_probes(Settings(), Backend()).keys() == PROBES.keys()


def test_it_all_reaches_the_report_and_its_json(tmp_path):
    cases = write_cases(
        tmp_path / "cases.json",
        case("torch.sin", tensor([3, 4], "fp16")),
        case("torch.Tensor.zero_", tensor([7, 13], "int32")),
    )
    report = check(cases, kernel=f"{faulty.__file__}:zero_overruns_the_tail", jobs=1)
    assert [each.dtype for each in report.results] == ["fp16", "int32"]
    assert "memory" in report.results[1].probes
    assert {each.probe for each in report.findings if each.memory} >= {"memory"}
    assert any(each.elements for each in report.findings)
    report.write_json(tmp_path / "report.json")
    assert Report.read_json(tmp_path / "report.json") == report
