import math

import pytest
from int8_support import alarms, found, write_cache

from trueport.errors import InputError
from trueport.int8 import diff


@pytest.fixture
def differ(tmp_path):
    return lambda a, b: diff(write_cache(tmp_path / "a", a), write_cache(tmp_path / "b", b))


def test_moves_are_ranked_and_noise_and_order_are_not_moves(differ):
    before = {"images": 1, "up": 2, "noise": 3, "down": 4, "dead": 5, "mask": math.inf, "nil": 0}
    after = {
        "nil": 0,
        "mask": math.inf,
        "dead": 0,
        "down": 1,
        "noise": 2.74,
        "up": 2.3,
        "images": 1,
    }
    report = differ(before, after)
    assert [subject for _, subject in alarms(report)] == ["dead", "down", "up"]
    assert report.findings[1].message == "from 4 to 1, 4 times smaller"
    assert report.exit_status == 0


def test_causes_come_first_and_inheritors_fold(differ):
    names = ["images", "/a/Conv_output_0", "/a/Reshape_output_0", "fc.bias_output", "x", "y"]
    before, after = (
        dict(zip(names, each, strict=True))
        for each in ([1, 2, 2, 1, 1, 1], [2.64, 90, 90, 3, 1, 1])
    )
    assert alarms(differ(before, after)) == [
        ("moved-input", "images"),
        ("moved-constant", "fc.bias_output"),
        ("moved-range", "/a/Conv_output_0"),
    ]


def test_the_parsers_counters_are_ignored(differ):
    unnamed = "(Unnamed Layer* {}) [Convolution]_output".format
    before = {"x": 1, "ONNXTRT_Broadcast_3_output": 1, unnamed(1): 1, unnamed(2): 1, "old": 1}
    after = {"x": 1, "ONNXTRT_Broadcast_3_output": 9, unnamed(2): 9, unnamed(3): 1}
    report = differ(before, after)
    assert alarms(report) == []
    assert found(report, "unpaired").subject == "old"
    assert found(report, "paired").measures == {"paired": 1, "moved": 0, "ignored": 4}
    # A network built by hand has no other names, and the same ones each time.
    assert alarms(differ(before, before | {unnamed(2): 9})) == [("moved-range", unnamed(2))]


def test_many_moves_stay_short_and_lose_nothing(differ):
    report = differ(
        {f"/t{n}/Add_output_0": 1 for n in range(99)},
        {f"/t{n}/Add_output_0": 2 + n for n in range(99)},
    )
    assert len(report.findings) == 12
    assert sum(len(each.measures) for each in report.findings[:-1]) == 99


def test_a_move_says_why_it_matters_and_what_to_do(differ):
    move = found(differ({"/a/Add_output_0": 1}, {"/a/Add_output_0": 2}), "moved-range")
    assert "clips more" in move.why
    assert "int8 audit" in move.fix


def test_caches_of_different_models(differ):
    with pytest.raises(InputError, match="share no name"):
        differ({"a": 1}, {"b": 1})
