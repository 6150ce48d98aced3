"""A clock of our own stands in for the real one, so that no test depends on speed."""

from dataclasses import replace

import pytest
from support import case, outcome_of, tensor

from trueport.check.probes import timing
from trueport.check.reporting import ReportBuilder
from trueport.report import Report

clock = {"now": 0.0, "calls": 0}


def takes_one(x):
    clock["now"] += 1
    return x.relu()


def takes_four(x):
    clock["now"] += 4
    return x.relu()


def stops_working(x):
    clock["calls"] += 1
    return x.relu() if clock["calls"] < 9 else x


@pytest.fixture
def timed(monkeypatch):
    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock["now"])

    def run(kernel, perf="not_key"):
        written = case("torch.relu", tensor([7, 13]), standard={"acc": "default", "perf": perf})
        outcome = outcome_of(
            written, f"{__name__}:{kernel}", takes_one, probes=("values",), time=True
        )
        builder = ReportBuilder()
        builder.add(replace(outcome, observations=[]))
        return outcome, builder.report()

    return run


def test_the_ratio_is_the_references_time_over_the_kernels(timed, tmp_path):
    outcome, report = timed("takes_four")
    assert not outcome.observations
    assert [(each.code, each.measures["mean"]) for each in report.findings] == [("speed", 0.25)]
    report.write_json(tmp_path / "report.json")
    assert Report.read_json(tmp_path / "report.json").results[0].seconds == (4, 1)


@pytest.mark.parametrize(
    ("perf", "for_the_case", "for_the_mean"),
    [
        ([0.2, 0.2], [], "speed"),
        ([0.3, 0.2], [], "too-slow"),
        ({"not_key": [0.2, 0.3]}, ["too-slow"], "speed"),
    ],
)
def test_standard_perf_is_applied(timed, perf, for_the_case, for_the_mean):
    outcome, report = timed("takes_four", perf)
    assert [each.code for each in outcome.errors] == for_the_case
    assert [each.code for each in report.findings] == [for_the_mean]


def test_a_wrong_timed_call_gets_no_time(timed):
    outcome, report = timed("stops_working")
    assert outcome.errors[0].message.startswith("in a timed call")
    assert not report.findings
