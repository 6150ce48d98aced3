"""Options from pyproject.toml."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from trueport.cli import app, check
from trueport.errors import InputError
from trueport.report import Finding, Report

PROJECT = """
[tool.trueport.check]
cases = ["tests/add.json"]
kernel = "src/ops.py:add"
load = ["my.ops", "build/lib.so"]
probes = ["values", "memory"]
max-memory = "1GiB"
seed = 3
time = true
"""


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    """Returns what `check` was called with, and what was printed."""
    (tmp_path / "sub").mkdir()
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path / "sub")
    seen = {}

    def spy(cases, **options):
        seen.update(options, cases=cases)
        fault = Finding(
            code="c", severity="error", subject="s", message="", repeat="trueport check"
        )
        return Report(findings=[fault])

    def invoke(text, *words):
        (tmp_path / "pyproject.toml").write_text(text, "utf-8-sig", newline="\r\n")
        return seen, CliRunner().invoke(app, words, catch_exceptions=False).output

    monkeypatch.setattr(check, "check", spy)
    return invoke


def test_defaults_apply_from_a_subfolder_and_flags_win(invoke):
    seen, shown = invoke(PROJECT, "check", "--seed", "0")
    assert (seen["cases"], seen["kernel"]) == ([Path("../tests/add.json")], "../src/ops.py:add")
    assert (seen["load"], seen["probes"]) == (["my.ops", "../build/lib.so"], ["values", "memory"])
    assert (seen["max_memory"], seen["seed"], seen["time"]) == (1 << 30, 0, True)
    assert "defaults from ../pyproject.toml" in shown
    assert "trueport --isolated check" in shown


def test_isolated_ignores_them(invoke):
    assert invoke(PROJECT, "--isolated", "check", "a.json")[0]["kernel"] is None


def test_a_file_outside_the_repository_is_not_read(invoke):
    Path(".git").mkdir()
    assert invoke(PROJECT, "check", "a.json")[0]["kernel"] is None


def test_a_command_of_a_group(invoke):
    Path("ops.txt").write_text("f(Tensor x) -> Tensor(a)")
    assert (
        "my::f"
        in invoke("[tool.trueport.layer.lint]\nnamespace='my'", "layer", "lint", "ops.txt")[1]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.trueport]\nseed = 1", "tool.trueport.seed: no such command"),
        ("[tool.trueport.check]\nsead = 1", "check.sead: no such option"),
        ("[tool.trueport.check]\nseed = {a = 1}", "must be text"),
        ("[tool.trueport]\ncheck = 1", "must be a table"),
        ("[tool.trueport", "--isolated ignores"),
    ],
)
def test_a_mistake_is_named(invoke, text, message):
    with pytest.raises(InputError, match=message):
        invoke(text, "check", "a.json")
