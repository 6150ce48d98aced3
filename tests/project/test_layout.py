"""Rules for the source that no linter holds."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src/trueport"
BROAD = {"Exception", "BaseException"}


def names_in(node):
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def drops_any_error(node):
    if isinstance(node, ast.Call) and names_in(node.func) == {"suppress"}:
        return bool(names_in(node) & BROAD)
    if not isinstance(node, ast.ExceptHandler) or (node.type and not names_in(node.type) & BROAD):
        return False
    passes_it_on = any(isinstance(each, ast.Raise) for each in ast.walk(node))
    return not (passes_it_on or names_in(node) & {node.name, "traceback"})


def test_no_folder_has_more_than_18_children():
    folders = [SOURCE, ROOT / "tests", *SOURCE.rglob("*"), *(ROOT / "tests").rglob("*")]
    sizes = {
        str(folder): sum(not child.name.startswith(("__", ".")) for child in folder.iterdir())
        for folder in folders
        if folder.is_dir() and folder.name != "__pycache__"
    }
    assert {name: size for name, size in sizes.items() if size > 18} == {}


def test_no_exception_is_dropped_in_silence():
    assert any(map(drops_any_error, ast.walk(ast.parse("try: f()\nexcept Exception: pass"))))
    places = [
        f"{file}:{node.lineno}"
        for file in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if drops_any_error(node)
    ]
    assert places == []


def test_the_files_that_the_architecture_page_names_exist():
    folders = SOURCE, ROOT / "tests", ROOT / "docs"
    files = [str(each) for folder in folders for each in folder.rglob("*.py")]
    named = set(
        re.findall(r"`(?:\.\./)?([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    )
    assert named
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []
