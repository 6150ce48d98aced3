import pytest

from trueport.int8.tuning.search import Search, Trial


@pytest.mark.parametrize("ratio", [0.5, 3, 20])
def test_the_search_corrects_a_wrong_prediction_and_keeps_the_budget(ratio):
    loss = {f"layer{n}": 0.02 / 2**n for n in range(12)}
    cost = dict.fromkeys(loss, 10)

    def judge(floats):
        return Trial(floats, 1 - ratio * sum(loss[name] for name in loss.keys() - floats), 0)

    fewest = next(n for n in range(12) if judge([*loss][:n]).reaches(0.99))
    assert Search(loss, cost, 120).run(judge, 0.99, 1, 4)[0].floats == [*loss][:fewest]
    assert Search(loss, cost, 15).run(judge, 0.999, 1, 4)[0].floats == ["layer0"]
