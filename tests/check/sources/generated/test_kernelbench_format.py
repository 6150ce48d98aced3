import subprocess
import sys
from pathlib import Path

import pytest
import torch

from trueport.check.sources.generated.formats import load_answer, open_exercise
from trueport.check.sources.generated.listing import submission_from_text, submissions_of
from trueport.errors import InputError

PROBLEM = """\
import torch
torch.manual_seed(0)
class Model(torch.nn.Module):
    def __init__(self, shape):
        super().__init__()
    def forward(self, x):
        return x.relu()
rows = 2 * 4
height = width = 6
first, second = 3, 5
window = (3, 1)
shape = (rows, 1)
def get_inputs():
    x = torch.rand(rows, height, width, 7)
    return [x]
def get_init_inputs():
    return [shape]
"""
ANSWER = "class ModelNew(Model):\n    seen = rows\n"


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def test_sizes_are_found_and_what_derives_from_them_follows(tmp_path):
    exercise = open_exercise(submission_from_text(PROBLEM, ANSWER, "a").statement, tmp_path)
    [own] = exercise.workloads
    named = {"rows": 8, "height": 6, "width": 6, "first": 3, "second": 5}
    assert own == {**named, "window[0]": 3, "x.shape[3]": 7}
    sizes = {**own, "rows": 2, "width": 4, "x.shape[3]": 3}
    assert exercise.inputs(sizes)[0].shape == (2, 6, 4, 3)
    assert exercise.constructor_arguments(sizes) == [(2, 1)]


def test_a_seed_in_the_problem_does_not_fix_the_inputs(tmp_path):
    exercise = open_exercise(submission_from_text(PROBLEM, ANSWER, "a").statement, tmp_path)
    drawn = []
    for seed in 1, 2:
        torch.manual_seed(seed)
        drawn += exercise.inputs({**exercise.workloads[0], "first": seed})
    assert not torch.equal(*drawn)


@pytest.mark.parametrize(("dtype", "passes"), [(torch.float32, False), (torch.float16, True)])
def test_the_tolerance_goes_by_dtype(tmp_path, dtype, passes):
    exercise = open_exercise(submission_from_text(PROBLEM, ANSWER, "a").statement, tmp_path)
    ones = torch.ones(3, dtype=dtype)
    assert exercise.accepts({}, [], [ones], [ones + 0.005]) == passes
    assert not exercise.accepts({}, [], [ones], [ones[:1]])


def test_only_an_answer_without_triton_sees_the_problem(tmp_path):
    assert load_answer(submission_from_text(PROBLEM, ANSWER, "a"), tmp_path, {"rows": 3}).seen == 3
    apart = submission_from_text(PROBLEM, f"if False: import triton\n{ANSWER}", "a")
    with pytest.raises(NameError, match="Model"):
        load_answer(apart, tmp_path, {})


@pytest.mark.parametrize(
    ("answer", "said"),
    [("x = 1", "defines no ModelNew"), ("Here:\n\n```python\nx = (\n```", r"answer.py, line 4")],
)
def test_an_answer_that_does_not_load(tmp_path, answer, said):
    with pytest.raises(Exception, match=said):
        load_answer(submission_from_text(PROBLEM, answer, "a"), tmp_path, {})


def test_a_fence_inside_python_is_no_reply():
    source = f'"""```x```"""\n{ANSWER}'
    assert submission_from_text(PROBLEM, source, "a").files == (("answer.py", source.encode()),)


@pytest.mark.parametrize(
    ("source", "said"),
    [("x = (", "line 1"), ("x = 1", "defines no Model"), ("1 / 0", "ZeroDiv"), ("", "empty")],
)
def test_a_broken_problem_is_named(tmp_path, source, said):
    save("p.py", source)
    with pytest.raises(InputError, match=rf"^p\.py: .*{said}"):
        open_exercise(submissions_of("p.py", [save("a.py", ANSWER)])[0].statement, tmp_path)


def test_a_bad_answer_costs_itself_alone():
    answers = {
        "./a.py": ("\ufeff" + ANSWER.replace("\n", "\r\n"), "", ""),
        "b.md": ("I cannot.", "no fenced block", ""),
        "c.py": (" \n", "empty", ""),
        "d.py": (ANSWER.encode("utf-16"), "UTF-8", ""),
        "e.py": ("#" * (2**20 + 1), "", "limit of 1 MiB"),
        "f.cu": ("int x;", "", "C++"),
    }
    names = [save(name, each[0]) for name, each in answers.items()]
    found = submissions_of(save("p.py", PROBLEM), names)
    assert [each.name for each in found] == names
    assert found[0].files == (("answer.py", ANSWER.encode()),)
    for each, (_, flaw, obstacle) in zip(found, answers.values(), strict=True):
        assert flaw in each.flaw
        assert obstacle in each.obstacle
        assert (bool(flaw), bool(obstacle)) == (bool(each.flaw), bool(each.obstacle))


def test_missing_paths_and_empty_folders_and_large_problems():
    save("p.py", PROBLEM), save("large.py", "#" * (2**24 + 1)), Path("none").mkdir()
    for problem, answer, said in [
        ("p.py", "gone.py", "gone.py: cannot read"),
        ("p.py", "none", "none: the folder holds no answer"),
        ("none", "p.py", "none: the folder holds no definition"),
        ("large.py", "p.py", "large.py: it is larger than the limit of 16 MiB"),
    ]:
        with pytest.raises(InputError, match=said):
            submissions_of(problem, [answer])


def test_a_run_is_matched_by_level_and_number():
    for name in "level1/2_a", "level1/10_b", "level2/2_c":
        save(f"repo/KernelBench/{name}.py", PROBLEM)
    save("repo/KernelBench/level2/3_broken.py", "x = (")
    for level, number in (1, 10), (1, 2), (2, 2), (2, 3), (2, 4):
        save(f"run/level_{level}_problem_{number}_sample_0_kernel.py", ANSWER)
    save("run/level_1_problem_2_sample_0_prompt.txt", "Write")

    def matched(problem):
        found = submissions_of(problem, ["run"])
        return [each.obstacle or Path(each.statement.name).stem for each in found]

    *good, broken, absent = matched("repo")
    assert good == ["2_a", "10_b", "2_c"]
    assert "3_broken.py: line 1" in broken
    assert "no problem 4 of level 2" in absent
    assert matched("repo/KernelBench/level1") == ["2_a", "10_b"]
    assert matched("repo/KernelBench/level2/2_c.py") == ["2_c"]


def test_listing_needs_no_torch():
    code = "import sys, trueport.check.sources.generated.listing; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
