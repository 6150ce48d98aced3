"""Users' text stays text: in JUnit, on a terminal, and in generated C++ and Python."""

import ast
import io
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import torch
from report_support import AWKWARD, named_everywhere
from rich.console import Console
from support import attr, case, scripts_for, tensor, write_cases

from trueport.check.scripts.reproduction import variables
from trueport.errors import InputError
from trueport.layer import generate
from trueport.report.terminal import show
from trueport.report.text import printable

each_text = pytest.mark.parametrize("text", AWKWARD, ids=ascii)


@each_text
def test_in_junit(tmp_path, text):
    named_everywhere(text).write_junit(tmp_path / "r.xml")
    tree = ElementTree.parse(tmp_path / "r.xml")
    *_, test, failure = elements = list(tree.iter())
    assert len(elements) == 4
    assert test.get("classname") == failure.get("message") == failure.get("type") == printable(text)
    assert f"fix: {printable(text)}\n" in failure.text


@each_text
def test_on_a_terminal(text):
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=400)
    show(named_everywhere(text), console)
    shown = console.file.getvalue()
    assert all(line.isprintable() for line in shown.split("\n"))
    assert shown.count(printable(text)) == 10


@pytest.mark.parametrize(
    "command",
    [
        "trueport check x.cases.json --list",
        "trueport check x.cases.json --load broken.py",
        "pytest x.cases.json --trueport-load broken.py",
    ],
)
def test_in_what_a_command_prints(tmp_path, command):
    text = "\x1b[2J\x9b\u202e"
    write_cases(tmp_path / "x.cases.json", case(text, tensor([1])))
    (tmp_path / "broken.py").write_text(f"raise ValueError({text!a})")
    run = subprocess.run(
        [sys.executable, "-m", *command.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert printable(text) in run.stdout + run.stderr
    assert (run.stdout + run.stderr).replace("\n", "").isprintable()


def test_beyond_the_terminals_encoding(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (path := tmp_path / "c").write_bytes("TRT-8601-MinMaxCalibration\nzoë: 00000000".encode())
    command = [sys.executable, "-m", "trueport", "int8", "audit", path]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (r"zo\xeb" in run.stdout, run.stderr) == (True, "")


def code_of(layer):
    """What a compiler would see of it, after joining continued lines and dropping comments."""
    return re.sub(r"//.*", "", re.sub(r"(\\|\?\?/)[ \t]*\r?\n", "", layer.read_bytes().decode()))


@each_text
@pytest.mark.parametrize("typed", [False, True])
def test_a_default_changes_only_a_comment_of_a_layer(tmp_path, text, typed):
    def layer(default):
        quoted = re.sub(r'["\\]', r"\\\g<0>", default).replace("\n", r"\n").replace("\r", r"\r")
        quoted = quoted.replace("\0", "")  # which marks a file as binary
        (source := tmp_path / "ops.txt").write_text(f'ns::f(Tensor! x, str s="{quoted}") -> ()')
        generate([source], tmp_path / "layer.cpp", typed=typed)
        assert (tmp_path / "layer.cpp").read_text().replace("\n", "").isprintable()
        return code_of(tmp_path / "layer.cpp")

    assert layer(text) == layer("plain")


@pytest.mark.parametrize("text", AWKWARD[:-1], ids=ascii)
@pytest.mark.parametrize("place", ["namespace", "type", "operator", "overload", "argument"])
def test_a_name_that_is_none_reaches_no_layer(tmp_path, text, place):
    parts = {"namespace": "ns", "type": "int", "operator": "f", "overload": "o", "argument": "x"}
    parts[place] = text
    schema = "{operator}.{overload}(Tensor! {argument}, int n) -> ()".format(**parts)
    (source := tmp_path / "ops.txt").write_text(schema)
    choices = {"namespace": parts["namespace"], "options": {"*": f"type:n:{parts['type']}"}}
    with pytest.raises(InputError):
        generate([source], tmp_path / "layer.cpp", typed=True, **choices)
    assert not (tmp_path / "layer.cpp").exists()


def wrong(*values, **options):
    return (*values, *options.values())[0].add_(1)


def right(*values, **options):
    return (*values, *options.values())[0].clone()


def script_for(text):
    written = case("copy", tensor([3], name=text), attr(text, f"{text}?"))
    return scripts_for(written, "undeclared-write", wrong, right)[0]


@each_text
def test_in_a_shrunk_script(monkeypatch, text):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    # As bytes, so that a comment that names an encoding has its effect.
    tree, plain = (ast.parse(script_for(each).encode()) for each in (text, "a name"))
    assert printable(text)[:6] in script_for(text).partition("import")[0]
    assert len(tree.body) == len(plain.body)
    assert text in [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    with torch.random.fork_rng(), pytest.raises(AssertionError, match="has changed"):
        exec(compile(tree, "script", "exec"), {})


def test_a_scripts_variables_differ_from_each_other_and_from_its_own():
    names = variables(["tensor_1", "!", "complex", "x", "x_buffer", "self", "tensor_5"])
    assert len({*names, *(f"{name}_buffer" for name in names), "complex"}) == 2 * len(names) + 1
