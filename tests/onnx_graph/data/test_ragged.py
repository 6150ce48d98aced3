"""Rows of several lengths: in arrays of objects, in JSON and from Python."""

import base64
import io
import json
import os
import pickle
from dataclasses import replace

import numpy as np
import onnx_ir as ir
import pytest
from int8_support import normal, parse_model, picture

from trueport.errors import InputError
from trueport.int8 import Preprocess
from trueport.onnx_graph.data import pickled, text
from trueport.onnx_graph.data.batches import Input
from trueport.onnx_graph.data.dataset import Dataset
from trueport.onnx_graph.data.embeddings import table_rows

ROWS = [[5, 6, 7], [300], [8, 70_000]]
MASKS = [[1] * len(row) for row in ROWS]
IDS, MASK = (Input(name, np.dtype(np.int64), ("N", "T")) for name in ("ids", "mask"))


def fed(data, inputs=(IDS, MASK), **options):
    return [row for each in Dataset(data, inputs, **options) for row in each.feeds["ids"].tolist()]


def objects(rows):
    return np.fromiter(rows, object)


def saved(save, array):
    save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def with_pickle(folder, content):
    header = saved(np.save, objects([[1]])).partition(b"\n")[0]
    (folder / "a.npy").write_bytes(header + b"\n" + content)
    return folder / "a.npy"


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        np.array,
        lambda row: np.array([row], ">i4"),
        lambda row: [row],
        lambda row: [*np.array(row)],
        lambda row: [*map(float, row)],
    ],
)
def test_ragged_rows_in_every_form(tmp_path, form):
    rows, masks = [*map(form, ROWS)], [*map(form, MASKS)]
    np.savez_compressed(tmp_path / "a", ids=objects(rows), mask=objects(masks), more=[{}])
    np.save(tmp_path / "a", objects(rows))
    assert fed(tmp_path / "a.npz") == fed(tmp_path / "a.npy", [IDS]) == ROWS
    assert fed({"ids": rows, "mask": objects(masks), "more": [[1, [2]]]}) == ROWS
    assert fed(objects(rows), [IDS]) == fed(rows, [IDS]) == ROWS


def test_objects_that_happen_to_be_of_one_length(tmp_path):
    rows = [[1, 2, 3], [4, 5, 6]]
    for array in (np.array(rows, object), np.array(rows, object, order="F")):
        np.save(tmp_path / "a", array)
        assert fed(tmp_path / "a.npy", [IDS]) == rows


def test_a_pickle_of_numpy_1(tmp_path):
    content = pickle.dumps(objects(map(np.array, ROWS)), protocol=3).replace(b"._core", b".core")
    assert fed(with_pickle(tmp_path, content), [IDS]) == ROWS


def test_a_limit_a_batch_and_a_fixed_length():
    assert fed({"ids": ROWS}, [IDS], limit=2) == ROWS[::2]
    batches = Dataset({"ids": [[1], [2], [3, 4]]}, [IDS], batch=2)
    assert [each.feeds["ids"].shape for each in batches] == [(2, 1), (1, 2)]
    with pytest.raises(InputError, match=r"sample 1 is \[1\], which does not fit"):
        Dataset({"ids": ROWS}, [replace(IDS, shape=(1, 3))])


def test_images_of_several_sizes(tmp_path):
    pixels = [
        np.asarray(picture(8, 8)),
        np.asfortranarray(picture(8, 8)),
        np.asarray(picture(5, 9)),
    ]
    np.save(tmp_path / "a", objects(pixels))
    target = Input("ids", np.dtype(np.uint8), (1, 8, 8, 3))
    first, second, _ = fed(tmp_path / "a.npy", [target], preprocess=Preprocess("raw"))
    assert first == second == pixels[0].tolist()


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_file_never_runs_code(tmp_path):
    np.save(tmp_path / "a", objects([[1], MakesAFolder(tmp_path / "ran")]))
    with pytest.raises(InputError, match=r"pickled objects, among them '\w+\.mkdir'"):
        fed(tmp_path / "a.npy", [IDS])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "item",
    [
        *("a", b"a", None, {"a": 1}, {1}, 1j, range(2), np.load, np.dtype("i8")),
        *(np.array(["a"]), np.zeros(1, "i4,O"), np.zeros(1, "M8[s]"), np.ma.array([1])),
    ],
    ids=lambda item: type(item).__name__,
)
def test_anything_but_numbers_is_refused(tmp_path, item):
    np.save(tmp_path / "a", objects([[1], item]))
    with pytest.raises(InputError, match="only lists and arrays of numbers are read"):
        fed(tmp_path / "a.npy", [IDS])


def test_the_limits_of_a_pickle(tmp_path, monkeypatch):
    loop, doubled = [], [1]
    loop.append(loop)
    for _ in range(60):
        doubled = [doubled, doubled]
    monkeypatch.setattr(pickled, "MAX_VALUES", 10_000)
    monkeypatch.setattr(pickled, "MAX_BYTES", 1 << 20)
    for content, cause in [
        (pickle.dumps(doubled), "more than 10,000 values"),
        (pickle.dumps([np.zeros(6000)] * 2, protocol=4), "more than 10,000 values"),
        (pickle.dumps(loop), "not a sound"),
        (b"]" + pickle.LONG_BINPUT + (10**6).to_bytes(4, "little") + b".", "out of turn"),
        (bytes(2 << 20), "larger than 1 MiB, the limit for a ragged array"),
    ]:
        with pytest.raises(InputError, match=cause):
            fed(with_pickle(tmp_path, content), [IDS])


def test_a_damaged_pickle_is_read_or_refused_but_never_crashes(tmp_path):
    whole, refused = pickle.dumps(objects([np.arange(3), [4, 5]]), protocol=4), 0
    for place in range(len(whole)):
        for flip in (1, 0x41):
            damaged = whole[:place] + bytes([whole[place] ^ flip]) + whole[place + 1 :]
            try:
                fed(with_pickle(tmp_path, damaged), [IDS])
            except InputError:
                refused += 1
    assert refused > len(whole)


def polygraphy(array):
    payload = base64.b64encode(saved(np.save, array)).decode()
    return {"array": payload, "polygraphy_class": "ndarray"}


def early_polygraphy(array):
    payload = saved(np.savez, array).decode("latin-1")
    return {"array": payload, "__polygraphy_encoded_ndarray": "polygraphy_serialized_json_type"}


@pytest.mark.parametrize("encode", [polygraphy, early_polygraphy, np.ndarray.tolist])
@pytest.mark.parametrize("rank", [1, 2])
def test_feeds_in_json(tmp_path, encode, rank):
    feeds = [
        {"ids": encode(np.array(row, ndmin=rank)), "mask": encode(np.array(mask, ndmin=rank))}
        for row, mask in zip(ROWS, MASKS, strict=True)
    ]
    (tmp_path / "a.json").write_text(json.dumps(feeds), "utf-16")
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps(each | {"text": "a"}) for each in feeds))
    (tmp_path / "bare.json").write_text(json.dumps([each["ids"] for each in feeds]))
    (tmp_path / "folder").mkdir()
    for number, each in enumerate(feeds):
        (tmp_path / f"folder/{number}.json").write_text(json.dumps(each))
    assert [fed(tmp_path / name) for name in ("a.json", "a.jsonl", "folder")] == [ROWS] * 3
    assert fed(tmp_path / "bare.json", [IDS]) == ROWS
    assert fed(tmp_path / "a.json", limit=2) == ROWS[::2]


def test_json_beside_arrays_is_data_only_if_it_is_named(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"ids": ROWS}))
    np.save(tmp_path / "b.npy", [[1]])
    assert fed(tmp_path, [IDS]) == [[1]]
    assert fed([tmp_path / "a.json", tmp_path / "b.npy"], [IDS]) == [*ROWS, [1]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not JSON"),
        ("[" * 10**6, "not JSON"),
        ("[]", "no samples"),
        ('{"ids": [1]}\n{"ids": [2]}', r"a record on each line \.jsonl"),
        ([{"ids": [1, None]}], "item 0: holds null or other objects"),
        ([{"ids": [1, 10**30]}], "not numbers"),
        ([{"ids": {"a": 1}}], "not numbers"),
        ([{"ids": [1, 1.5]}], "cannot hold the value 1.5"),
        ([{"ids": polygraphy(objects([[1]]))}], "holds no numbers"),
        ([{"ids": {"array": "a", "polygraphy_class": "ndarray"}}], "is damaged"),
        ([{"ids": {"polygraphy_class": "ndarray"}}], "is damaged"),
        ([{"ids": {"array": "abcd", "polygraphy_class": "ndarray"}}], "not a sound"),
        ([{"ids": {"tensor": "", "polygraphy_class": "Tensor"}}], "pickled tensor"),
        ({"lst": [], "polygraphy_class": "RunResults"}, "what --save-inputs writes"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_json_that_cannot_be_used(tmp_path, content, cause):
    (tmp_path / "a.json").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(InputError, match=cause):
        fed(tmp_path / "a.json", [IDS])


def test_json_over_the_limit(tmp_path):
    with (tmp_path / "a.json").open("wb") as file:
        file.truncate(text.MAX_JSON_BYTES + 1)
    with pytest.raises(InputError, match="larger than 1 GiB, the limit for JSON data"):
        fed(tmp_path / "a.json")


@pytest.mark.parametrize(
    ("body", "rows"),
    [
        ("y = Gather(table, ids)", 301),
        ("c = Cast<to=6>(ids) f = Flatten(c) y = Gather(table, f) z = Gather(large, ids)", 301),
        ("m = Abs(ids) y = Gather(table, m)", None),
        ("y = Gather<axis=1>(table, ids)", None),
        ("y = Gather(ids, ids)", None),
    ],
)
def test_the_table_that_ids_index(body, rows):
    weights = {"table": normal(301, 2), "large": normal(400, 2)}
    model = ir.from_proto(parse_model(f"(int64[N, T] ids) => (float[] y) {{ {body} }}", weights))
    assert table_rows(model.graph.inputs[0]) == rows


def test_ids_outside_the_table():
    assert fed({"ids": ROWS[:2]}, [replace(IDS, rows=301)]) == ROWS[:2]
    with pytest.raises(
        InputError, match=r"sample 1: 'ids' holds 300, .* another model's tokenizer"
    ):
        fed({"ids": ROWS}, [replace(IDS, rows=300)])
