"""Models that read tokens: scales and rotations for each token, and embedding tables."""

import numpy as np
import onnx
import pytest
import yaml
from int8_networks import matrix, measures, tuned
from int8_support import alarms, found, normal, run, save_model

from trueport.errors import InputError
from trueport.int8 import compare, lint, quantize

WORDS, WIDTH, WIDE = 1100, 64, 160


def language_model(folder, opset=18):
    """Each word is huge in a few channels of its own, which no fixed scale can suit."""
    graph = f"""(int64[N, T] ids, int64[N, T] mask) => (float[N, T, {WORDS}] logits) {{
        embedded = Gather(table, ids)  normed = LayerNormalization(embedded, gain)
        raw = MatMul(normed, up)  biased = Add(raw, bias)  cubed = Pow(biased, three)
        flat = Reshape(cubed, rows)  narrow = Gemm(flat, down, offset)
        shape = Shape(embedded)  update = Reshape(narrow, shape)  sum = Add(embedded, update)
        last = LayerNormalization(sum, gain)  logits = MatMul(last, head)
    }}"""
    weights = {
        "table": normal(WORDS, WIDTH) ** 3,
        "gain": np.ones(WIDTH, "f"),
        "three": np.array(3, "f"),
    }
    weights |= {"up": matrix(WIDTH, WIDE, 1), "bias": normal(WIDE), "rows": np.array([-1, WIDE])}
    weights |= {"down": matrix(WIDE, WIDTH, 2), "offset": 3 * normal(WIDTH, seed=3)}
    return save_model(folder, graph, weights | {"head": matrix(WIDTH, WORDS, 4)}, opset=opset)


def sentences(count=32, length=24, seed=0):
    random = np.random.default_rng(seed)
    mask = np.arange(length) < random.integers(length // 2, length + 1, (count, 1))
    return {"ids": random.integers(1, WORDS, mask.shape) * mask, "mask": mask.astype(np.int64)}


def relative_error(model, other):
    feeds = sentences(8, 37, seed=1)
    expected, actual = (run(each, **feeds)[0] for each in (model, other))
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def rotations(recipe):
    return {n: t["per_token"]["rotation"] for n, t in recipe["tensors"].items() if "per_token" in t}


@pytest.mark.parametrize(
    ("opset", "options"), [(17, {}), (18, {"target": "onnxruntime"}), (18, {"fp16": True})]
)
def test_tokens_get_their_own_scales_and_the_recipe_replays(tmp_path, opset, options):
    model = language_model(tmp_path, opset)
    output, recipe, report = tuned(model, sentences(), **options)
    assert rotations(recipe).keys() == {"normed", "flat", "last"}
    assert measures(report, "written")["int8_share"] >= 0.9
    assert relative_error(model, output) < 0.025
    assert measures(compare(model, output, sentences(seed=1)), "fidelity")["agreement"] > 0.93
    assert "target" in options or not alarms(lint(output))
    onnx.checker.check_model(output, full_check=True)
    quantize(model, tmp_path / "again.onnx", recipe=tmp_path / "out.recipe.yaml")
    assert (tmp_path / "again.onnx").read_bytes() == output.read_bytes()


def test_a_rotation_counts_as_work_in_float(tmp_path):
    model = language_model(tmp_path)
    _, recipe, report = tuned(model, sentences(), min_int8_share=0.9)
    blocks = rotations(recipe)
    assert blocks == {"normed": 8, "flat": 1, "last": 32}
    costs = {"raw": WIDTH * WIDE, "narrow": WIDE * WIDTH, "logits": WIDTH * WORDS}
    kept = [name for name in costs if recipe["layers"][name]["precision"] == "int8"]
    added = WIDTH * (8 * ("raw" in kept) + 32)
    share = sum(costs[name] for name in kept) / (sum(costs.values()) + added)
    assert measures(report, "written")["int8_share"] == pytest.approx(share)

    _, recipe, report = tuned(model, sentences(), min_int8_share=1)
    assert set(rotations(recipe).values()) == {1}
    assert measures(report, "written")["int8_share"] == 1


def test_a_goal_that_fixed_scales_reach_costs_no_nodes(tmp_path):
    model = language_model(tmp_path)
    plain, recipe, _ = tuned(model, sentences(), "plain", min_score=0.3, min_int8_share=1)
    assert not rotations(recipe)
    repaired, _, _ = tuned(model, sentences(), min_int8_share=1)
    assert relative_error(model, repaired) < 0.6 * relative_error(model, plain)


def test_a_table_shrinks_for_onnxruntime_unless_it_is_excluded(tmp_path):
    model, options = language_model(tmp_path), {"target": "onnxruntime", "min_score": 0.9}
    output, recipe, _ = tuned(model, sentences(), **options)
    assert recipe["tables"] == ["table"]
    assert output.stat().st_size < 0.35 * model.stat().st_size
    assert relative_error(model, output) < 0.04

    output, recipe, report = tuned(model, sentences(), exclude="tab*", **options)
    assert (recipe["tables"], found(report, "float-table").subject) == ([], "table")
    assert output.stat().st_size > 0.5 * model.stat().st_size
    assert not tuned(model, sentences(), min_score=0.9)[1]["tables"]


def test_a_table_that_loses_too_much_stays_in_float(tmp_path):
    graph = """(int64[N, T] ids) => (float[N, T, 64] y) {
        embedded = Gather(table, ids)  quiet = Mul(embedded, gain)  y = MatMul(quiet, w)
    }"""
    loud = np.array([300] + [1] * 63, np.float32)
    weights = {"table": normal(WORDS, 64) * loud, "gain": 1 / loud, "w": matrix(64, 64, 1)}
    data = sentences()["ids"]
    _, recipe, report = tuned(save_model(tmp_path, graph, weights), data, target="onnxruntime")
    assert (recipe["tables"], found(report, "float-table").subject) == ([], "table")
    assert not alarms(report)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda r: r["tensors"]["flat"].pop("per_token"), "per_token"),
        (lambda r: r["tensors"]["flat"]["per_token"].update(rotation=3), "rotation"),
        (lambda r: r.update(safe_weights=True), "safe_weights"),
        (lambda r: r.update(tables=["table"]), "tensorrt shrinks no table"),
    ],
)
def test_a_bad_edit_is_named(tmp_path, edit, message):
    model = language_model(tmp_path)
    _, recipe, _ = tuned(model, sentences(8), effort="fast")
    edit(recipe)
    (path := tmp_path / "out.recipe.yaml").write_text(yaml.safe_dump(recipe))
    with pytest.raises(InputError, match=message):
        quantize(model, tmp_path / "again.onnx", recipe=path)
