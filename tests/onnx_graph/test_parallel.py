import threading
from functools import partial

from trueport.onnx_graph.parallel import in_order


def test_results_keep_their_order_when_a_later_task_ends_first():
    second_is_done = threading.Event()
    tasks = [partial(second_is_done.wait, 30), second_is_done.set]
    assert list(in_order(tasks, jobs=2)) == [True, None]


def test_closing_finishes_one_more_task_for_each_thread():
    done = []
    results = in_order((partial(done.append, n) for n in range(99)), jobs=3)
    next(results)
    results.close()
    assert sorted(done) == [0, 1, 2, 3]
