import pytest

from trueport.report.text import beside


@pytest.mark.parametrize(
    ("score", "goal", "shown"),
    [(0.9994927, 0.9995, "0.99949"), (0.99994, 0.99993, "0.99994"), (0.93214, 0.95, "0.9321")],
)
def test_a_score_is_not_rounded_across_its_target(score, goal, shown):
    assert beside(score, goal) == shown
