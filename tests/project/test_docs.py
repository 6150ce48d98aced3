"""The manual's links lead somewhere, its commands exist, and its examples run."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from int8_networks import resnet
from int8_support import picture
from typer.main import get_command
from typer.testing import CliRunner

from trueport import int8
from trueport.cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# test_tutorials.py follows the tutorials, and the API's blocks are only signatures.
GUIDES = [each for each in PAGES if each.parent.name != "tutorials" and each.name != "api.md"]
# These need a device, a cluster, a library, real data or minutes, so they are only parsed.
ONLY_PARSED = re.compile(
    r"--backend (cuda|npu|onnx)|--ray|--load(_data| \S+\.so)|^sweep(?! --op gelu\.out)"
    r"|resnet50|gpt2|pasted\.md --preprocess|runs/"
)
NOT_RUN = re.compile(r"fbgemm|install\(\"_C|bert\.onnx")


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    """The words after `trueport`, and the lines that the page shows it printing."""
    for block in blocks(page, "sh|console"):
        folder = re.search(r"^cd (\S+)", block, re.MULTILINE)
        shown = block.splitlines()[1:] if block.startswith("$ ") else []
        for line in re.findall(r"^(?:\$ |\w+=\S+ )?trueport (.*)", block, re.MULTILINE):
            yield folder[1] if folder else ".", shlex.split(line, comments=True), shown


def runnable(page):
    return [each for each in commands(page) if not ONLY_PARSED.search(" ".join(each[1]))]


def examples(page):
    return [each for each in blocks(page, "python") if not NOT_RUN.search(each)]


def pages_with(parts, pages=GUIDES):
    chosen = [*filter(parts, pages)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: str(page.relative_to(ROOT)))


def links(page):
    """The file and the anchor of each, but for those to the web."""
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As a repository's host makes them. test_site.py checks those of the site."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """Small stand-ins for what the examples take to be the reader's own."""
    home = tmp_path_factory.mktemp("reader")
    shutil.copytree(ROOT / "examples", home / "examples")
    shutil.copy(ROOT / "examples/add.json", home / "cases.json")
    shutil.copy(ROOT / "examples/atk/plugins.py", home / "executor.py")
    for name in ("ops.py", "my_ops.py"):
        (home / name).write_text("def f(x, y):\n    return x + y\n\nrms_norm = f")
    (home / "train.py").write_text("import torch\ntorch.ones(3).sin()")
    (home / "csrc").mkdir()
    bindings = 'TORCH_LIBRARY(_C, m) { m.def("f_(Tensor(a!) x) -> ()"); }'
    (home / "csrc/bindings.cpp").write_text(bindings)
    (home / "ops.txt").write_text(
        "my::lookup_(Tensor(a!) x) -> ()\nmy::indices(Tensor(a) x) -> Tensor(a)"
    )
    for at, folder in enumerate(("images", "other-images", "part1", "part2")):
        (home / folder).mkdir()
        for number in range(16):
            picture(16, 16, seed=16 * at + number).save(home / folder / f"{number}.png")
    model, cache = resnet(home), home / "model.cache"
    int8.calibrate(model, home / "images", cache, preprocess="imagenet")
    int8.convert(cache, home / "calibration.json", to="ort-json")
    for name in ("good.cache", "bad.cache", "pasted.md"):
        shutil.copy(cache, home / name)
    for name in ("model.int8.onnx", "qat.onnx"):
        int8.quantize(model, home / name, ranges=cache)
    return home


@pages_with(lambda page: any(links(page)), PAGES)
def test_links(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_index_leads_to_every_page():
    index = ROOT / "docs/index.md"
    assert {index, *(target for target, _ in links(index))} == {*PAGES[1:]}


def test_the_files_that_are_named_exist():
    name = re.compile(r"(?<![\w/])(?:docs|examples|benchmarks|src|tests)/[\w/-]+\.(?:md|py|cpp)\b")
    texts = (each.read_text() for each in (*PAGES, *(ROOT / "src").rglob("*.py")))
    named = {path for text in texts for path in name.findall(text)}
    assert "docs/reference/accuracy.md" in named
    assert [path for path in named if not (ROOT / path).exists()] == []


@pages_with(lambda page: any(commands(page)))
def test_commands_parse(page):
    for _, words, _ in commands(page):
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert command.make_context("trueport", words).params


@pages_with(runnable)
def test_commands_run(page, readers_files, tmp_path, monkeypatch):
    shutil.copytree(readers_files, tmp_path, dirs_exist_ok=True)
    for folder, words, shown in runnable(page):
        monkeypatch.chdir(tmp_path / folder)
        run = CliRunner().invoke(app, words, catch_exceptions=False)
        assert run.exit_code == ("faulty" in str(words) or "error " in str(shown)), run.output
        for line in shown:
            assert line.removesuffix("...") in run.output


@pages_with(examples)
def test_python_runs(page, tmp_path, monkeypatch):
    """The examples have assertions of their own."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for example in examples(page):
        exec(example, names := {})
        for test in (each for key, each in names.items() if key.startswith("test_")):
            test()
