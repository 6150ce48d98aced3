"""FlashInfer-Bench, SOL-ExecBench and GPU MODE."""

import json
import sys
from pathlib import Path

import pytest
import torch

from trueport.backends.pretence import pretending_cuda
from trueport.check.sources.generated.formats import load_answer, open_exercise
from trueport.check.sources.generated.formats.drawing import drawn_by_name
from trueport.check.sources.generated.listing import definitions, submissions_of
from trueport.check.sources.generated.sizes import Cost, Resizer
from trueport.errors import InputError

DEFINITION = {
    "name": "twice",
    "axes": {
        "both": {"type": "expr", "expression": "2 * width"},
        "rows": {"type": "var"},
        "width": {"type": "const", "value": 8},
    },
    "constraints": ["rows % 2 == 0", "rows == x.shape[0]"],
    "inputs": {
        "x": {"shape": ["rows", "width"], "dtype": "float32"},
        "scale": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"y": {"shape": ["rows", "both"], "dtype": "float32"}},
    "reference": "def run(x, scale):\n    return x.repeat(1, 2) * scale\n",
}
WORKLOAD = {"axes": {"rows": 4}, "inputs": {"scale": {"type": "scalar", "value": 3.0}}}
FILLING = "def run(x, scale, y):\n    y.copy_(x.repeat(1, 2) * scale)\n"


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    for name in "task", "utils", "reference", "answer_files.kernels":
        sys.modules.pop(name, None)


def save(name, content):
    content = json.dumps(content) if isinstance(content, dict) else content
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def solution(sources=(("main.py", FILLING),), definition="twice", **spec):
    return {
        "definition": definition,
        "spec": {"language": "triton", "entry_point": "main.py::run", **spec},
        "sources": [{"path": path, "content": content} for path, content in sources],
    }


def sol(workload=WORKLOAD, **changes):
    save("p/definition.json", DEFINITION | changes)
    save("p/workload.jsonl", workload)
    return submissions_of("p", [save("a.json", solution())])[0]


def opened(submission):
    return open_exercise(submission.statement, Path("problem").absolute())


def is_accepted(submission):
    exercise = opened(submission)
    sizes = exercise.workloads[0]
    arguments, inputs = exercise.constructor_arguments(sizes), exercise.inputs(sizes)
    expected = exercise.reference(sizes)(*arguments)(*inputs)
    actual = load_answer(submission, Path("answer").absolute(), sizes)(*arguments)(*inputs)
    return exercise.accepts(sizes, inputs, [expected], [actual])


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("b.json", solution()),
        ("b.json", solution([("main.py", "from .kernels import run"), ("kernels.py", FILLING)])),
        (
            "b.json",
            solution([("main.py", DEFINITION["reference"])], destination_passing_style=False),
        ),
        ("b.py", FILLING),
        ("b.py", "def run(x, scale):\n    return {'y': x.repeat(1, 2) * scale}"),
    ],
)
def test_each_way_to_answer_a_definition(name, answer):
    sol()
    assert is_accepted(submissions_of("p/definition.json", [save(name, answer)])[0])


def test_a_data_set_matches_solutions_by_their_definition():
    save("set/definitions/op/file.json", DEFINITION)
    save("set/definitions/op/broken.json", "{")
    save("set/workloads/op/twice.jsonl", {"definition": "twice", "workload": WORKLOAD})
    for name in "broken", "other", "twice":
        save(f"set/solutions/me/{name}.json", solution(definition=name))
    broken, other, good = submissions_of("set", ["set"])
    assert "broken.json: Invalid JSON" in broken.obstacle
    assert "no definition 'other'" in other.obstacle
    assert is_accepted(good)
    assert [each.name for each in submissions_of(good.statement.name, ["set"])] == [good.name]


@pytest.mark.parametrize(
    ("answer", "kind", "said"),
    [
        ("{", "flaw", "Invalid JSON"),
        ({"definition": "twice"}, "flaw", "spec: missing"),
        (solution([("../main.py", "")]), "flaw", "not a plain relative path"),
        (solution([("/main.py", "")]), "flaw", "not a plain relative path"),
        (solution([("main.py", ""), ("main.py/b.py", "")]), "flaw", "two of its sources"),
        (solution(entry_point="other.py::run"), "flaw", "entry point"),
        (solution(language="cuda"), "obstacle", "it is in cuda"),
        (solution(definition="other"), "obstacle", "it answers 'other'"),
        (solution([(f"{n}.py", "") for n in range(101)]), "obstacle", "100 sources"),
    ],
)
def test_bad_solutions(answer, kind, said):
    sol()
    assert said in getattr(submissions_of("p", [save("b.json", answer)])[0], kind)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"outputs": {"y": {"shape": ["k"], "dtype": "int8"}}}, "the axis k"),
        ({"workload": {"axes": {}}}, "workload.jsonl:1: the axis rows has no value"),
        ({"workload": {"axes": {"rows": 2**41}}}, "axes.rows: Input should be less"),
        ({"workload": {"axes": {"rows": 3}}}, "rows=3 breaks the constraint"),
        ({"workload": "\n".join(f'{{"axes": {{"rows": {n}}}}}' for n in range(1001))}, "1000"),
        ({"axes": DEFINITION["axes"] | {"both": {"type": "expr", "expression": "both"}}}, "itself"),
        ({"axes": DEFINITION["axes"] | {"both": {"type": "expr", "expression": "f()"}}}, "arithm"),
        ({"reference": "x = 1"}, "defines no run"),
    ],
)
def test_broken_definitions(changes, said):
    with pytest.raises(InputError, match=f"^p.*{said}"):
        opened(sol(**changes))


def test_constants_are_reduced_last_and_never_varied():
    exercise = opened(sol({**WORKLOAD, "axes": {"rows": 4096}}))
    resizer = Resizer(exercise, exercise.workloads[0])
    sizes = resizer.reduced(Cost(1000, 0))
    assert sizes["width"] == 8
    assert {(each["width"], each["rows"] % 2) for each in resizer.others(sizes, 5)} == {(8, 0)}
    assert resizer.reduced(Cost(50, 0))["width"] < 8


def test_each_harness_has_its_own_check():
    expected = torch.ones(200)
    one_miss = torch.cat([expected[1:], torch.zeros(1)])
    for workload, passes in [
        (WORKLOAD, True),
        (WORKLOAD | {"tolerance": {"max_error_cap": 0.5}}, False),
        ({"definition": "twice", "workload": WORKLOAD}, False),
    ]:
        exercise = opened(sol(workload))
        assert exercise.accepts(exercise.workloads[0], [], [expected], [one_miss]) == passes


def test_names_make_values_valid():
    def values(name):
        return drawn_by_name(name, "", (8, 8), torch.float32)

    assert values("q_norm_weight").std() > 0.5
    assert values("rstd").min() > 0 > values("A_log").max()
    assert values("rope_cos").abs().max() <= 1
    assert not values("causal_mask").tril().any()


def with_stored(content=None, dtype="I32"):
    entry = {"dtype": dtype, "shape": [4, 8], "data_offsets": [0, 128]}
    header = json.dumps({"__metadata__": {"by": "me"}, "k": entry}).encode()
    data = torch.arange(32, dtype=torch.int32).numpy().tobytes()
    save("blob/x.safetensors", content or len(header).to_bytes(8, "little") + header + data)
    stored = {"x": {"type": "safetensors", "path": "blob/x.safetensors", "tensor_key": "k"}}
    inputs = DEFINITION["inputs"] | {"x": {"shape": ["rows", "width"], "dtype": "int32"}}
    return sol({**WORKLOAD, "inputs": WORKLOAD["inputs"] | stored}, inputs=inputs)


def test_stored_inputs_keep_their_axes():
    exercise = opened(with_stored())
    assert exercise.inputs(exercise.workloads[0])[0].flatten().tolist() == list(range(32))
    assert Resizer(exercise, exercise.workloads[0]).names == []


def test_stored_inputs_that_cannot_be_used(monkeypatch):
    for how, said in [
        ({"content": "version https://git-lfs.github.com/spec/v1\n"}, "Git LFS pointer"),
        ({"content": (2**21).to_bytes(8, "little")}, "header is over 1 MiB"),
        ({"dtype": "F32"}, "the definition says int32"),
    ]:
        with pytest.raises(InputError, match=said):
            with_stored(**how)
    monkeypatch.setattr(definitions, "MOST_STORED_BYTES", 100)
    with pytest.raises(InputError, match="over the limit"):
        with_stored()


TASK = """\
files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: utils.py, source: ../utils.py}
  - {name: reference.py, source: reference.py}
tests:
  - {size: 5, seed: 1}
  - {size: 5, seed: 2}
benchmarks:
  - {size: 4096, seed: 3}
"""
REFERENCE = """\
import torch
from utils import FACTOR
def generate_input(size, seed):
    generator = torch.Generator(device="cuda").manual_seed(seed)
    return torch.randn(size, device="cuda", generator=generator), torch.empty(size, device="cuda")
def ref_kernel(data):
    return torch.mul(data[0], FACTOR, out=data[1])
def check_implementation(data, output):
    return torch.equal(output, ref_kernel(data)), ""
"""


def task(answer, text=TASK):
    save("utils.py", "FACTOR = 2"), save("t/task.yml", text), save("t/reference.py", REFERENCE)
    save("t/submission.py", f"from utils import FACTOR\ncustom_kernel = lambda data: {answer}")
    [submission] = submissions_of("t", ["t"])
    return submission


@pytest.mark.parametrize(("answer", "passes"), [("data[0] * FACTOR", True), ("data[1]", False)])
def test_a_task_leaves_no_result_in_its_buffer(answer, passes):
    with pretending_cuda():
        assert is_accepted(task(answer)) == passes


def test_a_tasks_inputs_vary_and_are_resized():
    with pretending_cuda():
        exercise = opened(task("None"))
        small, large = exercise.workloads
        assert not torch.equal(exercise.inputs(small)[0][0], exercise.inputs(small)[0][0])
    assert Resizer(exercise, large).reduced(Cost(1000, 0))["size"] == 128


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("files: [", "line 1"),
        ("files: []\ntests: [{}]", "no reference.py"),
        (TASK + "multi_gpu: true", "several GPUs"),
        (TASK + "  - {}\n" * 1000, "at most 1000"),
        (TASK.replace("name: utils", "name: ../utils"), "not a plain relative path"),
        (TASK.replace("../utils", "gone"), "gone.py: cannot read"),
    ],
    ids=range(6),
)
def test_broken_tasks(text, said):
    with pytest.raises(InputError, match=f"^t/task.yml: .*{said}"):
        task("None", text)
