import io
import tracemalloc
import zipfile

import numpy as np
import pytest
from int8_support import normal, picture
from PIL import Image

from trueport.errors import InputError
from trueport.int8 import Preprocess
from trueport.onnx_graph.data.batches import Input
from trueport.onnx_graph.data.dataset import Dataset

RAW = Preprocess("raw")
COLOUR = (200, 100, 50)


def takes(*shape, name="x", dtype=np.float32):
    return Input(name, np.dtype(dtype), shape)


IMAGE = takes("N", 3, 8, 8)
TOKENS = [takes("N", "T", name=name, dtype=np.int32) for name in ("ids", "mask")]


def fed(data, target=IMAGE, **options):
    return [batch.feeds["x"] for batch in Dataset(data, [target], **options)]


def fed_image(folder, image, preprocess=RAW, target=IMAGE, name="a.png", **saving):
    image.save(folder / name, **saving)
    ((sample,),) = fed(folder / name, target, preprocess=preprocess)
    return sample


def test_a_folder_as_people_keep_it(tmp_path):
    for name in ["b.JPG", "a.Png", "cats/deep/c.jpeg", "cats/d.webp", "é f.BMP", ".hidden/e.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        picture().save(tmp_path / name)
    for name in ["labels.csv", "Thumbs.db", "._a.Png", "empty.jpg"]:
        (tmp_path / name).touch()
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "b.JPG").read_bytes()[:-30])
    (tmp_path / "script.png").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 8 8\n")
    (tmp_path / "cats/loop").symlink_to(tmp_path)
    np.save(tmp_path / "labels.npy", np.arange(5))

    def relative(names):
        return [name.removeprefix(f"{tmp_path}/") for name in names]

    dataset = Dataset(tmp_path, [IMAGE], preprocess=RAW, batch=2)
    assert [relative(batch.samples) for batch in dataset] == [
        ["a.Png", "b.JPG"],
        ["cats/d.webp", "cats/deep/c.jpeg"],
        ["é f.BMP"],
    ]
    assert relative(dataset.unreadable) == ["cut.jpg", "empty.jpg", "script.png"]
    assert dataset.unreadable[f"{tmp_path}/script.png"] == "not an image"
    assert relative(dataset.ignored) == ["Thumbs.db", "labels.csv", "labels.npy"]


def test_a_list_of_paths(tmp_path):
    for shade in (1, 2):
        Image.new("L", (8, 8), shade).save(tmp_path / f"{shade}.png")
    (tmp_path / "list.txt").write_text(f"2.png\r\n\r\n{tmp_path}/1.png\r\n", "utf-8-sig")
    assert [each.max() for each in fed(tmp_path / "list.txt", preprocess=RAW)] == [2, 1]
    assert [each.max() for each in fed(iter(sorted(tmp_path.glob("*.png"))), preprocess=RAW)] == [
        1,
        2,
    ]
    (tmp_path / "2.png").unlink()
    with pytest.raises(InputError, match=r"line 1: there is no file '2\.png'"):
        fed(tmp_path / "list.txt", preprocess=RAW)


@pytest.mark.parametrize(
    ("image", "name", "expected"),
    [
        (Image.new("L", (8, 8), 77), "a.png", (77, 77, 77)),
        (Image.new("LA", (8, 8), (77, 9)), "a.png", (77, 77, 77)),
        (Image.new("1", (8, 8), 1), "a.png", (255, 255, 255)),
        (Image.new("RGBA", (20, 9), (*COLOUR, 0)), "a.png", COLOUR),
        (Image.new("RGBA", (8, 8), (*COLOUR, 9)).quantize(), "a.png", COLOUR),
        (Image.new("RGB", (8, 8), COLOUR).convert("CMYK"), "a.tif", COLOUR),
        (Image.new("I;16", (8, 8), 77 * 257), "a.png", (77, 77, 77)),
        (Image.new("I;16", (8, 8), 77 * 257), "a.pgm", (77, 77, 77)),
    ],
)
@pytest.mark.filterwarnings("error")
def test_every_mode_gives_its_colour(tmp_path, image, name, expected):
    assert (fed_image(tmp_path, image, name=name).transpose(1, 2, 0) == expected).all()


def test_exif_rotation_is_undone(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    sample = fed_image(tmp_path, picture().transpose(Image.Transpose.ROTATE_90), exif=exif)
    assert np.array_equal(sample.transpose(1, 2, 0), picture())


@pytest.mark.parametrize(
    ("preprocess", "expected"),
    [
        (Preprocess("imagenet"), (1.3070, -0.2850, -0.9330)),
        (Preprocess("imagenet", bgr=True), (-0.9330, -0.2850, 1.3070)),
        (Preprocess("unit"), (0.7843, 0.3922, 0.1961)),
        (Preprocess("unit", mean=[0.5], std=[0.5]), (0.5686, -0.2157, -0.6078)),
        (Preprocess("raw", mean=[104, 117, 123], bgr=True), (-54, -17, 77)),
    ],
)
def test_presets_and_their_adjustments(tmp_path, preprocess, expected):
    sample = fed_image(tmp_path, Image.new("RGB", (30, 20), COLOUR), preprocess)
    assert sample[:, 3, 3] == pytest.approx(expected, abs=1e-4)


def test_the_three_ways_to_resize(tmp_path):
    wide = Image.new("L", (64, 32), 255)
    wide.paste(0, (8, 0, 56, 32))
    assert fed_image(tmp_path, wide, Preprocess("raw", resize="crop")).max() < 5
    assert fed_image(tmp_path, wide, RAW)[0, :, 0].min() > 200
    column = fed_image(tmp_path, wide, Preprocess("yolo"))[0, :, 4] * 255
    assert column == pytest.approx([114, 114, 0, 0, 0, 0, 114, 114])


@pytest.mark.parametrize(
    ("target", "preprocess", "shape"),
    [
        (takes(1, 6, 10, 3, dtype=np.uint8), RAW, (6, 10, 3)),
        (takes(1, 1, 6, 10, dtype=np.float16), Preprocess("yolo"), (1, 6, 10)),
        (takes("N", 3, "H", "W"), Preprocess("raw", size=(6, 10)), (3, 6, 10)),
        (takes("N", "num_channels", "h", "w"), Preprocess("raw", size="native"), (3, 5, 7)),
        (takes("?", "?", "?", "?"), Preprocess("raw", size=(2, 9), layout="nhwc"), (2, 9, 3)),
    ],
)
def test_images_take_the_shape_and_type_of_the_input(tmp_path, target, preprocess, shape):
    sample = fed_image(tmp_path, picture(5, 7), preprocess, target)
    assert (sample.shape, sample.dtype) == (shape, target.dtype)


@pytest.mark.parametrize(
    ("target", "preprocess", "cause"),
    [
        (IMAGE, None, "pass --preprocess"),
        (takes("N", 3, "H", "W"), RAW, "pass --size"),
        (takes("?", "?", "?", "?"), RAW, "pass --layout"),
        (IMAGE, Preprocess("raw", size=(9, 9)), "--size: does not fit"),
        (IMAGE, Preprocess("raw", mean=[1, 2]), "--mean: 2 values"),
        (takes("N", 1, 8, 8), Preprocess("imagenet"), "3 values in this preset"),
        (takes("N", 3, 8, 8, dtype=np.uint8), Preprocess("unit"), "use --preprocess raw"),
        (takes("N", 64), RAW, "four axes"),
    ],
)
def test_preprocessing_is_never_guessed(tmp_path, target, preprocess, cause):
    with pytest.raises(InputError, match=cause):
        fed_image(tmp_path, picture(), preprocess, target)


@pytest.mark.parametrize(
    "options", [{"mean": [123.7]}, {"std": [0]}, {"size": (0, 5)}, {"resize": "pad"}], ids=str
)
def test_senseless_preprocessing_is_refused(options):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        Preprocess("unit", **options)


def test_pixels_in_an_array_are_preprocessed_like_files(tmp_path):
    imagenet, pixels = Preprocess("imagenet"), np.asarray(picture(12, 20))
    expected = fed_image(tmp_path, picture(12, 20), imagenet)
    planes = pixels.transpose(2, 0, 1)
    for data in [pixels, pixels[None], planes[None], planes[None] * 1.0, [picture(12, 20)]]:
        assert np.array_equal(fed(data, preprocess=imagenet), [[expected]])
    assert len(fed(np.zeros((5, 8, 8), np.uint8), takes("N", 1, 8, 8), preprocess=RAW)) == 5
    with pytest.raises(InputError, match="pass --preprocess"):
        fed(planes[None])
    with pytest.raises(InputError, match="whole numbers from 0 to 255"):
        fed(planes[None] / 255, preprocess=imagenet)


SAVERS = {
    "npy": lambda folder, data: np.save(folder / "a.npy", data),
    "float64": lambda folder, data: np.save(folder / "a.npy", data.astype(float)),
    "big-endian": lambda folder, data: np.save(folder / "a.npy", data.astype(">f4")),
    "fortran": lambda folder, data: np.save(folder / "a.npy", np.asfortranarray(data)),
    "stacked batches": lambda folder, data: np.save(folder / "a.npy", data[:, None]),
    "npz": lambda folder, data: np.savez(folder / "a.npz", data),
    "npz with labels": lambda folder, data: np.savez_compressed(folder / "a", y=[1], x=data),
    "file each": lambda folder, data: [np.save(folder / f"{n}", x) for n, x in enumerate(data)],
    "shards": lambda folder, data: [
        np.save(folder / "a", data[:3]),
        np.savez(folder / "b", data[3:]),
    ],
}


@pytest.mark.parametrize("form", SAVERS)
def test_every_way_to_save_arrays_gives_the_same_batches(tmp_path, form):
    data = normal(5, 3, 8, 8)
    SAVERS[form](tmp_path, data)
    batches = fed(tmp_path, batch=2)
    assert [(len(batch), batch.dtype) for batch in batches] == [(n, np.float32) for n in (2, 2, 1)]
    assert np.array_equal(np.concatenate(batches), data)


@pytest.mark.parametrize("save", [np.save, np.savez_compressed])
def test_a_file_is_never_in_memory_whole(tmp_path, save):
    save(tmp_path / "a", np.zeros((200, 25_000), np.float32))
    tracemalloc.start()
    count = sum(1 for _ in Dataset(tmp_path, [takes("N", 25_000)]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 200
    assert peak < 2_000_000


def test_an_iterable_keeps_its_batches_unless_a_size_is_asked_for():
    def items():
        yield {"ids": np.ones((3, 5), int), "mask": [[1] * 5] * 3}
        yield np.ones((2, 5)), np.ones((2, 5), bool)
        yield {"ids": [7, 8], "mask": [1, 1]}

    def shapes(**options):
        return [batch.feeds["ids"].shape for batch in Dataset(items(), TOKENS, **options)]

    assert shapes() == [(3, 5), (2, 5), (1, 2)]
    assert shapes(batch=4) == [(4, 5), (1, 5), (1, 2)]
    assert shapes(limit=1) == [(3, 5)]


def test_inputs_that_have_no_batch_axis():
    inputs = [takes(1, 4), takes("K", 2, name="boxes"), takes(name="gain")]
    item = {"x": normal(1, 4), "boxes": normal(5, 2), "gain": 3}
    stacked = {name: np.stack([value] * 2) for name, value in item.items()}
    for data in ([item, item], stacked):
        shapes = [[a.shape for a in batch.feeds.values()] for batch in Dataset(data, inputs)]
        assert shapes == [[(1, 4), (5, 2), ()]] * 2


@pytest.mark.parametrize(("limit", "rows"), [(1, [0]), (3, [0, 4, 7]), (99, list(range(10)))])
def test_a_limit_spreads_over_the_data(limit, rows):
    assert [each.item() for each in fed(np.arange(10), takes("N"), limit=limit)] == rows


@pytest.mark.parametrize(
    ("data", "inputs", "cause"),
    [
        (normal(2, 3, 9, 9), [IMAGE], r"\[2, 3, 9, 9\] does not fit .*\[N, 3, 8, 8\]\)$"),
        (normal(2, 8, 8, 3), [IMAGE], "channels are on another axis"),
        (normal(0, 3, 8, 8), [IMAGE], "no samples"),
        ([], [IMAGE], "no samples"),
        (np.array(["a"]), [takes("N")], "not numbers"),
        ({"ids": [[1]]}, TOKENS, "lacks 'mask'; it holds 'ids'"),
        ({"ids": [[1], [2]], "mask": [[1]]}, TOKENS, "2 for 'ids', 1 for 'mask'"),
        ({"ids": [[1], [0.5]], "mask": [[1], [1]]}, TOKENS, "sample 1: .* the value 0.5"),
        ({"ids": [[2**40]], "mask": [[1]]}, TOKENS, "cannot hold the value 1099511627776"),
        ({"ids": [[1, [1, 2]]], "mask": [[1]]}, TOKENS, "not an array"),
        ([(normal(1, 3, 8, 8), np.array([1]))], [IMAGE], "2 arrays, for the inputs x"),
    ],
)
def test_arrays_that_do_not_fit(data, inputs, cause):
    with pytest.raises(InputError, match=cause):
        list(Dataset(data, inputs))


def npy_bytes(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.npy", npy_bytes(normal(3, 4))[:-1], "sample 2: the file is cut short"),
        ("a.npy", npy_bytes(np.array([{}, {}])), "pickled objects"),
        ("a.npy", npy_bytes(normal(3, 4)).replace(b"(3, 4)", b"(-3,4)"), "not a sound"),
        ("a.npy", b"", "not a sound"),
        ("a.npz", b"1,2,3", "not a sound"),
        ("a.csv", b"1,2,3", r"no images, \.npy or \.npz files, only 1 other file \(a\.csv\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_cannot_be_used(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        fed(tmp_path, takes("N", 4))


def test_a_damaged_archive_is_read_or_refused_but_never_crashes(tmp_path):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("x.npy"), npy_bytes(normal(3, 4)), zipfile.ZIP_DEFLATED)
    for suffix, whole in ((".npz", buffer.getvalue()), (".npy", npy_bytes(normal(3, 4)))):
        refused, path = 0, (tmp_path / "a").with_suffix(suffix)
        for place in range(len(whole)):
            for flip in (1, 0x41):
                path.write_bytes(whole[:place] + bytes([whole[place] ^ flip]) + whole[place + 1 :])
                try:
                    fed(path, takes("N", 4))
                except InputError:
                    refused += 1
        assert refused > 100


def test_a_folder_with_no_readable_image(tmp_path):
    (tmp_path / "a.jpg").write_text("<html>")
    with pytest.raises(InputError, match=r"no image can be read.*a\.jpg: not an image"):
        fed(tmp_path, preprocess=RAW)
