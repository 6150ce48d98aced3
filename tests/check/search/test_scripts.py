"""Each saved script runs in a process of its own, in another folder."""

import functools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from exploring import double, drops_the_tail, errors, randn, search

X = randn(4, 8)
WIDTH = 8
_factors = {}


# Importing torch takes longer than all else, so each script gets a fork of one new interpreter.
SERVER = """
import os, runpy, sys, torch
torch.testing.assert_close(torch.ones(1), torch.ones(1))
for line in sys.stdin:
    if not os.fork():
        os.dup2(os.open("output", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1), os.dup2(1, 2)
        try:
            runpy.run_path(line.strip(), run_name="__main__")
        except BaseException as error:
            print(repr(error), "trueport" in sys.modules, flush=True)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Gives what a script has raised and whether it imported trueport, or else its status."""
    folder, pipe = tmp_path_factory.mktemp("elsewhere"), subprocess.PIPE
    command = [sys.executable, "-c", SERVER]

    def run(script):
        assert "import trueport" not in Path(script).read_text()
        print(script, file=server.stdin, flush=True)
        return int(server.stdout.readline()) or (folder / "output").read_text().strip()

    with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, text=True) as server:
        yield run
        server.stdin.close()


def cut(x, width):
    return 2 * x * (torch.arange(x.shape[-1]) < width)


def closure(limit):
    def kernel(x):
        return cut(x, int(limit))

    return kernel


class Affine(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.linspace(1, 2, 8))

    def forward(self, x):
        return x * self.gain


class ShortBatches(Affine):
    def forward(self, x):
        return x * self.gain if len(x) <= 4 else x.clone()


def two_steps(x, out):
    return out.zero_().add_(x, alpha=2)


def cached(x, factor=2.0):
    return x * _factors.setdefault("factor", factor)


class Doubling(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x * 2)
    backward = staticmethod(lambda context, incoming: cut(incoming, WIDTH))


CALLS = {
    "importable": ("wrong-values", drops_the_tail, double, X),
    "lambda": ("wrong-values", lambda x: cut(x, WIDTH), lambda x: x + x, X),
    "closure": ("wrong-values", closure(torch.tensor(8)), double, X),
    "partial": ("wrong-values", functools.partial(cut, width=8), double, X),
    "module": ("wrong-values", ShortBatches(), Affine(), X),
    "aliasing": (
        "wrong-when-aliased",
        two_steps,
        lambda x, out: out.copy_(x + x),
        *(X, torch.zeros(4, 8)),
    ),
    "cache": ("stateful", cached, lambda x, factor=2.0: x * factor, X),
    "gradient": ("wrong-gradient", Doubling.apply, double, randn(4, 8).requires_grad_()),
}


def saved(code, *call, folder):
    budget = 5 if code in ("wrong-values", "wrong-gradient") else 20
    (error, *_) = [
        each for each in errors(search(*call, keep=folder, budget=budget)) if each.code == code
    ]
    return error.saved[0]


@pytest.mark.parametrize("name", CALLS)
def test_a_script_fails_by_its_assertion(name, run, tmp_path):
    assert run(saved(*CALLS[name], folder=tmp_path)).startswith("AssertionError(")


def test_the_script_of_a_crash_crashes(run, tmp_path):
    def dies(x):
        if x.shape[-1] == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return x + x

    assert run(saved("crash", dies, double, torch.ones(2), folder=tmp_path)) == -signal.SIGKILL


PROGRAM = """
import torch
from torch import nn
from trueport.testing import explore

torch.testing.assert_close(torch.ones(1), torch.ones(1))  # imports once, for all workers
WIDTH = 8
x = object()  # it cannot be spelled, and need not be

def cut(x: torch.Tensor, width=WIDTH) -> torch.Tensor:
    return 2 * x * (torch.arange(x.shape[-1]) < width)

class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return cut(x)

@torch.no_grad()
def decorated(x):
    return Doubling.apply(x)

class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.after = nn.Identity()

    def forward(self, x):
        return self.after(cut(x))

for kernel in (decorated, Layer()):
    report = explore(kernel, lambda x: x + x, torch.ones(8), budget=4, raise_exception=False)
    print(report.findings[0].saved[0])
"""


def test_what_a_program_defines_is_defined_in_its_script(run, tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    printed = subprocess.check_output([sys.executable, program], cwd=tmp_path, text=True)
    program.unlink()
    first, second = (run(tmp_path / each) for each in printed.split())
    assert first.startswith("AssertionError(")
    assert second.startswith("AssertionError(")
    assert first.endswith(") False")
    assert (tmp_path / ".trueport/.gitignore").read_text() == "*\n"
