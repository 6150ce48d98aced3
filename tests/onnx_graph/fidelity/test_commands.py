"""The judge as `compare` and `quantize` show it, on whole models."""

import numpy as np
import onnx
import onnxruntime
import pytest
from int8_support import alarms, found, normal, run, save_model

from trueport.errors import InputError
from trueport.int8 import compare, quantize

LAYERS = "h = MatMul(x, a) r = Relu(h) m = MatMul(r, b) y = Add(m, c)"


def offset_model(folder, name, gain=1):
    weights = {"a": normal(16, 32), "b": gain * normal(32, 20) / 30, "c": np.float32([-100] * 20)}
    graph = f"(float[N, 16] x) => (float[N, 20] y) {{ {LAYERS} }}"
    return save_model(folder, graph, weights, name=name)


def squares(folder, narrow, keeps_types=True):
    """Its norm squares its input, which overflows FP16 from 256."""
    body = "s = Mul({0}, {0}) m = ReduceMean(s, last) d = Sqrt(m) {1} = Div({0}, d)"
    graph = f"(float[N, 16] x) => (float[N, 16] y) {{ {body.format('x', 'y')} }}"
    if narrow and keeps_types:
        body = f"h = Cast<to={narrow}>(x) {body.format('h', 'z')} y = Cast<to=1>(z)"
        graph = f"(float[N, 16] x) => (float[N, 16] y) {{ {body} }}"
    elif narrow:
        graph = graph.replace("float", "float16")
    return save_model(folder, graph, {"last": np.array([-1])}, name=f"{narrow}.onnx")


def test_compare_fails_a_model_that_ignores_its_input(tmp_path):
    models = offset_model(tmp_path, "a.onnx"), offset_model(tmp_path, "b.onnx", gain=0)
    report = compare(*models, normal(32, 16))
    assert alarms(report) == [("low-fidelity", "y"), ("error-growth", "m")]
    assert (report.exit_status, found(report, "low-fidelity").measures["cosine"] > 0.999) == (1, 1)


def test_compare_fails_dead_scores_and_names_their_tensor(tmp_path):
    graph = """(float[N, 8, 30] x) => (float[N, 12, 30] y) {{
        b = MatMul(first, x) t = Sigmoid(b) boxes = Mul(t, side)
        l = MatMul(second, x) s = Sigmoid(l) c = Concat<axis=1>(boxes, s) {} }}"""
    weights = {"first": normal(4, 8) / 4, "second": normal(8, 8), "side": np.array(640, "f")}
    weights["step"] = np.array(2.6, "f")
    ends = "y = Identity(c)", "q = QuantizeLinear(c, step) y = DequantizeLinear(q, step)"
    models = [save_model(tmp_path, graph.format(e), weights, name=f"{len(e)}.onnx") for e in ends]
    for options in ({}, {"min_cosine": 0.999}, {"min_agreement": 0.9}, {"metric": "detection"}):
        report = compare(*models, normal(8, 8, 30), **options)
        assert alarms(report) == [("low-fidelity", "y"), ("error-growth", "y")]
        assert (report.exit_status, report.findings[0].message[:5]) == (1, "0 of ")


@pytest.mark.parametrize("keeps_types", [True, False])
def test_compare_names_the_first_tensor_that_overflows(tmp_path, keeps_types):
    models = squares(tmp_path, None), squares(tmp_path, onnx.TensorProto.FLOAT16, keeps_types)
    assert alarms(compare(*models, normal(8, 16), min_cosine=0.9999)) == []
    report = compare(*models, 300 * normal(8, 16))
    assert (alarms(report)[:2], report.exit_status) == (
        [("overflow", "s"), ("low-fidelity", "y")],
        1,
    )
    with pytest.raises(InputError, match="the first model is FP16 already"):
        compare(*models[::-1], normal(8, 16))


def test_a_mask_that_overflows_is_not_blamed(tmp_path):
    graph = """({0}[N, 4] x) => ({0}[N, 4] y) {{ m = Cast<to={1}>(mask) s = Add(x, m) p = Softmax(s)
        q = Mul(p, x) y = Mul(q, q) }}"""
    weights = {"mask": np.float32([0, 0, 0, -1e12])}
    kinds = ("float", onnx.TensorProto.FLOAT), ("float16", onnx.TensorProto.FLOAT16)
    models = [save_model(tmp_path, graph.format(*each), weights, name=each[0]) for each in kinds]
    assert alarms(compare(*models, normal(8, 4))) == []
    finding = found(compare(*models, 900 * normal(8, 4)), "overflow")
    assert (finding.subject, "infinite only where it is masked" in finding.message) == ("y", True)


def test_bf16_has_the_range(tmp_path):
    models = squares(tmp_path, None), squares(tmp_path, onnx.TensorProto.BFLOAT16)
    report = compare(*models, 300 * normal(8, 16))
    assert (alarms(report), found(report, "fidelity").measures["snr_db"] < 60) == ([], True)


@pytest.mark.parametrize("before", range(4))
def test_fp8_wherever_a_segment_ends(tmp_path, before):
    steps = "t0 = Neg(x) " + " ".join(f"t{n + 1} = Neg(t{n})" for n in range(before))
    ends = "y = Identity({})", "q = QuantizeLinear({}, s, z) y = DequantizeLinear(q, s, z)"
    head = "(float[N, 16] x) => (float[N, 16] y) <float s = {0.01}, float8e4m3fn z = {0}>"
    graphs = (f"{head} {{ {steps} {each.format(f't{before}')} }}" for each in ends)
    models = [save_model(tmp_path, g, opset=19, name=f"{n}.onnx") for n, g in enumerate(graphs)]
    assert 0.999 < found(compare(*models, normal(8, 16)), "fidelity").measures["cosine"] < 1


def test_a_measure_that_is_not_there_is_refused_early(tmp_path):
    model = save_model(tmp_path, "(float[N, 4] x) => (int64[N, 1] y) { y = ArgMax<axis=1>(x) }")
    samples = iter(normal(999, 4))
    with pytest.raises(InputError, match="--min-cosine: no output"):
        compare(model, model, samples, min_cosine=0.9, jobs=1)
    assert len([*samples]) > 900
    model = offset_model(tmp_path, "a.onnx")
    with pytest.raises(InputError, match="needs 8 samples"):
        compare(model, model, normal(4, 16), metric="embedding")


def test_outputs_that_cannot_be_compared(tmp_path):
    ends = {"float[N, 4]": "Neg(x)", "string[N, 4]": "Cast<to=8>(x)"}
    ends["seq(float[N, 4])"] = "SequenceConstruct(x)"
    numbers, text, sequence = (
        save_model(tmp_path, f"(float[N, 4] x) => ({kind} y) {{ y = {end} }}", name=kind[:3])
        for kind, end in ends.items()
    )
    with pytest.raises(InputError, match="y is text in only one"):
        compare(numbers, text, normal(4, 4))
    with pytest.raises(InputError, match="no output of the model is a tensor"):
        compare(sequence, sequence, normal(4, 4))


def test_an_offset_does_not_help_quantize_to_its_target(tmp_path):
    samples = normal(64, 16) / 100
    samples[::7, 3] = 300  # the range that these need leaves nothing of the others
    model, output = offset_model(tmp_path, "a.onnx"), tmp_path / "q.onnx"
    report = quantize(model, output, data=samples, min_int8_share=1, min_cosine=0.995, jobs=1)
    expected, actual = (run(each, x=samples)[0].argmax(1) for each in (model, output))
    assert (expected == actual).mean() < 0.75
    assert (report.findings[0].code, report.exit_status) == ("target-missed", 1)


def test_quantize_meets_no_target_on_alike_samples(tmp_path):
    model = offset_model(tmp_path, "a.onnx")
    report = quantize(model, tmp_path / "q.onnx", data=normal(1, 16).repeat(32, 0), jobs=1)
    assert [code for code, _ in alarms(report)] == ["target-missed", "alike-samples"]


def test_a_model_that_the_runtime_refuses_replaces_nothing(tmp_path, monkeypatch):
    graph = """(float[1, 3, 12, 12] x) => (float[1, 16, 4, 4] y) {
        a = Conv(x, first) r = Relu(a) s = Resize<mode="cubic">(r, "", half)
        b = Conv(s, second) y = Tanh(b) }"""
    weights = {"first": normal(16, 3, 1, 1), "second": normal(16, 16, 3, 3)}
    model = save_model(tmp_path, graph, weights | {"half": np.float32([1, 1, 0.5, 0.5])})
    quantize(
        model, fused := tmp_path / "fused.onnx", data=normal(16, 3, 12, 12), target="onnxruntime"
    )
    assert onnxruntime.InferenceSession(fused).run(None, {"x": normal(1, 3, 12, 12)})[0].size == 256

    monkeypatch.setattr("trueport.int8.tuning.build.KeepChannelsFirstPass", lambda: id)
    (output := tmp_path / "q.onnx").write_text("old")
    with pytest.raises(
        InputError, match=r"ONNX Runtime refuses [^[]* Resize operator; try --exclude"
    ):
        quantize(model, output, data=normal(16, 3, 12, 12), target="onnxruntime", jobs=1)
    assert output.read_text() == "old"
    quantize(model, output, data=normal(16, 3, 12, 12), target="onnxruntime", exclude="b", jobs=1)
    assert run(output, x=normal(1, 3, 12, 12))[0].shape == (1, 16, 4, 4)
