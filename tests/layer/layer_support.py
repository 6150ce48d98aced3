import shutil
import subprocess
from pathlib import Path

import pytest
import torch

HERE = Path(__file__).parent
EXTENSION = HERE / "extension.cpp"
CHOICES = {
    "exclude": ["excluded_"],
    "options": {
        "frozen": "non-differentiable",
        "pairs": "changes-dtype",
        "composite": "fallthrough",
        "undeclared": "writes:y",
        "shorten_": "const-ref",
    },
}


def build(source, *flags):
    """Compile a file against the installed torch, and return the shared library."""
    if not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    root, library = Path(torch.__file__).parent, source.with_suffix(".so")
    command = ["c++", "-std=c++20", "-shared", "-fPIC", "-Wall", "-Werror", *flags]
    command += ["-isystem", root / "include", source, "-o", library, f"-L{root / 'lib'}"]
    run = subprocess.run([*command, "-lc10", "-ltorch_cpu"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[:6000]
    return library


def write(folder, text, name="schemas.txt"):
    path = folder / name
    path.write_text(text)
    return path


def codes(report, *severities):
    wanted = severities or ("error", "warning")
    return sorted((f.code, f.subject) for f in report.findings if f.severity in wanted)
