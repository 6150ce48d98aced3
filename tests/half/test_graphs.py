"""The forms that a model comes in."""

import re
import tracemalloc

import numpy as np
import onnx
import pytest
from half_support import (
    BFLOAT16,
    FLOAT,
    FLOAT16,
    NORM_CONSTANTS,
    RMS_NORM,
    WEIGHTS,
    X,
    floats,
    halve,
    halved,
    normal,
    overflowing,
    rows,
)
from int8_support import run, save_model

from trueport.half import convert

LARGE = WEIGHTS | NORM_CONSTANTS | {"u": 1e5 * WEIGHTS["u"]}
BLOCK = f"h = MatMul(x, u) {RMS_NORM} r = MatMul(n, v)"


def branching(condition):
    return rows(f"""total = ReduceSum<keepdims = 0>(x)  is_so = Greater(total, {condition})
        y = If(is_so) <then_branch = yes () => (float[N, 16] r) {{ {BLOCK} }},
                       else_branch = no () => (float[N, 16] r) {{ r = MatMul(x, v) }}>""")


def test_branches(tmp_path):
    result = halved(tmp_path, branching("bound"), LARGE | floats(bound=0), X, batch=1)
    assert max(result.error(x=X), result.error(x=-X)) < 3e-3
    assert result.measure("narrow_layers") == 3


def test_a_branch_that_no_sample_takes_stays_in_fp32(tmp_path):
    result = halved(tmp_path, branching("bound"), LARGE | floats(bound=100), X, batch=1)
    assert result.error(x=X + 1) < 3e-3
    assert [each.severity for each in result.found("fp32-tensor")] == ["warning"]


def test_a_loop(tmp_path):
    body = BLOCK.replace("(x,", "(state,")
    graph = rows(f"""y = Loop(times, go, x) <body = step (int64 i, bool on, float[N, 16] state)
        => (bool still, float[N, 16] r) {{ still = Identity(on) {body} }}>""")
    result = halved(tmp_path, graph, LARGE | {"times": np.array(3), "go": np.array(True)}, X)
    assert result.error() < 5e-3
    assert result.measure("narrow_layers") == 2


def test_a_scan(tmp_path):
    graph = f"""(float[N, 4, 16] z) => (float[N, 16] y) {{
        steps = Transpose<perm = [1, 0, 2]>(z)  start = Gather(steps, first)
        y, all = Scan(start, steps) <num_scan_inputs = 1, body = step (float[N, 16] state,
        float[N, 16] x) => (float[N, 16] sum, float[N, 16] r) {{
        {BLOCK} sum = Add(state, r) }}> }}"""
    result = halved(tmp_path, graph, LARGE | {"first": np.array(0)}, {"z": normal(16, 4, 16)})
    assert result.error() < 3e-3
    assert result.measure("narrow_layers") == 2


def test_a_function_that_is_called_at_two_scales(tmp_path):
    functions = f"""<domain: "local", opset_import: ["": 18]>
        norm (h, two, last, epsilon) => (n) {{ {RMS_NORM} }}"""
    graph = rows("""a = MatMul(x, u)  b = local.norm(a, two, last, epsilon)
        c = MatMul(b, v)  y = local.norm(c, two, last, epsilon)""")
    result = halved(tmp_path, graph, LARGE, X, functions=functions)
    assert result.error() < 3e-3
    assert result.measure("narrow_share") == 1


def test_sequences(tmp_path):
    graph = rows("""h = MatMul(x, u)  pair = SequenceConstruct(h, x)  s = SequenceAt(pair, first)
        parts = SplitToSequence<axis = 1>(s)  j = ConcatFromSequence<axis = 1>(parts)
        y = MatMul(j, v)""")
    result = halved(tmp_path, graph, WEIGHTS | {"first": np.array(0)}, X)
    assert result.error() < 2e-3
    assert result.measure("narrow_share") == 1


def test_an_operator_of_another_domain(tmp_path):
    source = save_model(tmp_path, rows("h = MatMul(x, u) g = Relu(h) y = MatMul(g, v)"), WEIGHTS)
    model = onnx.load(source)
    model.graph.node[1].op_type, model.graph.node[1].domain = "Gelu", "com.microsoft"
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, source)
    result = halve(source, X)
    np.testing.assert_allclose(run(result.path, x=X), run(source, x=X), atol=1e-2)
    assert result.measure("narrow_share") == 1


@pytest.mark.parametrize("opset", [7, 9, 11, 13])
@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_old_opsets(tmp_path, opset, dtype):
    norm = RMS_NORM.replace("ReduceMean(square, last)", "ReduceMean<axes = [1]>(square)")
    clip = "Clip<min = -1.0, max = 1.0>(n)" if opset < 11 else "Clip(n, epsilon, two)"
    graph = rows(f"h = MatMul(x, u) {norm} c = {clip} y = MatMul(c, v)")
    result = halved(tmp_path, graph, LARGE, X, opset=opset, dtype=dtype)
    expected = run(result.source, x=X)
    if dtype == "fp16":
        assert result.model.opset_import[0].version == opset
        np.testing.assert_allclose(run(result.path, x=X), expected, atol=1e-2)
    assert result.found("target-met")
    assert result.measure("narrow_share") == 1


def test_external_weights_stay_external(tmp_path):
    source = overflowing(tmp_path)
    onnx.save(onnx.load(source), source, save_as_external_data=True, size_threshold=100)
    result = halve(source, X)
    assert result.error() < 3e-3
    assert (tmp_path / "half.onnx.data").stat().st_size
    assert "with half.onnx.data" in result.told("written")


ENDS = """(float[N, T, 16] x, int64[N] index, double[N] other) =>
    (float[N, T, 16] y, float[N, T, 16] h, int64[N] same, double[N] twice, float[N, T, 16] x) {
    h = MatMul(x, u)  y = MatMul(h, v)  same = Identity(index)  twice = Add(other, other) }"""
ENDS_DATA = {"x": normal(8, 3, 16), "index": np.arange(8), "other": np.arange(8.0)}


def test_inputs_and_outputs_keep_their_names_types_and_free_sizes(tmp_path):
    result = halved(tmp_path, ENDS, WEIGHTS, ENDS_DATA)
    before, after = onnx.load(result.source).graph, result.model.graph
    assert (after.input, after.output) == (before.input, before.output)
    assert result.error(**ENDS_DATA | {"x": normal(8, 7, 16)}) < 2e-3


@pytest.mark.parametrize(("dtype", "narrow"), [("fp16", FLOAT16), ("bf16", BFLOAT16)])
def test_narrow_io(tmp_path, dtype, narrow):
    result = halved(tmp_path, ENDS, WEIGHTS, ENDS_DATA, narrow_io=True, dtype=dtype)
    assert [result.type_of(name) for name in ("x", "h", "y")] == [narrow] * 3
    assert result.measure("casts") == 0
    assert result.error() < 2e-2


def test_bf16_needs_no_rescaling(tmp_path):
    result = halve(overflowing(tmp_path), X, dtype="bf16")
    assert result.type_of("square") == BFLOAT16
    assert not result.found("rescaled")
    assert 1e-3 < result.error() < 2e-2


def in_modules(folder, exporter):
    model = onnx.load(source := overflowing(folder))
    for node, path in zip(model.graph.node, ["up", *["norm"] * 5, "down"], strict=True):
        if exporter == "dynamo":
            scopes = str(["", "block", f"block.{path}", node.output[0]])
            node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
        else:
            node.name = f"/block/{path}/{node.op_type}"
    onnx.save(model, source)
    return source


@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
def test_a_decision_names_its_tensor_and_module(tmp_path, exporter):
    told = halve(in_modules(tmp_path, exporter), X).told("rescaled")
    assert re.search(r"h in block.up [^|]*peaks at", told)
    assert re.search(r"square in block.norm [^|]*peaks at", told)


@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
@pytest.mark.parametrize(
    ("name", "share"), [("block.norm", 1), ("*.down", 0.5), ("block", 0), ("n", 0.5), ("v", 0.5)]
)
def test_exclude(tmp_path, exporter, name, share):
    result = halve(in_modules(tmp_path, exporter), X, exclude=name)
    assert result.measure("narrow_share") == share
    assert "is excluded" in result.told("fp32-tensor")
    assert result.error() < 3e-3
    assert name != "block.norm" or result.type_of("n") == FLOAT


def test_the_same_input_gives_the_same_bytes(tmp_path):
    source = overflowing(tmp_path)
    assert halve(source, X).path.read_bytes() == halve(source, X, jobs=2).path.read_bytes()


def test_memory_does_not_grow_with_the_samples(tmp_path):
    graph = "(float[N, 500, 16] x) => (float[N, 500, 16] y) { h = MatMul(x, u) y = Relu(h) }"
    source = save_model(tmp_path, graph, WEIGHTS)

    def peak(count):
        samples = ({"x": normal(1, 500, 16, seed=each)} for each in range(count))
        tracemalloc.start()
        convert(source, tmp_path / "half.onnx", data=samples, jobs=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(256) < 1.3 * peak(32)
