from int8_support import (
    normal,
    save_model,
)

from trueport.onnx_graph import runner
from trueport.onnx_graph.files import load_model


def test_work_on_constants_is_in_the_segment_that_reads_it(tmp_path, monkeypatch):
    graph = """(float[N, 4] x) => (float[N, 4] y, float[4] unread) {
        unread = Neg(w)
        a = Exp(w)
        r = Relu(x)
        b = Sqrt(a)
        s = Add(r, b)
        y = Mul(s, a)
    }"""
    monkeypatch.setattr(runner, "NODES_IN_SEGMENT", 1)
    model = load_model(save_model(tmp_path, graph, {"w": normal(4)}))
    shown = runner.Runner(model, ["unread", *"arbsy"], "cpu").run({"x": normal(1, 4)})
    assert [*map(set, shown)] == [{"x"}, {"r"}, {"a", "b", "s"}, {"unread", "y"}]
