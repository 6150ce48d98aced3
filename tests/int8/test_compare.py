import numpy as np
import pytest
from int8_networks import resnet
from int8_support import alarms, calibrated, found, normal, run, save_model, write_cache

from trueport.errors import InputError
from trueport.int8 import compare, quantize

IMAGES = normal(24, 3, 16, 16) * np.linspace(0.5, 2, 24, dtype=np.float32).reshape(-1, 1, 1, 1)


def pair(folder, **changes):
    model = resnet(folder)
    cache = write_cache(folder / "cache", calibrated(model, IMAGES)[0] | changes)
    quantize(model, folder / "q.onnx", ranges=cache)
    return model, folder / "q.onnx"


def variants(folder, first, second, outputs="float[] y"):
    graphs = (f"(float[N, 4] x) => ({outputs}) {{ {body} }}" for body in (first, second))
    return [save_model(folder, graph, name=f"{n}.onnx") for n, graph in enumerate(graphs)]


@pytest.mark.parametrize("options", [{}, {"batch": 5, "jobs": 3}])
def test_the_measures_are_those_of_two_plain_runs(tmp_path, options):
    models = pair(tmp_path, r1=0.7)
    expected, actual = (np.float64(run(each, images=IMAGES)[0]) for each in models)
    lengths = np.linalg.norm(expected, axis=1) * np.linalg.norm(actual, axis=1)
    cosines = (expected * actual).sum(axis=1) / lengths
    left, right = (each - expected.mean(0) for each in (expected, actual))
    centred = [
        (one * other).sum() / np.linalg.norm(one) / np.linalg.norm(other)
        for one, other in [(left, right), (e - e.mean(1, keepdims=True) for e in (left, right))]
    ]
    report = compare(*models, IMAGES, **options)
    (output,) = [each for each in report.findings if each.code.endswith("fidelity")]
    assert output.measures == pytest.approx(
        {
            "cosine": cosines.mean(),
            "centred_cosine": min(centred),
            "least_cosine": cosines.min(),
            "snr_db": 10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2)),
            "agreement": np.mean(expected.argmax(1) == actual.argmax(1)),
            "samples": 24,
        },
        rel=2e-3,
    )
    assert f"sample {cosines.argmin()}" in output.message


def test_a_sound_model_raises_no_alarm(tmp_path):
    report = compare(*pair(tmp_path), IMAGES, min_cosine=0.99, min_agreement=0.9)
    assert (alarms(report), report.exit_status) == ([], 0)


@pytest.mark.parametrize(("tensor", "amax"), [("r1", 0.05), ("r2", 3000), ("images", 0.1)])
def test_the_tensor_with_the_bad_scale_is_named_first(tmp_path, tensor, amax):
    models = pair(tmp_path, **{tensor: amax})
    report = compare(*models, IMAGES, min_cosine=0.9999)
    assert alarms(report)[:2] == [("low-fidelity", "logits"), ("error-growth", tensor)]
    assert (report.exit_status, compare(*models, IMAGES).exit_status) == (1, 0)


def test_many_small_falls_are_named_if_the_output_is_poor(tmp_path):
    ends = "c = Constant<value_float=0.01>() t0 = Neg(x) {} y = Neg(t40)"
    steps = (
        " ".join(each.format(n + 1, n) for n in range(40))
        for each in ("t{} = Identity(t{})", "t{} = Add(t{}, c)")
    )
    report = compare(*variants(tmp_path, *map(ends.format, steps)), normal(50, 4))
    assert alarms(report)[:2] == [("low-fidelity", "y"), ("error-growth", "t3")]


def test_classes_nan_masks_and_other_shapes(tmp_path):
    x = np.float32([[1, 2, 3, 4], [-9, 1, 2, 3]])
    classes = variants(
        tmp_path, "y = ArgMax<axis=1>(x)", "a = Abs(x) y = ArgMax<axis=1>(a)", "int64[] y"
    )
    assert found(compare(*classes, x), "low-fidelity").measures["agreement"] == 0.5
    with pytest.raises(InputError, match="--min-cosine: no output"):
        compare(*classes, x, min_cosine=0.9)
    report = compare(*variants(tmp_path, "y = Abs(x)", "y = Sqrt(x)"), x)
    assert "NaN or infinity for the data, sample 1" in found(report, "low-fidelity").message
    assert report.exit_status == 1
    masked = "r = Relu(x) y = Log(r)"
    assert (
        found(compare(*variants(tmp_path, masked, masked), x), "fidelity").measures["cosine"]
        > 0.999
    )
    report = compare(*variants(tmp_path, "y = Abs(x)", "y = Transpose(x)"), x)
    assert "shape differs for 2 samples" in found(report, "low-fidelity").message
    assert report.exit_status == 2


def test_what_cannot_be_compared(tmp_path):
    model, other = resnet(tmp_path), save_model(tmp_path, name="other.onnx")
    with pytest.raises(InputError, match="different inputs: images against x"):
        compare(model, other, IMAGES)
    with pytest.raises(InputError, match="from 0 to 1"):
        compare(model, model, IMAGES, min_agreement=95)
    with pytest.raises(InputError, match="give the float model"):
        compare(*pair(tmp_path)[::-1], IMAGES)
