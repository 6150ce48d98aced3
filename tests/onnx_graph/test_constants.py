import pytest
from int8_support import normal, save_model

from trueport.onnx_graph.constants import evaluate
from trueport.onnx_graph.files import load_model


def constant(folder, node):
    graph = f"(float[N, 4] x) => (float[N, 4] y) {{ c = {node} y = Add(x, c) }}"
    model = load_model(save_model(folder, graph, {"w": normal(4), "v": normal(3)}))
    return evaluate(model.graph[0].outputs[0], model)


@pytest.mark.filterwarnings("error")
def test_a_constant_is_computed_unless_it_comes_from_a_plugin(tmp_path):
    assert (constant(tmp_path, "Neg(w)") == -normal(4)).all()
    assert constant(tmp_path, "local.Plugin(w)") is None


def test_any_other_failure_is_told(tmp_path):
    with pytest.warns(UserWarning, match="cannot compute the constant c: \\w+Error"):
        assert constant(tmp_path, "Add(w, v)") is None
