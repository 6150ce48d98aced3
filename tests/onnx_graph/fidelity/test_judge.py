"""Outputs that would fool a plain cosine, and sound ones that must raise no alarm."""

import pickle

import numpy as np
import onnx_ir as ir
import pytest
from int8_support import normal, parse_model

from trueport.errors import InputError
from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.fidelity import findings
from trueport.onnx_graph.fidelity.judge import Judge
from trueport.onnx_graph.fidelity.recognition import Outline

COUNT, LENGTH, WORDS = 32, 12, 50
RANDOM = np.random.default_rng(0)
IDS = RANDOM.integers(0, WORDS, (COUNT, LENGTH))
RIGHT = np.arange(LENGTH) < RANDOM.integers(3, LENGTH, (COUNT, 1))
FEATURES = {"x": normal(COUNT, 4)}


def judged(expected, actual, feeds=FEATURES, last="Identity", metric=None, size=5, fixed=False):
    """Of a model that ends in the operator `last`. Each length of a sequence is a free size."""
    free = {} if fixed else {a.shape[1]: f"S{a.shape[1]}" for n, a in feeds.items() if n != "x"}

    def declared(arrays):
        shapes = {n: ["N", *(str(free.get(s, s)) for s in a.shape[1:])] for n, a in arrays.items()}
        return ", ".join(f"float[{', '.join(shape)}] {name}" for name, shape in shapes.items())

    given = next(iter(feeds))
    body = f"e = Gather(table, {given}) " + " ".join(f"{name} = {last}(e)" for name in expected)
    graph = f"({declared(feeds)}) => ({declared(expected)}) {{ s = Neg({given}) {body} }}"
    model = parse_model(graph.replace("(e)", "(s)"), {"table": normal(WORDS, 2)})
    judge = Judge(Outline.of(ir.from_proto(model)), metric)
    for start in range(0, len(feeds[given]), size):
        part = [
            {name: array[start : start + size] for name, array in each.items()}
            for each in (feeds, expected, actual)
        ]
        names = [f"sample {start + n}" for n in range(len(part[0][given]))]
        judge.add(Batch(part[0], names), *part[1:])
    return judge


def noisy(outputs, share=0.003):
    """As after sound rounding: each number is off by a small share of its own variation."""
    return {n: a + share * a.std(0) * normal(*a.shape, seed=7) for n, a in outputs.items()}


def said(judge, **bounds):
    return {each.finding.subject: each.finding for each in findings.of_outputs(judge, bounds)}


def alarms(judge, **bounds):
    found = said(judge, **bounds).values()
    return {each.subject: each.severity for each in found if each.severity != "note"}


def goal(judge, least=0.995, is_default=False):
    return findings.of_goal(judge, least, is_default, "these", "Fix.").finding


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def softmax(logits, axis):
    return np.exp(logits) / np.exp(logits).sum(axis, keepdims=True)


def text(real=RIGHT):
    return {"input_ids": IDS, "attention_mask": real.astype(np.int64)}


def yolo(anchors, has_objectness=False):
    table = np.concatenate([100 + 20 * normal(COUNT, anchors, 4), normal(COUNT, anchors, 80)], -1)
    table[..., 4:] = sigmoid(table[..., 4:] - (2 if has_objectness else 8))
    table[:, :5, 9] = 0.9
    if not has_objectness:
        return table.swapaxes(1, 2)
    objectness = np.where(np.arange(anchors) < 5, 0.8, 0.001).astype(np.float32)
    return np.insert(table, 4, objectness, -1)


def detr():
    logits = normal(COUNT, 20, 9) - 4
    logits[..., -1], logits[:, :3, 2] = 5, 9
    return {"logits": logits, "pred_boxes": sigmoid(normal(COUNT, 20, 4, seed=1))}


KINDS = {
    "classes": ({"logits": normal(COUNT, 100) - 100}, {}, "top-1 agreement"),
    "unnamed head": ({"y": normal(COUNT, 10) + 50}, {"last": "Gemm"}, "top-1 agreement"),
    "two classes": ({"logits": normal(COUNT, 1) * [1, -1] + 30}, {}, "top-1 agreement"),
    "sigmoid": ({"y": sigmoid(normal(COUNT, 1))}, {"last": "Sigmoid"}, "top-1 agreement"),
    "one logit": ({"logit": normal(COUNT)}, {}, "top-1 agreement"),
    "segmentation": ({"logits": normal(COUNT, 5, 8, 8) + 40}, {}, "top-1 agreement"),
    "tags": ({"logits": normal(COUNT, LENGTH, 4) + 9}, {"feeds": text()}, "top-1 agreement"),
    "language": ({"y": normal(COUNT, LENGTH, WORDS) - 90}, {"feeds": text()}, "next-token agr"),
    "pooled": ({"embedding": normal(COUNT, 64) + 3}, {}, "neighbours kept"),
    "tokens": ({"hidden": normal(COUNT, LENGTH, 32) + 3}, {"feeds": text()}, "neighbours kept"),
    "regression": ({"y": normal(COUNT, 1) + 1000}, {}, "centred cosine"),
    "large numbers": ({"y": normal(COUNT, 3) * 1e10}, {}, "centred cosine"),
    "image": ({"y": normal(COUNT, 3, 8, 8) + 100 * normal(3, 8, 8)}, {}, "centred cosine"),
    "yolo": ({"y": yolo(120)}, {}, "160 of 160 boxes matched"),
    "yolo, few anchors": ({"y": yolo(20)}, {}, "160 of 160 boxes matched"),
    "yolo, objectness": ({"y": yolo(120, True)}, {}, "160 of 160 boxes matched"),
    "detr": (detr(), {}, "96 of 96 boxes matched"),
}
each_kind = pytest.mark.parametrize(("outputs", "options", "lead"), KINDS.values(), ids=KINDS)


@each_kind
def test_a_sound_model_leads_with_its_task_and_raises_no_alarm(outputs, options, lead):
    judge = judged(outputs, noisy(outputs), **options)
    assert said(judge)[next(iter(outputs))].message.startswith(lead)
    assert alarms(judge) == alarms(judge, cosine=0.999) == {}
    assert goal(judge, 0.98).code == "target-met"


@each_kind
def test_a_model_that_ignores_its_input_fails(outputs, options, lead):
    constant = {name: np.broadcast_to(each[:1], each.shape) for name, each in outputs.items()}
    judge = judged(outputs, constant, **options)
    assert "error" in alarms(judge).values()
    assert goal(judge, 0.01).code == "target-missed"


@each_kind
def test_the_size_of_a_batch_changes_nothing(outputs, options, lead):
    actual = noisy(outputs, 0.3)
    one, all_ = (said(judged(outputs, actual, size=n, **options)) for n in (1, COUNT))
    for name in outputs:
        assert one[name].measures == pytest.approx(all_[name].measures, rel=1e-4)


@each_kind
def test_nan_fails_and_the_probe_fits(outputs, options, lead):
    actual = {name: each.copy() for name, each in outputs.items()}
    name = next(iter(actual))
    actual[name][(3,) + (0,) * (actual[name].ndim - 1)] = np.nan
    judge = judged(outputs, actual, **options)
    assert "NaN or infinity for sample 3" in said(judge)[name].message
    assert (alarms(judge)[name], goal(judge, 0.01).code) == ("error", "target-missed")
    batch = Batch(options.get("feeds", FEATURES), [""] * COUNT)
    for name, seeds in judge.probe(batch, outputs, np.random.default_rng(0)).items():
        assert (seeds.shape, np.isfinite(seeds).all()) == (outputs[name].shape, True)


@pytest.mark.parametrize(
    ("table", "dead"),
    [
        (yolo(120), np.s_[:, 4:]),
        (yolo(120, True), np.s_[..., 4:]),
        (yolo(120, True), np.s_[..., 4]),
    ],
)
def test_dead_scores_beside_large_boxes(table, dead):
    actual = table.copy()
    actual[dead] = 0
    judge = judged({"y": table}, {"y": actual})
    (finding,) = said(judge).values()
    assert finding.message.startswith("0 of 160 boxes matched")
    assert (finding.severity, finding.measures["cosine"] > 0.999) == ("error", True)


def test_a_small_second_output_is_not_lost_beside_the_task():
    outputs = {"logits": normal(COUNT, LENGTH, WORDS), "value": normal(COUNT, 2) / 1000}
    judge = judged(outputs, outputs | {"value": 0 * outputs["value"]}, text())
    assert alarms(judge) == alarms(judge, agreement=0.9) == {"value": "error"}
    assert "the cosine of value has collapsed" in goal(judge).message
    assert judge.standing().value < 0.5 < judge.figure().value


def test_a_small_column_of_an_unnamed_head():
    outputs = {"y": normal(COUNT, 3) * np.float32([500, 400, 1])}
    judge = judged(outputs, {"y": outputs["y"] * np.float32([1, 1, 0])}, last="Gemm")
    assert "in channel 2" in said(judge)["y"].message
    assert alarms(judge) == {"y": "error"}


def test_a_level_that_varies_hides_nothing_unless_it_is_a_regression():
    level = 100 * normal(COUNT, 1)
    outputs = [{"y": level + normal(COUNT, 20, seed=seed) / 10} for seed in (1, 2)]
    assert alarms(judged(*outputs, last="Gemm")) == {"y": "error"}
    assert alarms(judged(*outputs, last="Gemm", metric="regression")) == {}


def test_the_right_direction_at_the_wrong_size():
    outputs = {"y": normal(COUNT, 20)}
    judge = judged(outputs, {"y": outputs["y"] / 2})
    assert "times the float model's size" in said(judge)["y"].message
    assert (alarms(judge), alarms(judge, cosine=0.9)) == ({"y": "warning"}, {"y": "error"})
    assert goal(judge, 0.9).code == "target-missed"


def test_a_few_huge_samples_do_not_hide_the_rest():
    expected = normal(COUNT, 40)
    expected[::8] *= 1000
    judge = judged({"y": expected}, {"y": np.where(abs(expected) > 3, expected, 0)})
    assert said(judge)["y"].measures["centred_cosine"] > 0.999
    assert (alarms(judge), goal(judge).code) == ({"y": "error"}, "target-missed")


def test_one_number_may_cross_zero():
    expected = normal(COUNT, 1)
    expected[0] = 0.001
    assert alarms(judged({"y": expected}, {"y": expected - 0.002}), cosine=0.999) == {}


def test_masked_places_may_be_clamped():
    allowed, scores = normal(COUNT, 20, seed=1) > -1, normal(COUNT, 20)
    outputs = [{"logits": np.where(allowed, scores, low)} for low in (-1e12, -np.inf)]
    assert alarms(judged(*outputs), cosine=0.999) == {}
    assert alarms(judged(outputs[0], {"logits": np.where(allowed, 0, -1e12)})) != {}


@pytest.mark.parametrize("axis", [1, 3])
def test_the_classes_of_a_map_are_found(axis):
    chances = softmax(normal(COUNT, 6, 7, 8), axis)
    actual = chances.copy()
    actual[:8] = np.roll(chances[:8], 1, axis)
    judge = judged({"y": chances}, {"y": actual}, last="Softmax")
    assert said(judge)["y"].measures["agreement"] == 0.75


PADDINGS = {
    "right": (RIGHT, text()),
    "left": (RIGHT[:, ::-1], text(RIGHT[:, ::-1])),
    "lengths": (RIGHT, {"tokens": IDS, "lengths": RIGHT.sum(1, keepdims=True)}),
    "additive": (RIGHT, {"tokens": IDS, "mask": np.where(RIGHT, 0, -1e4)}),
    "PyTorch's": (RIGHT, {"src": IDS, "src_key_padding_mask": ~RIGHT}),
    "Keras's": (RIGHT, {"token_ids": IDS, "padding_mask": RIGHT}),
    "two masks": (RIGHT, {"global_attention_mask": 0 * IDS, **text()}),
    "a cache": (RIGHT, text(np.pad(RIGHT, [(0, 0), (3, 0)], constant_values=True))),
}


@pytest.mark.parametrize(("real", "feeds"), PADDINGS.values(), ids=PADDINGS)
@pytest.mark.parametrize(
    ("name", "shape", "axis"),
    [
        ("logits", (LENGTH, WORDS), 1),
        ("hidden", (LENGTH, 32), 1),
        ("start_logits", (LENGTH,), 1),
        ("present", (2, LENGTH, 8), 2),
    ],
)
def test_only_real_tokens_count(real, feeds, name, shape, axis):
    real = np.expand_dims(real, [n for n in range(1, len(shape) + 1) if n != axis])
    expected = np.where(real, 1, 1000) * normal(COUNT, *shape)
    garbage, damaged = np.where(real, expected, np.nan), np.where(real, 0, expected)
    assert alarms(judged({name: expected}, {name: garbage}, feeds), cosine=0.9999) == {}
    assert alarms(judged({name: expected}, {name: damaged}, feeds)) == {name: "error"}


def test_each_half_of_a_translator_has_its_own_padding():
    other = RIGHT[::-1]
    feeds = text() | {"decoder_input_ids": IDS[::-1], "decoder_attention_mask": other}
    outputs = {"encoder_hidden": normal(COUNT, LENGTH, 32), "logits": normal(COUNT, LENGTH, WORDS)}
    masks = {"encoder_hidden": RIGHT, "logits": other}
    actual = {n: np.where(masks[n][..., None], each, np.nan) for n, each in outputs.items()}
    judge = judged(outputs, actual, feeds)
    assert (alarms(judge), said(judge)["logits"].measures["tokens"]) == ({}, other.sum())


def test_what_only_looks_like_padding_is_scored():
    outputs = {"logits": normal(COUNT, LENGTH)}  # as many classes as tokens
    actual = {"logits": np.where(RIGHT, outputs["logits"], 0)}
    assert alarms(judged(outputs, actual, text(), fixed=True), cosine=0.99) == {"logits": "error"}
    known = normal(COUNT, LENGTH) > 0  # the model fills in the others
    outputs, feeds = {"y": normal(COUNT, LENGTH, seed=1)}, {"x": normal(COUNT, 4), "mask": known}
    assert alarms(judged(outputs, {"y": outputs["y"] * known}, feeds), cosine=0.99) == {
        "y": "error"
    }


def test_a_language_model_s_figures():
    expected = normal(COUNT, LENGTH, WORDS)
    actual = expected + normal(*expected.shape, seed=1) / 4
    measures = said(judged({"y": expected}, {"y": actual}, text()))["y"].measures
    one, other = (np.log(softmax(each, -1)) for each in (expected, actual))
    surprises = -np.take_along_axis(other[:, :-1], IDS[:, 1:, None], -1)[RIGHT[:, 1:]]
    assert [measures[each] for each in ("agreement", "divergence", "perplexity")] == pytest.approx(
        [
            (one.argmax(-1) == other.argmax(-1))[RIGHT].mean(),
            (np.exp(one) * (one - other)).sum(-1)[RIGHT].mean(),
            np.exp(surprises.mean()),
        ],
        rel=1e-4,
    )
    masked = {"y": expected + 9 * np.eye(WORDS)[IDS]}  # it predicts each token itself
    assert "perplexity" not in said(judged(masked, masked, text()))["y"].measures


def test_agreement_is_not_asked_of_a_cache():
    outputs = {"present": normal(COUNT, 1, LENGTH, 8).repeat(3, 1)}  # its heads tie
    outputs["logits"] = normal(COUNT, LENGTH, WORDS)
    judge = judged(outputs, noisy(outputs), text())
    assert (judge.figure().name, alarms(judge, agreement=0.95)) == ("next-token agreement", {})


def test_near_duplicates_may_change_places():
    outputs = {"embedding": normal(2, 64).repeat(COUNT // 2, 0) + normal(COUNT, 64, seed=1) / 500}
    assert said(judged(outputs, noisy(outputs)))["embedding"].measures["neighbours_kept"] == 1


@pytest.mark.parametrize(("dtype", "last"), [(bool, "Greater"), (np.int64, "ArgMax")])
def test_labels_that_are_mostly_background(dtype, last):
    outputs = {"y": (normal(COUNT, 30, 30) > 2.7).astype(dtype)}
    judge = judged(outputs, {"y": np.zeros_like(outputs["y"])}, last=last)
    assert said(judge)["y"].measures["agreement"] > 0.995
    assert (alarms(judge), goal(judge).code) == ({"y": "error"}, "target-missed")
    assert alarms(judged(outputs, outputs, last=last)) == {}


def test_pixels_need_not_be_equal():
    pixels = {"y": (128 + 30 * normal(COUNT, 8, 8, 3)).clip(1, 254).astype(np.uint8)}
    assert alarms(judged(pixels, {"y": pixels["y"] + 1}, last="Clip")) == {}
    assert alarms(judged(pixels, {"y": pixels["y"][::-1]}, last="Clip")) == {"y": "error"}


@pytest.mark.parametrize(
    ("feeds", "outputs", "severity"),
    [
        ({"x": np.ones((COUNT, 4))}, normal(1, 20).repeat(COUNT, 0), "error"),
        (FEATURES, normal(1, 20).repeat(COUNT, 0), "error"),
        ({"ids": IDS[:1].repeat(COUNT, 0)}, normal(1, LENGTH, 20).repeat(COUNT, 0), "error"),
        (text(RIGHT & False), normal(COUNT, LENGTH, 20), "error"),
        ({"x": normal(1, 4)}, normal(1, 20), "warning"),
    ],
)
def test_alike_samples_meet_no_target(feeds, outputs, severity):
    judge = judged({"y": outputs}, {"y": outputs}, feeds)
    assert alarms(judge) == {"the data": "warning"}
    assert alarms(judge, cosine=0.9) == {"the data": severity}
    assert goal(judge).code == "target-missed"


def test_no_target_is_met_beside_a_collapse():
    outputs = {"logits": (normal(COUNT, 1) + 5) * np.sign(np.arange(20) - 9.5)}  # ties at the top
    judge = judged(outputs, noisy(outputs))
    finding = goal(judge, is_default=True)
    assert judge.figure().value > 0.9999
    assert (finding.code, finding.subject) == ("target-missed", "logits")
    assert finding.message.startswith("top-1 agreement")
    assert finding.message.endswith("but top-1 agreement has collapsed")
    assert alarms(judge, cosine=0.99) == {"logits": "error"}
    assert alarms(judge, agreement=0.01) == {}


def test_a_goal_s_figures_are_told_once():
    outputs = {"logits": normal(COUNT, 20)}
    judge = judged(outputs, noisy(outputs))
    (note,) = findings.of_outputs(judge, None)
    both = goal(judge).message + note.finding.message
    assert [both.count(each) for each in ("top-1", "centred cosine", "plain cosine")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("metric", "name"),
    [
        ("classifier", "top-1 agreement"),
        ("language", "next-token agreement"),
        ("embedding", "neighbours kept"),
        ("regression", "centred cosine"),
        ("cosine", "centred cosine"),
    ],
)
def test_a_metric_by_name(metric, name):
    outputs = {"y": normal(COUNT, 20) + 5}
    judge = judged(outputs, noisy(outputs, 0.5), metric=metric)
    assert judge.figure().name == name
    assert "below --min-score 0.99" in said(judge, score=0.99)["y"].message
    with pytest.raises(InputError, match=r"no boxes and scores in y \[5, 20\]"):
        judged(outputs, outputs, metric="detection")


def test_a_metric_may_see_the_inputs_and_other_shapes():
    def positive(expected, actual, inputs):
        return (inputs["x"][:, 0] > 0).mean()

    def own_option(expected, actual, value=0.25):
        return value

    outputs = {"y": normal(COUNT, 20)}, {"y": normal(COUNT, 19)}
    share = (FEATURES["x"][:, 0] > 0).mean()
    assert judged(*outputs, metric=positive).figure().value == pytest.approx(share)
    assert judged(*outputs, metric=own_option).figure().value == 0.25


def test_its_memory_does_not_grow_with_the_samples():
    def size(count):
        outputs = {"logits": normal(count, 20)}
        return len(pickle.dumps(judged(outputs, outputs, {"x": normal(count, 4)}, size=1)))

    assert size(300) < size(10) + 50
