"""Recipes: replaying, editing, and refusing broken ones."""

import shutil

import pytest
import yaml
from int8_networks import encoder, error, mobile, tokens, tuned
from int8_support import SAMPLES, alarms, found

from trueport.errors import InputError
from trueport.int8 import quantize, read_ranges

SAMPLE = SAMPLES / "recipes"


@pytest.fixture
def saved(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "saved")


def replayed(folder, edit=None):
    path = folder / "out.recipe.yaml"
    if edit:
        document = yaml.safe_load(path.read_text())
        edit(document)
        path.write_text(yaml.safe_dump(document))
    return quantize(folder / "model.onnx", folder / "again.onnx", recipe=path)


@pytest.mark.parametrize("options", [{}, {"fp16": True}, {"target": "onnxruntime"}])
def test_a_replay_and_any_number_of_jobs_give_the_same_bytes(tmp_path, options):
    model = encoder(tmp_path)
    output, recipe, _ = tuned(model, tokens(), jobs=1, min_cosine=0.9999, **options)
    replayed(tmp_path)
    assert (tmp_path / "again.onnx").read_bytes() == output.read_bytes()
    other, same, _ = tuned(model, tokens(), "other", jobs=3, min_cosine=0.9999, **options)
    assert (other.read_bytes(), same) == (output.read_bytes(), recipe)


@pytest.mark.parametrize(
    "change", [bytes, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")]
)
def test_the_stored_sample_of_format_1_replays(saved, change):
    (saved / "out.recipe.yaml").write_bytes(change((SAMPLE / "out.recipe.yaml").read_bytes()))
    assert replayed(saved).exit_status == 0
    assert error(saved / "model.onnx", saved / "again.onnx", tokens(seed=1)) < 0.03


@pytest.mark.parametrize(
    ("name", "warnings"), [("fp16", []), ("onnxruntime", ["saturating-weights"]), ("safe", [])]
)
def test_the_stored_recipes_of_other_kinds_replay(saved, name, warnings):
    """The last has format 2."""
    output = saved / "again.onnx"
    report = quantize(saved / "model.onnx", output, recipe=saved / f"{name}.recipe.yaml")
    assert [code for code, _ in alarms(report)] == warnings
    assert error(saved / "model.onnx", output, tokens(seed=1)) < 0.03


def test_edits_take_effect(saved):
    def edit(recipe):
        recipe["layers"]["d"]["precision"] = "float"
        recipe["layers"]["o"] |= {"rounding": "nearest", "bias_correction": False}
        recipe["tensors"]["p"]["range"] = [-0.75, 0.75]

    assert found(replayed(saved, edit), "float-layer").subject == "d"
    ranges = read_ranges(saved / "again.onnx")
    assert ranges["p"] == pytest.approx(0.75)
    assert not any(name.startswith("a") for name in ranges)
    assert error(saved / "model.onnx", saved / "again.onnx", tokens(seed=1)) < 0.05


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda r: r.update(format=3), "has format 3"),
        (lambda r: r.update(colour=1), "colour: Extra inputs"),
        (lambda r: r["layers"]["d"].update(precision="int4"), "layers: d: precision"),
        (lambda r: r["layers"].pop("d"), "no entry for d"),
        (lambda r: r["layers"].update(e={"precision": "int8"}), "the model has no e"),
        (lambda r: r["layers"]["m0"].update(bias_correction=True), "no bias correction was saved"),
        (lambda r: r["layers"]["m0"].update(rounding="compensated"), "no compensated rounding"),
        (lambda r: r["tensors"]["p"].update(range=[0, 1]), "symmetric"),
        (lambda r: r["tensors"]["p"].update(range=[1, 2]), "must run from"),
        (lambda r: r["tensors"]["n1"]["smoothing"].update(strength=0.1), "smoothing was edited"),
        (lambda r: [each.update(precision="float") for each in r["layers"].values()], "no layer"),
    ],
)
def test_a_bad_edit_is_named(saved, edit, message):
    with pytest.raises(InputError, match=message):
        replayed(saved, edit)
    assert not (saved / "again.onnx").exists()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("out.recipe.yaml", b"", "not a recipe"),
        ("out.recipe.yaml", b"\xff\x00[", "not a recipe"),
        ("out.recipe.yaml", b"[" * 2000, "not a recipe"),
        ("out.recipe.yaml", b"!!python/object/apply:os.getpid []", "not a recipe"),
        ("out.recipe.yaml", b"format: 1\nformat: 1", "line 2: 'format' is repeated"),
        ("out.recipe.yaml", b"format: 1\n```", "line 2: not a recipe: found character '`'"),
        ("out.recipe.npz", b"PK", "of another run"),
    ],
    ids=range(7),
)
def test_a_broken_file_is_refused(saved, file, content, message):
    (saved / file).write_bytes(content)
    with pytest.raises(InputError, match=message):
        replayed(saved)


def test_another_model_and_missing_arrays_are_refused(saved):
    mobile(saved)
    with pytest.raises(InputError, match="for another model"):
        replayed(saved)
    (saved / "out.recipe.npz").unlink()
    with pytest.raises(InputError, match=r"out\.recipe\.npz: cannot read"):
        replayed(saved)
