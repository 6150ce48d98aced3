"""The reference of commands, functions and codes is generated. `make docs` rewrites it."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import pytest
import typer
from typer.main import get_command

from trueport.layer import codes as layer_codes
from trueport.report.codes import Code

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def generate():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "docs/generate.py")))


@pytest.fixture(scope="module")
def pages(generate):
    return generate.pages()


def test_the_manual_is_up_to_date(generate, pages):
    stale = [name for name in pages if (generate.REFERENCE / name).read_text() != pages[name]]
    assert not stale, "run `make docs`"


def test_it_has_every_code_that_a_command_can_give(pages):
    listed = {code for text in pages.values() for code in re.findall(r"### `([\w-]+)`", text)}
    source = "".join(each.read_text() for each in (ROOT / "src").rglob("*.py"))
    defined = set(re.findall(r'"([\w-]+)[^"]*": Code\(', source))
    assert {"wrong-values", "stale-cache"} <= defined <= listed


def test_it_has_all_that_has_been_offered(pages):
    sections = dict(re.findall(r"^## `(.*?)`(.*?)(?=^## )", pages["commands.md"], re.S | re.M))
    for line in (ROOT / "tests/stored/interface.txt").read_text().splitlines():
        title, _, parts = line.partition(" =")
        if title.startswith("trueport."):
            package, name, *_ = title.split(".")[1:]
            assert f"### `{package}.{name}`" in pages["api.md"]
        elif parts and title != "trueport":
            section = sections[title.removeprefix("trueport ")]
            assert set(parts.split()) <= set(re.findall(r"-[\w-]+", section)), title


def test_a_new_command_needs_no_listing(generate):
    app = typer.Typer(add_completion=False)
    app.callback()(lambda: None)

    @app.command()
    def shrink(by: Annotated[int, typer.Option(metavar="N", help="Rows | columns.")] = 3):
        """Make it smaller."""

    text = generate.commands_page(get_command(app))
    assert "## `shrink`\n\nMake it smaller." in text
    assert "| `--by N` | Rows \\| columns. | `3` |" in text


def test_a_new_code_or_table_needs_no_listing(generate, monkeypatch):
    monkeypatch.setitem(layer_codes.LINT, "new-code", Code("note", "It is new.", fix="Wait."))
    found = {**generate.tables(), "other.CODES": {"newer": Code("error", "So is this.")}}
    pages = generate.findings_pages(found)
    assert "`new-code`\n\n**Note.** It is new.\n\n- **Fix:** Wait." in pages["layer-findings.md"]
    assert "## `other`\n\n### `newer`" in pages["onnx-findings.md"]
