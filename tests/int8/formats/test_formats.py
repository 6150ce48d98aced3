import json
import math
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from int8_support import found, shared

from trueport.errors import InputError
from trueport.int8 import convert, formats, read_ranges
from trueport.int8.formats import FORMATS
from trueport.int8.formats.base import Source

HEADER = "TRT-8601-EntropyCalibration2"
ENTRIES = {
    "input_tensor:0": "3c010a14",
    "(Unnamed Layer* 4) [Fully Connected]_output": "3d65992f",
    "onnx::MatMul_5305_output": "0",
    "/Log_output_0": "7f800000",
    "4811": "40123456",
    "mask 2": "7c010204",
    "größe": "3f800000",
}
LINES = [HEADER, *(f"{name}: {bits}" for name, bits in ENTRIES.items())]
CACHE = "\n".join(LINES) + "\n"
quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@pytest.fixture
def save(tmp_path):
    def write(content):
        content = json.dumps(content) if isinstance(content, dict) else content
        (tmp_path / "in").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "in"

    return write


def as_cache(path, **options):
    convert(path, path.with_name("out"), to="tensorrt", **options)
    return path.with_name("out").read_text()


def test_a_range_is_127_scales_and_the_order_is_kept(save):
    ranges = read_ranges(save(CACHE))
    assert list(ranges) == list(ENTRIES)
    assert ranges["input_tensor:0"] == pytest.approx(2048.5 / 2048, rel=1e-7)
    assert ranges["größe"] == 127
    assert ranges["onnx::MatMul_5305_output"] == 0
    assert ranges["/Log_output_0"] == math.inf


@pytest.mark.parametrize(
    "header",
    [
        "TRT-101401-EntropyCalibration2",
        "TRT-7200-MinMaxCalibration",
        "TRT-5101-EntropyCalibration",
        "TRT-XXXX-EntropyCalibration2",
        "1",
        "0 3ff0000000000000 3fefffeb074a771d",
        "03ff00000000000003feffffde7210be9",
    ],
)
def test_a_clean_cache_comes_back_byte_for_byte(save, header):
    cache = CACHE.replace(HEADER, header)
    assert as_cache(save(cache)) == cache


ROWS = [f"| {line} | |" for line in LINES]
PASTED = {
    "crlf": CACHE.replace("\n", "\r\n"),
    "crlf twice": CACHE.replace("\n", "\r\r\n"),
    "bom": CACHE.encode("utf-8-sig"),
    "powershell": CACHE.replace("\n", "\r\n").encode("utf-16"),
    "no last newline": CACHE.rstrip(),
    "blank lines": "\n" + CACHE.replace("\n", " \n\n"),
    "indented": "".join(f"    {line}\n" for line in LINES),
    "no-break spaces": CACHE.replace(": ", ":\xa0"),
    "fence": f"```\n{CACHE}```",
    "fence in prose": f"My cache:\n\n~~~text\n{CACHE}~~~\nAny idea: why?\n",
    "open fence": f"```text\n{CACHE}",
    "table": "\n".join(ROWS),
    "table with a rule": "\n".join([ROWS[0], "| --- | :-: |", *ROWS[1:]]),
    "table with titles": "\n".join(["| Tensor | Scale |", "|---|---|", *ROWS]),
    "table with escapes": "\n".join(ROWS).replace("_", r"\_").replace("*", r"\*"),
    "two columns": "\n".join([ROWS[0], *(f"| `{k}` | {v} |" for k, v in ENTRIES.items())]),
    "upper case": CACHE.replace("3c010a14", "3C010A14"),
    "padded": CACHE.replace(": 0\n", ": 00000000\n"),
    "line twice": CACHE + LINES[1],
}


@pytest.mark.parametrize("form", PASTED)
def test_a_pasted_cache_reads_as_the_clean_one(save, form):
    assert as_cache(save(PASTED[form])) == CACHE


def test_an_excerpt_with_no_header_is_not_taken_for_decimals(save):
    assert read_ranges(save("a: 40000000\nb: 0\n")) == {"a": 254, "b": 0}


@pytest.mark.parametrize("to", FORMATS)
def test_a_cache_survives_every_format(save, tmp_path, to):
    convert(save(CACHE), tmp_path / "between", to=to)
    assert formats.read(tmp_path / "between")[0] == to
    assert as_cache(tmp_path / "between", tensorrt_version="8.6.1") == CACHE


names = st.text('ab1:/ *[]()._-é"\\', min_size=1, max_size=12).map(lambda name: f"t{name}x")


@quick
@given(st.dictionaries(names, st.integers(0, 0x7F800000), min_size=1), st.sampled_from([*FORMATS]))
def test_any_scale_and_name_survive_any_format(entries, to):
    cache = "".join([HEADER + "\n", *(f"{name}: {bits:x}\n" for name, bits in entries.items())])
    tensorrt = FORMATS["tensorrt"]
    ranges = FORMATS[to].read(Source.parse(FORMATS[to].write(tensorrt.read(Source.parse(cache)))))
    ranges.header = HEADER
    assert tensorrt.write(ranges) == cache


@pytest.mark.parametrize("to", FORMATS)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(save, to):
    whole = FORMATS[to].write(formats.read(save(CACHE))[1])
    random, refused = np.random.default_rng(0), 0
    for _ in range(300):
        start = random.integers(len(whole))
        patch = random.choice(["", "null", "[]", "{}", '"', "-", "\n", "|", "1e999", "true", ":"])
        try:
            ranges = read_ranges(save(whole[:start] + patch + whole[start + random.integers(9) :]))
        except InputError as error:
            refused += len(str(error).splitlines()) == 1
        else:
            assert all(amax >= 0 for amax in ranges.values())
    assert refused > 50


@pytest.mark.parametrize(
    ("version", "header"),
    [
        ("8.6.1", "TRT-8601-EntropyCalibration2"),
        ("8.5.2.2", "TRT-8502-EntropyCalibration2"),
        ("10.3", "TRT-100300-EntropyCalibration2"),
        ("10.14.1", "TRT-101401-EntropyCalibration2"),
        ("7103", "TRT-7103-EntropyCalibration2"),
        ("TRT-8601-MinMaxCalibration", "TRT-8601-MinMaxCalibration"),
    ],
)
def test_a_version_sets_the_header(save, version, header):
    assert as_cache(save("1\na: 0\n"), tensorrt_version=version) == f"{header}\na: 0\n"


@pytest.mark.parametrize("version", ["11.0", "latest", "10", "", "TRT-1-a\nb: 0"])
def test_a_version_that_reads_no_cache_is_refused(save, version):
    with pytest.raises(InputError, match="--tensorrt-version"):
        as_cache(save(CACHE), tensorrt_version=version)


def test_the_tables_that_onnx_runtime_writes(tmp_path):
    from onnxruntime.quantization import CalibrationMethod, write_calibration_table
    from onnxruntime.quantization.calibrate import TensorsData

    ends = {"a b": np.float32([[-9], [2]]), "c:0": np.float32([[0], [6]])}
    table = TensorsData(CalibrationMethod.MinMax, {name: (*pair,) for name, pair in ends.items()})
    write_calibration_table(table, tmp_path)

    assert read_ranges(tmp_path / "calibration.json") == {"a b": 9, "c:0": 6}
    assert read_ranges(tmp_path / "calibration.cache") == {"a b": 2, "c:0": 6}
    report = convert(tmp_path / "calibration.cache", tmp_path / "out", to="tensorrt")
    assert found(report, "unsigned-table").severity == "warning"
    with pytest.raises(InputError, match="not a range file"):
        read_ranges(tmp_path / "calibration.flatbuffers")


def test_onnx_runtime_reads_the_json_that_is_written(save, tmp_path):
    pytest.importorskip("onnxruntime", "1.24")  # 1.23, the last for Python 3.10, has no reader
    from onnxruntime.quantization.calibrate import load_tensors_data

    convert(save("a 2.5\n"), tmp_path / "out.json", to="ort-json")
    assert load_tensors_data(tmp_path / "out.json")["a"].range_value == (-2.5, 2.5)


def aimet_0(**fields):
    return {"activation_encodings": {"a": [{"bitwidth": 8, **fields}]}, "param_encodings": {}}


def aimet_1(**fields):
    entry = {"name": "a", "enc_type": "PER_TENSOR", "dtype": "INT", "bw": 8, **fields}
    return {"version": "1.0.0", "activation_encodings": [entry], "param_encodings": []}


def aimet_2(**fields):
    return {"version": "2.0.0", "encodings": [{"name": "a", **fields}]}


@pytest.mark.parametrize(
    ("document", "amax"),
    [
        ({"a": [-3, 2.5]}, 3),
        ({"a": 4}, 4),
        ({"tensorrt": {"blob_range": {"a": 4.5}}}, 4.5),
        (aimet_0(is_symmetric="True", min=-64, max=63.5, scale=0.5, offset=-128), 63.5),
        (aimet_0(is_symmetric="True", min=0, max=127.5, scale=0.5, offset=0), 127.5),
        (aimet_0(is_symmetric="False", min=-100, max=27.5, scale=0.5, offset=-200), 100),
        (aimet_0(min=-1, max=6), 6),
        (aimet_1(is_sym=True, scale=[0.5], offset=[-128]), 63.5),
        (aimet_1(is_sym=False, scale=[0.5], offset=[-55]), 100),
        (aimet_1(bw=16, is_sym=True, scale=[2], offset=[-32768]), 65534),
        (aimet_2(output_dtype="int8", y_scale=0.5), 63.5),
        (aimet_2(output_dtype="uint8", y_scale=0.5, y_zero_point=128), 63.5),
        (aimet_2(output_dtype="uint8", y_scale=0.5), 127.5),
        (aimet_2(output_dtype="int8", y_scale=0.5, y_zero_point=-100), 113.5),
    ],
)
def test_each_json_form_gives_the_larger_magnitude(save, document, amax):
    assert read_ranges(save(document)) == {"a": amax}
    assert read_ranges(save(f"```json\n{json.dumps(document, indent=1)}\n```")) == {"a": amax}


def test_what_a_conversion_loses_is_reported(save, tmp_path):
    document = aimet_0(min=-1, max=6)
    document["activation_encodings"]["half"] = [{"bitwidth": 16, "dtype": "float"}]
    document["param_encodings"]["weight"] = [{"min": -1, "max": 1}]
    report = convert(save(document), tmp_path / "out", to="tensorrt")
    assert found(report, "made-symmetric").subject == "a"
    assert "half, weight" in found(report, "dropped-entries").message
    assert report.summary == {"passed": 1, "failed": 0, "skipped": 2}


def test_doubtful_scales_are_reported(save, tmp_path):
    report = convert(save(CACHE + "cut: 3c01"), tmp_path / "out", to="aimet")
    assert found(report, "cut-short").subject == "cut"
    assert found(report, "unusable-scale").count == 2
    assert [f.code for f in convert(save(CACHE), tmp_path / "out", to="tensorrt").findings] == [
        "written"
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no ranges"),
        (HEADER, "holds no range"),
        (f"{HEADER}\na: 3c010a14\nb 3c010a14\n", "line 3: expected"),
        (f"{HEADER}\na: 3c010a14f\n", "line 2: expected"),
        (f"{HEADER}\na: 0.5\n", "line 2: expected"),
        (f"{HEADER}\na: 7fc00000\n", "line 2: 'a' has range nan"),
        (f"{HEADER}\na: bf800000\n", "line 2: 'a' has range -127"),
        (CACHE + "4811: 3f800000", "line 9: '4811' has two ranges"),
        (CACHE + CACHE, "line 9: expected"),
        (f"```\n{CACHE}```\n```\n{CACHE}```", "second code block"),
        ("a: 127\nb: 2.5\n", "not a range file"),
        ("a: 0\nb: 127\n", "line 2: expected"),
        ("a 1.5\nb 2,5\n", "line 2: expected"),
        ("a -1.5\n", "calibration.json"),
        ('\n{"a": 1,\n"b" 2}', "line 3: not valid JSON"),
        ('{"a": 1, "a": 2}', "'a' stands twice"),
        ('{"a":' * 100000, "nested too deeply"),
        ({"a": 1, "b": True}, "b: Input should be a valid number"),
        ({"a": [2, 1]}, "runs from 2 to 1"),
        ({"name": "package"}, "not a range file"),
        (aimet_1(), "a: needs a scale"),
        (b"\x08\x07\x12\xff\xfe", "not an ONNX model"),
        (b'// ranges\n{"x": 1}', "line 1: not valid JSON"),
        (b'{"activation_encodings": {"x": [{"dtype": "int."}]}}', "x: the type 'int.' is neither"),
        (b"\x89PNG\xff\xfe", "not a range file"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_file_gets_its_cause_and_the_old_output_stays(save, tmp_path, content, cause):
    (tmp_path / "out").write_text("old")
    with pytest.raises(InputError, match=cause):
        as_cache(save(content))
    assert (tmp_path / "out").read_text() == "old"


def test_a_name_cannot_add_a_line(save):
    with pytest.raises(InputError, match="cannot stand in a line"):
        as_cache(save({"a: 0\nb": 1}))


def test_a_file_past_the_limit_is_refused(save, monkeypatch):
    monkeypatch.setattr(formats, "MAX_BYTES", len(CACHE) - 1)
    with pytest.raises(InputError, match="the limit"):
        read_ranges(save(CACHE))


def test_the_input_is_never_overwritten(save, tmp_path):
    (tmp_path / "link").symlink_to(save(CACHE))
    with pytest.raises(InputError, match="is an input"):
        convert(tmp_path / "in", tmp_path / "link", to="aimet")
    assert (tmp_path / "in").read_text() == CACHE


@pytest.mark.shared
def test_public_caches_survive_every_format(tmp_path):
    caches = sorted(shared("data/ranges/public").glob("*.cache"))
    assert len(caches) == 23
    for cache in caches:
        convert(cache, tmp_path / "same", to="tensorrt")
        assert (tmp_path / "same").read_bytes() == cache.read_bytes()
        for to in FORMATS:
            convert(cache, tmp_path / "between", to=to)
            assert (
                as_cache(tmp_path / "between").split("\n")[1:] == cache.read_text().split("\n")[1:]
            )


@pytest.mark.shared
def test_the_rf_detr_table():
    ranges = read_ranges(shared("data/ranges/rfdetr.cache.md"))
    assert len(ranges) == 1605
    assert struct.pack(">f", ranges["images"] / 127).hex() == "3c010a14"
