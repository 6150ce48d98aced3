import numpy as np
import onnx_ir as ir
import pytest
from half_support import BFLOAT16, FLOAT16, X, evaluated, halve, overflowing
from int8_support import parse_model

from trueport.onnx_graph.files import load_model
from trueport.onnx_graph.float16.conversion import shift_in
from trueport.onnx_graph.float16.emulation import EmulatePass
from trueport.onnx_graph.runner import Runner


def emulated(model, x):
    *_, last = Runner(EmulatePass()(model).model, ["y"], "cpu").run({"x": x})
    return last["y"]


@pytest.mark.parametrize(("dtype", "expected"), [(FLOAT16, np.inf), (BFLOAT16, 300)])
def test_an_overflow_that_the_runtime_would_hide(dtype, expected):
    graph = f"""(float[1] x) => (float[1] y) {{
        h = Cast<to = {dtype}>(x)  s = Mul(h, h)  d = Div(s, h)  y = Cast<to = 1>(d) }}"""
    assert emulated(ir.from_proto(parse_model(graph)), np.float32([300.1])) == expected


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_it_agrees_with_an_evaluation_node_by_node(tmp_path, dtype):
    path = halve(overflowing(tmp_path), X, dtype=dtype).path
    (expected,) = evaluated(path, {"x": X})
    # The order of a sum decides a tie now and then.
    assert np.mean(emulated(load_model(path), X) == expected) > 0.9


@pytest.mark.parametrize(
    ("name", "found"), [("a_over_8", ("a", 3)), ("a_times_4", ("a", -2)), ("a_over", ("a_over", 0))]
)
def test_a_name_tells_its_shift(name, found):
    assert shift_in(name) == found
