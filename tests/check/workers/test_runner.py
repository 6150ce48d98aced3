"""One runner, whichever pool has the workers."""

from contextlib import nullcontext

import pytest

from trueport.check.messages import Task
from trueport.check.reporting import ReportBuilder
from trueport.check.settings import Settings
from trueport.check.workers import open_pool
from trueport.check.workers.in_process import InProcessPool
from trueport.check.workers.runner import Runner

SOURCE = "kernels.ramps:examine"


@pytest.fixture(params=["in this process", "forked"])
def runner(request):
    is_forked = request.param == "forked"
    with open_pool(Settings(), [SOURCE]) if is_forked else nullcontext(InProcessPool()) as pool:
        yield Runner(pool, Settings())


def ramps(*lengths):
    return [Task(SOURCE, length, id=length, position=at) for at, length in enumerate(lengths)]


def test_a_new_source_reaches_a_report(runner):
    builder = ReportBuilder()
    for outcome in runner.run(ramps(8, 9, 16, 17)):
        builder.add(outcome)
    report = builder.report()
    assert [each.status for each in report.results] == ["passed", "failed"] * 2
    (finding,) = report.findings
    assert (finding.subject, finding.code, finding.count) == ("drops_its_tail", "wrong-values", 2)


def test_a_retry_takes_an_outcomes_place_and_knows_it(runner):
    def retry(outcome):
        return outcome.task if outcome.errors and not outcome.earlier else None

    seen = [
        (each.task.id, bool(each.earlier), [*each.history])
        for each in runner.run(ramps(8, 16, 9, 24), retry)
    ]
    assert seen == [(8, False, []), (16, False, [8]), (9, True, []), (24, False, [9])]
