"""Damaged copies of good files give a result or an InputError, never another error or a hang.

The damage is seeded. FUZZ_ROUNDS=100 tries a hundred times as many copies.
"""

import io
import json
import os
import random
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from trueport import int8, layer
from trueport.cases import expand
from trueport.cases.reader import read_cases
from trueport.errors import InputError
from trueport.int8.statistics import store
from trueport.int8.tuning.recipe import read_recipe
from trueport.onnx_graph.data.npy import open_arrays
from trueport.report import Report
from trueport.schema import read_schemas

TESTS = Path(__file__).parent
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))
PATIENCE = 10  # seconds of processor time for one copy, which needs a few milliseconds

TOKEN = re.compile(rb'"(?:[^"\\\n]|\\.)*"|[-+.\w]+|\s+|.', re.DOTALL)
VALUES = [
    *b"null true 0 -1 0.5 1e999 -1e999 1e-999 NaN .nan .inf 0x10 1:30 2001-13-01 ~".split(),
    *b'[] {} [[]] [null] [1,2,3] {"a":1} "" "nan" "(1,0]" "\\ud800" "\\u0000" "\\n"'.split(),
    *(b"9" * 20, b"9" * 400, b"9" * 5000, b"7f800000", b"7fc00000", b"ffffffff", b"00000001"),
    *(b"&a [*a]", b"*a", b"{<<: 1}", b"{[]: 1}", b"!!bool x", b"!!timestamp x", b"!!binary AA=="),
    *(b"!!set {a}", b"!!int ''", b"!!map x", "\N{SUPERSCRIPT TWO}".encode()),
]
SIGNS = [
    *(bytes([each]) for each in b"()[]{}<>,:;.!?*=|#\"'\\-\n\r\t \0\xff"),
    *(b"->", b"::", b"/*", b'R"(', b"\n#if 0\n", b"\n#else\n", b"\n```\n"),
]


def damaged(content, chance):
    """Mostly a word for a word, which keeps the syntax whole and so reaches what lies behind it."""
    tokens = TOKEN.findall(content)
    words = [at for at, each in enumerate(tokens) if len(each.strip()) > 1 or each.isalnum()]
    for _ in range(chance.choice([1, 1, 2, 4])):
        word, at = chance.choice(words), chance.randrange(len(tokens))
        near = slice(at, at + chance.randint(1, 12))
        match chance.randrange(10):
            case 0 | 1 | 2 | 3:
                tokens[word] = chance.choice(VALUES)
            case 4 | 5:
                tokens[word] = tokens[chance.choice(words)]
            case 6:
                tokens[at] = chance.choice([*SIGNS, chance.randbytes(1)])
            case 7:
                tokens[at] += b"".join(tokens[near])
            case 8:
                tokens[near] = [b""] * len(tokens[near])
            case 9:
                tokens[at:] = [b""] * len(tokens[at:])
    return b"".join(tokens)


SCHEMAS = rb"""# Comment
ns::add_.Scalar(Tensor(a!) self, Scalar other, *, float alpha=1e-5, str s="a\n") -> Tensor(a!)
ns::split(Tensor(a -> *) self, SymInt[2] size=[1, -2], int? dim=None) -> Tensor(a)[]
ns::many.out(Tensor?[] x, Dict(str, int) d, *, Tensor(a!)[] out, Tensor! b) -> ()
ns::part(Tensor(a) x, bool[3] mask, ScalarType t=long) -> (Tensor(a) view, Tensor rest)
"""
NATIVE = b"""\
- func: add_.Tensor(Tensor(a!) self, Tensor other, *, Scalar alpha=1) -> Tensor(a!)
  dispatch:
    CPU, CUDA: add_
  autogen: add.Tensor, add.out
  tags: [core, pointwise]
- func: ones(int[] size, *, ScalarType? dtype=None) -> Tensor
  structured_delegate: ones.out
  autogen: ones.out
"""
LIBRARY = rb"""#define NAME ns
#define TAIL "(Tensor! x) -> ()"
TORCH_LIBRARY_EXPAND(CONCAT(NAME, _ops), m) {  // one
  m.def("f" TAIL, {at::Tag::pt2_compliant_tag});
#if 1
  m.def(TORCH_SELECTIVE_SCHEMA(R"x(g(Tensor(a) x, int n=1) -> Tensor(a))x"), &g<float, 2>);
#endif
  m.impl("f", torch::kCUDA, &f); /* two */
}
TORCH_LIBRARY_IMPL(ns_ops, CPU, m) { m.impl("g", torch::dispatch(c10::DispatchKey::CPU, g)); }
"""
TENSOR = {"type": "tensor", "dtype": "fp16", "shape": [2, 3]}
CASES = [
    {
        "id": 0,
        "name": "torch.cat",
        "standard": {"acc": {"single_bm": {"type": "high"}}, "perf": [0.5, 0.2]},
        "outputs": "out",
        "inputs": [
            [TENSOR | {"range_values": each} for each in ([-1, "inf"], "(0, 1]", "null", 3)],
            TENSOR | {"name": "out", "range_values": {"name": "nd", "mean": [0, 1], "std": 2}},
            {"type": "attr", "dtype": "torch_dtype", "range_values": ["fp32", "int8"]},
        ],
    }
]
DESIGN = b"""\
name: torch.sum
dtype_numbers: 1
extra_numbers: 2
standard: {acc: default}
inputs:
  - type: tensors
    tuple_numbers: {values: [1, 2]}
    dtypes: {values: [fp32, int8], weights: [0.5, 0.5]}
    ranges: {valid: {values: [[-2, 2]]}, invalid: {values: [[-inf, inf]]}}
    shapes: {dim_numbers: {values: [1, 3]}, dim_values: {values: [[2, 40], 7]}, max_length: 4096}
    boundary: {has_empty: true, has_upper_border: false}
  - {name: dim, type: attr, dtypes: {values: [int]}, ranges: {valid: {values: [0, -1]}}}
"""
CACHE = b"""TRT-8601-EntropyCalibration2
images: 3c010a14
/layer.0/Conv_output_0: 3d2b1c00
/layer.1/Conv_output_0: 42c80000
/layer.1/Softmax_output_0: 3a010204
(Unnamed Layer* 4) [Constant]_output: 3c23d70a
"""
TABLE = b"| TRT-8601-MinMaxCalibration |\n| --- |\n| a\\_b: 3c010a14 |\n| `c` | 3d2b1c00 |\n"


def read_every_case(path):
    return [(each.summary, each.dtype) for each in read_cases(path)]


def lint_and_generate(path):
    layer.lint([path])
    layer.generate([path], path.with_name("out.cpp"), typed=True)


def audit_and_convert(path):
    int8.audit(path).write_json(path.with_name("report.json"))
    for to in ("tensorrt", "aimet"):
        with suppress(InputError):
            int8.convert(path, path.with_name("converted"), to=to)


def read_every_array(path):
    return [(list(each), np.asarray(each)) for each in open_arrays(path).values() if each.shape]


def read_and_write_report(path):
    report = Report.read_json(path)
    report.write_json(path.with_name("again.json"))
    report.write_junit(path.with_name("again.xml"))


def apply_and_update_baseline(path):
    report = Report.read_json(TESTS / "stored/report-1.json")
    report.with_baseline(path).write_junit(path.with_name("report.xml"))
    report.write_baseline(path)


def baseline(folder):
    Report.read_json(TESTS / "stored/report-1.json").write_baseline(folder / "sample")
    return (folder / "sample").read_bytes()


def read_statistics(path):
    with np.load(TESTS / "int8/samples/statistics-1.npz") as sound:
        return store.load(path, json.loads(sound["index"].tobytes())["model"])


def converted(to):
    def make(folder):
        (folder / "a.cache").write_bytes(CACHE)
        int8.convert(folder / "a.cache", folder / "sample", to=to)
        return (folder / "sample").read_bytes()

    return make


def recipe(folder):
    shutil.copy(TESTS / "int8/samples/recipes/out.recipe.npz", folder)
    return (TESTS / "int8/samples/recipes/out.recipe.yaml").read_bytes()


def arrays(save):
    save(file := io.BytesIO(), np.ones((2, 3), np.float32))
    return file.getvalue()


# A file's name: its good content, what reads it, and how many copies to try.
SAMPLES = {
    "schemas.txt": (SCHEMAS, lint_and_generate, 300),
    "native_functions.yaml": (NATIVE, read_schemas, 500),
    "library.cpp": (LIBRARY, read_schemas, 500),
    "layer.cpp": (TESTS / "stored/layer-1.cpp", layer.audit, 40),
    "cases.json": (json.dumps(CASES).encode(), read_every_case, 1000),
    "recording.json": (TESTS / "stored/recording-1.json", read_every_case, 500),
    "design.yaml": (DESIGN, lambda path: expand(path, path.with_name("out.json")), 200),
    "tensorrt.cache": (CACHE, audit_and_convert, 150),
    "table.md": (TABLE, audit_and_convert, 150),
    **{
        to: (converted(to), audit_and_convert, 150)
        for to in ("ort-text", "ort-json", "aimet", "dynamic-range")
    },
    "samples.npy": (arrays(np.save), read_every_array, 300),
    "samples.npz": (arrays(np.savez), read_every_array, 300),
    "statistics.npz": (TESTS / "int8/samples/statistics-1.npz", read_statistics, 100),
    "out.recipe.yaml": (recipe, read_recipe, 100),
    "report.json": (TESTS / "stored/report-1.json", read_and_write_report, 200),
    "baseline.json": (baseline, apply_and_update_baseline, 100),
}


@pytest.fixture
def no_hang():
    before = signal.signal(signal.SIGPROF, lambda *_: pytest.fail("it hangs"))
    yield lambda: signal.setitimer(signal.ITIMER_PROF, PATIENCE)
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, before)


@pytest.mark.filterwarnings("ignore:.* not read")
@pytest.mark.parametrize("name", SAMPLES)
def test_damage_is_read_or_refused(tmp_path, no_hang, name):
    sample, read, copies = SAMPLES[name]
    if not isinstance(sample, bytes):
        sample = sample(tmp_path) if callable(sample) else sample.read_bytes()
    (path := tmp_path / name).write_bytes(sample)
    read(path)
    refused = 0
    for number in range(copies * ROUNDS):
        path.write_bytes(damaged(sample, random.Random(number)))
        no_hang()
        try:
            read(path)
        except InputError:
            refused += 1
        except BaseException:
            print(f"copy {number} is {path}")
            raise
    assert refused
