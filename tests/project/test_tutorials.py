"""Each tutorial is followed as a reader would, in an empty folder. Its blocks are the steps:

    sh        installs. Only the heavy test runs it, on a wheel and in a new environment.
    python    is saved under the name in its first line, `# name.py`.
    diff      edits the file in its first line, `--- name.py`. `@@` parts one change from the next.
    console   runs what follows `$`, which must print the rest. The status must be 1 if that
              shows an error, and else 0.

In what is printed, `...` stands for any text in a line, or by itself for any lines. Blank lines do
not count. Numbers may be 5% off, as they move with the processor and the versions.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NUMBER = r"(-?\d+(?:,\d{3})*(?:\.\d+)?)"

each_tutorial = pytest.mark.parametrize(
    "page", sorted((ROOT / "docs/tutorials").glob("*.md")), ids=lambda page: page.stem
)


def fits(shown, printed):
    pattern, numbers = "", []
    for line in filter(str.strip, shown.splitlines()):
        if line.strip() == "...":
            pattern += r"(?:.*\n)*?"
            continue
        for at, part in enumerate(re.split(NUMBER, line)):
            pattern += NUMBER if at % 2 else ".*?".join(map(re.escape, part.split("...")))
        pattern, numbers = pattern + "\n", numbers + re.findall(NUMBER, line)
    found = re.fullmatch(pattern, "".join(f"{x}\n" for x in printed.splitlines() if x.strip()))
    return bool(found) and values(found.groups()) == pytest.approx(values(numbers), rel=0.05)


def values(numbers):
    return [float(each.replace(",", "")) for each in numbers]


def patched(text, diff):
    for change in diff.split("@@\n"):
        lines = change.splitlines(keepends=True)
        old, new = ("".join(x[1:] for x in lines if x[0] in signs) for signs in (" -", " +"))
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


def steps(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def shell(command, folder, **environment):
    env = {**os.environ, **environment}
    return subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)


def follow(page, folder, programs):
    """Does each step after the install, with the `programs` of that environment."""
    (first, _), *others = steps(page)
    assert first == "sh"
    for language, block in others:
        head, _, rest = block.partition("\n")
        if language == "python":
            (folder / head.removeprefix("# ")).write_text(block)
        elif language == "diff":
            file = folder / head.removeprefix("--- ")
            file.write_text(patched(file.read_text(), rest))
        else:
            assert (language, head[:2]) == ("console", "$ ")
            run = shell(head[2:], folder, PATH=f"{programs}{os.pathsep}{os.defpath}")
            printed = run.stdout or run.stderr  # a slow run also tells stderr of its progress
            assert fits(rest, printed), f"{head}\n{printed}"
            fails = re.search(r"^(error |\w+Error: )", rest, re.MULTILINE)
            assert run.returncode == bool(fails), f"{head}\n{run.stderr}"


@each_tutorial
def test_tutorial(page, tmp_path):
    follow(page, tmp_path, Path(sys.executable).parent)


@pytest.mark.heavy
@each_tutorial
def test_tutorial_from_a_wheel(page, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    build = [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path / "wheel", ROOT]
    subprocess.run(build, check=True)
    (wheel,) = (tmp_path / "wheel").glob("*.whl")
    install = steps(page)[0][1].replace("/path/to/trueport", str(wheel))
    if "[triton]" in install:  # the version whose numbers the page shows
        install = install.replace("pip install", "pip install torch==2.13.0\npip install")
    (folder := tmp_path / "reader").mkdir()
    run = shell(f"set -e\n{install}", folder)
    assert run.returncode == 0, run.stderr
    follow(page, folder, folder / ".venv/bin")


@pytest.mark.parametrize(
    ("printed", "verdict"),
    [
        ("error a\n\ncosine 0.84 of 1,000, or so\nx\ny\n1 failed", True),
        ("error a\ncosine 0.85 of 1,010\n1 failed", True),
        ("error a\ncosine 0.99 of 1,000\n1 failed", False),
        ("error a\ncosine 0.84 of 1,000\n2 failed", False),
        ("error b\ncosine 0.84 of 1,000\n1 failed", False),
        ("error a\nwarning\ncosine 0.84 of 1,000\n1 failed", False),
        ("error a\ncosine 0.84 of 1,000\n1 failed\nTraceback", False),
    ],
)
def test_only_the_numbers_are_loose(printed, verdict):
    assert fits("error a\ncosine 0.84 of 1,000...\n  ...\n1 failed\n", printed) == verdict
