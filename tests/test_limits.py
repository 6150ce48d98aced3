"""Past a limit comes one line and status 2, within a cap on memory and processor time."""

import json
import resource
import shutil
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import pytest

from trueport.errors import InputError
from trueport.report import Report

MODEL = Path(__file__).parent / "int8/samples/recipes/model.onnx"
MOST_MEMORY, MOST_SECONDS = 1 << 30, 20

HUGE = 64 << 30  # bytes of a file that takes no room on the disk
DEEP = "[" * 100_000
ALIASES = "a0: &a0 {k: v}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}, *a{n}]}}\n" for n in range(30)
)
DESIGN = """
name: torch.abs
dtype_numbers: %d
inputs:
  - {type: tensors, dtypes: {values: [fp32]}, tuple_numbers: {values: [%d]},
     shapes: {dim_numbers: {values: [%d]}}}
"""


def case(shape, **more):
    tensor = {"type": "tensor", "dtype": "fp32", "shape": shape, "range_values": [0, 1]}
    return json.dumps([{"name": "torch.abs", "inputs": [tensor], **more}])


def archive_that_claims_too_much(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("index.npy", "")
        archive.getinfo("index.npy").file_size = HUGE


def image_that_claims_too_much(path):
    chunks = b"IHDR" + struct.pack(">IIB4x", 60_000, 60_000, 8), b"IDAT", b"IEND"
    framed = (
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each))
        for each in chunks
    )
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def model_of_images(path):
    import onnx

    text = '<ir_version: 8, opset_import: ["": 17]> g (float[1,3,8,8] x) => (float[1,3,8,8] y)'
    onnx.save(onnx.parser.parse_model(text + " {y = Relu(x)}"), path)


LINT, AUDIT = "layer lint {}", "int8 audit {}"
LIST, EXPAND = "check {} --list", "cases {} -o out.json"
CALIBRATE, REPLAY = "int8 calibrate m.onnx -o out", "int8 quantize m.onnx --recipe {} -o out.onnx"

# A file's name: its content, the command that reads it, and words of the refusal.
PAST_A_LIMIT = {
    "large.txt": (lambda path: path.write_text("#" * (17 << 20)), LINT, "16 MiB"),
    "deep.txt": (f"ns::f(int[] x={DEEP}", LINT, "32 deep"),
    "deep-native.yaml": ("- " * 100_000, LINT, "32 deep"),
    "aliases-native.yaml": (ALIASES, LINT, "16 MiB with its aliases"),
    "deep.cpp": (DEEP, "layer audit {}", "100 deep"),
    "conditions.cpp": ("#if A\n" * 100_000, LINT, "100 deep"),
    "macros.cpp": ("#define A(x) x x\n" + "A(" * 60 + "0" + ")" * 60, LINT, "1,000,000 tokens"),
    "large.py": ("0\n" * (2 << 20), LINT, "2 MiB"),
    "long.json": (lambda path: path.write_text('["' + "a" * (40 << 20)), LIST, "over 16 MiB"),
    "deep.json": (DEEP, LIST, "nested too deeply"),
    "rank.json": (case([1] * 65), LIST, "at most 64"),
    "outputs.json": (case([1], outputs=[0] * 1025), LIST, "at most 1024"),
    "large.yaml": (HUGE, EXPAND, "1 MiB"),
    "deep.yaml": ("- " * 100_000, EXPAND, "32 deep"),
    "aliases.yaml": (ALIASES, EXPAND, "200,000 values"),
    "cases.yaml": (DESIGN % (10**9, 1, 1), EXPAND, "200,000"),
    "members.yaml": (DESIGN % (1, 1025, 1), EXPAND, "1,024"),
    "tensors.yaml": (DESIGN % (10**5, 1000, 1), EXPAND, "4,000,000"),
    "rank.yaml": (DESIGN % (1, 1, 65), EXPAND, "64"),
    "large.cache": (HUGE, AUDIT, "256 MiB"),
    "endless.cache": (lambda path: path.symlink_to("/dev/zero"), AUDIT, "256 MiB"),
    "lines.cache": (lambda path: path.write_text("\n" * 5_000_000), AUDIT, "4,000,000 lines"),
    "name.cache": (f"TRT-8601-MinMaxCalibration\n{'a.1/' * 50_000}: 3c010a14", AUDIT, "10,000"),
    "deep-ranges.json": ('{"a": ' + DEEP, AUDIT, "nested too deeply"),
    "large.onnx": (HUGE, "int8 lint {}", "2 GiB"),
    "paths.txt": (HUGE, CALIBRATE + " --data {}", "256 MiB"),
    "large.npz": (archive_that_claims_too_much, CALIBRATE + " --statistics {}", "4 GiB"),
    "large.png": (
        image_that_claims_too_much,
        "int8 calibrate images.onnx -o out --preprocess imagenet --data {}",
        "178956970 pixels",
    ),
    "large-baseline.json": (HUGE, "int8 lint m.onnx --baseline {}", "64 MiB"),
    "deep-baseline.json": (DEEP, "int8 lint m.onnx --baseline {}", "not a baseline"),
    "pyproject.toml": (HUGE, LIST, "1 MiB"),
    "large.recipe.yaml": (HUGE, REPLAY, "8 MiB"),
    "aliases.recipe.yaml": (ALIASES, REPLAY, "an alias"),
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))


def trueport(command, folder):
    words = [sys.executable, "-m", "trueport", *command.split()]
    return subprocess.run(words, cwd=folder, preexec_fn=cap, capture_output=True, text=True)


@pytest.fixture(autouse=True)
def _one_thread(monkeypatch):
    """The buffers of each of NumPy's threads would count against the cap."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_the_refusal(tmp_path, name):
    content, command, words = PAST_A_LIMIT[name]
    if content == HUGE:
        with (tmp_path / name).open("wb") as file:
            file.truncate(HUGE)
    elif callable(content):
        content(tmp_path / name)
    else:
        (tmp_path / name).write_text(content)
    shutil.copy(MODEL, tmp_path / "m.onnx")
    model_of_images(tmp_path / "images.onnx")
    run = trueport(command.format(name), tmp_path)
    (tmp_path / name).unlink()
    (line,) = run.stderr.splitlines()
    assert (run.returncode, run.stdout) == (2, "")
    assert line.startswith("error: ")
    assert name in line
    assert words in line
    assert len(line) < 400


def test_a_report_past_the_limits(tmp_path):
    with (path := tmp_path / "r.json").open("wb") as file:
        file.truncate(HUGE)
    with pytest.raises(InputError, match=r"r\.json: larger than 256 MiB"):
        Report.read_json(path)
    path.write_text(DEEP)
    with pytest.raises(InputError, match=r"r\.json: RecursionError"):
        Report.read_json(path)


def test_a_case_with_too_many_elements_is_skipped_before_any_is_made(tmp_path):
    (tmp_path / "c.json").write_text(case([2**40, 2**40]))
    run = trueport("check c.json", tmp_path)
    assert run.returncode == 2
    assert "--max-memory" in run.stdout


@pytest.mark.parametrize(
    "text",
    [
        "#" + "/* " * 200_000,
        "#define A " + '"" ' * 20_000 + "\nTORCH_LIBRARY(n, m) {" + "m.def(A);" * 20_000 + "}",
    ],
    ids=["comments that never end", "a long macro that is used often"],
)
def test_cpp_within_the_limits_is_read_within_the_cap(tmp_path, text):
    (tmp_path / "a.cpp").write_text(text)
    run = trueport("layer lint a.cpp", tmp_path)
    assert run.returncode == 2
    assert "no schema" in run.stderr
