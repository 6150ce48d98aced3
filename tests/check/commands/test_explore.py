import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
from exploring import coverage, errors, the_error
from support import case, tensor, trueport, trueport_here, write_cases

from trueport.check import check, explore, sweep
from trueport.errors import InputError

FILE = Path(__file__).parents[1] / "kernels/explored.py"
WIDE = "wrong whenever `x.shape[1]` is over 8"


def spec(name):
    return name if ":" in name else f"{FILE}:{name}"


def command(folder, *more, run=trueport_here, **names):
    names = {"kernel": "first_block", "reference": "double", "example": "example"} | names
    words = [word for flag, name in names.items() for word in (f"--{flag}", spec(name))]
    return run("explore", *words, "--budget", 5, *more, cwd=folder)


def test_a_fault_is_reported_in_every_form_and_can_be_repeated(tmp_path):
    files = "--json", "a.json", "--junit", "a.xml", "--html", "a.html"
    ran = command(tmp_path, *files, "--seed", 5, "--pin", "x.shape[0]", "--keep", "")
    assert (ran.exit_code, WIDE in ran.output) == (1, True)
    assert WIDE in ElementTree.tostring(ElementTree.parse(tmp_path / "a.xml").getroot(), "unicode")
    assert "is over 8" in (tmp_path / "a.html").read_text()
    findings = json.loads((tmp_path / "a.json").read_text())["findings"]
    words = shlex.split(findings[0]["repeat"])[1:]
    assert trueport_here(*words, "--json", "b.json", cwd=tmp_path).exit_code == 1
    assert json.loads((tmp_path / "b.json").read_text())["findings"] == findings
    assert not (tmp_path / ".trueport").exists()


def test_a_sound_kernel_passes_on_each_example(tmp_path):
    ran = command(tmp_path, "--example", spec("by_name"), kernel="double")
    assert (ran.exit_code, "2 passed, 0 failed" in ran.output) == (0, True)
    assert list(tmp_path.iterdir()) == []


def test_classes_of_modules_get_the_same_weights(tmp_path):
    report = explore(spec("FewRows"), spec("Layer"), spec("example"), budget=5, keep=tmp_path)
    assert the_error(report).message.startswith("wrong whenever `x.shape[0]` is over 4")
    assert [Path(each).suffix for each in the_error(report).saved] == [".py", ".pt"]


@pytest.mark.parametrize(
    ("names", "more", "words"),
    [
        ({"kernel": "absent"}, [], "absent"),
        ({"reference": "nowhere.py:double"}, [], "nowhere.py"),
        ({"example": "no_such_module:example"}, [], "no_such_module"),
        ({"example": "broken"}, [], "broken: raised RuntimeError: no data"),
        ({"example": "double"}, [], "double: raised TypeError"),
        ({"reference": "picky"}, [], "the reference does not take the example"),
        ({"where": "never"}, [], "false for the example"),
        ({}, ["--overwrites", "scratch"], "scratch"),
        ({}, ["--pin", "scratch"], "scratch"),
        ({}, ["--precision", "half"], "half"),
        ({}, ["--budget", "-1"], "--budget"),
    ],
)
def test_bad_input_is_named_in_one_line(tmp_path, names, more, words):
    with pytest.raises(InputError, match=words) as raised:
        command(tmp_path, *more, **names)
    assert "\n" not in str(raised.value)


def test_bad_input_is_status_2(tmp_path):
    ran = command(tmp_path, "--budget", -1, run=trueport)
    assert (ran.returncode, ran.stderr) == (
        2,
        "error: --budget: must be a whole number, 0 or more, not -1\n",
    )


def test_check_searches_from_its_cases_and_resumes(tmp_path):
    cases = write_cases(tmp_path / "a.json", *(case("double", tensor([n, 8])) for n in (2, 4)))
    options = {"kernel": spec("first_block"), "reference": spec("double"), "budget": 10}
    assert errors(check(cases, **options)) == []
    options |= {"explore": True, "shrink": tmp_path / "kept", "journal": tmp_path / "journal"}
    report = check(cases, **options)
    assert "is over 8" in the_error(report).message
    assert [each.status for each in report.results] == ["passed", "failed"]
    script = Path(the_error(report).saved[0])
    script.unlink()
    assert check(cases, **options, resume=True).findings == report.findings
    assert not script.exists()  # the search was not made again


def test_sweep_searches_from_an_operators_samples():
    report = sweep(["aten::add.Tensor"], dtypes=["fp32"], calls=1, explore=True, budget=10)
    assert errors(report) == []
    assert "other inputs were tried on 1 operator" in coverage(report)
