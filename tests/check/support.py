"""Writing cases briefly, examining one in the test's own process, and running the command."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

from typer.testing import CliRunner

from trueport.backends.base import Backend
from trueport.backports import chdir
from trueport.cases.model import Case
from trueport.check import sources
from trueport.check.messages import Task
from trueport.check.settings import Settings
from trueport.check.sources.case.tasks import case_task
from trueport.check.standards import Standard
from trueport.check.trial.call import Setup
from trueport.check.trial.trial import Trial
from trueport.check.workers.in_process import InProcessPool
from trueport.check.workers.runner import Runner
from trueport.cli import app

ROOT = Path(__file__).parents[2]
KERNELS = Path(__file__).with_name("kernels")
TRUEPORT = [sys.executable, "-m", "trueport"]


def trueport(*words, cwd=ROOT):
    return subprocess.run([*TRUEPORT, *map(str, words)], cwd=cwd, capture_output=True, text=True)


def trueport_here(*words, cwd=ROOT):
    """Where a test does not need the command's own process."""
    with chdir(cwd):
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def tensor(shape, dtype="fp32", values=(-3, 3), **more):
    values = list(values) if isinstance(values, tuple) else values
    return {"type": "tensor", "dtype": dtype, "shape": shape, "range_values": values, **more}


def attr(value, name=""):
    if isinstance(value, list):
        return [attr(member, name) | {"type": "attrs"} for member in value]
    dtype = {bool: "bool", int: "int", float: "fp64", str: "string"}[type(value)]
    return {"type": "attr", "dtype": dtype, "range_values": value, "name": name}


def case(name, *inputs, **more):
    return {"id": 0, "name": name, "inputs": list(inputs), **more}


def write_cases(path, *cases):
    path.write_text(json.dumps([each | {"id": number} for number, each in enumerate(cases)]))
    return path


@dataclass
class Seen:
    subject: str
    observations: list
    skipped: bool
    probes: tuple = ()

    def codes(self, *severities):
        wanted = severities or ("error", "warning")
        return {each.code for each in self.observations if each.severity in wanted}

    def the(self, code):
        (found,) = [each for each in self.observations if each.code == code]
        return found


def spec(function):
    return function if isinstance(function, str) else f"{function.__module__}:{function.__name__}"


def outcome_of(written, kernel=None, reference=None, source=sources.CASE, task=(), **settings):
    """`task` holds further fields of the task."""
    kernel, reference = (each and spec(each) for each in (kernel, reference))
    runner = Runner(InProcessPool(), Settings(kernel=kernel, reference=reference, **settings))
    plain = case_task(Path("cases.json"), Case.model_validate(written), source=source)
    return runner.run_one(replace(plain, **dict(task)))


def examine(written, kernel=None, reference=None, **settings):
    outcome = outcome_of(written, kernel, reference, **settings)
    return Seen(outcome.subject, outcome.observations, outcome.skipped, outcome.probes)


def tried(kernel, reference, *args, **settings):
    """What the probes see in one call, as a test has it."""
    task = Task(sources.EXAMPLE, (kernel, reference, args, {}))
    outcome = Runner(InProcessPool(), Settings(**settings)).run_one(task)
    return Seen(outcome.subject, outcome.observations, outcome.skipped, outcome.probes)


def trial_of(problem, is_brief=False, **setup):
    """After its first call."""
    trial = Trial(problem, Backend(), Standard(), {}, lambda message: None)
    trial.is_brief, trial.setup = is_brief, Setup(**setup)
    trial.begin(problem.arguments.tensors)
    return trial


def scripts_for(written, code, kernel, reference=None):
    return outcome_of(written, kernel, reference, task={"script_for": code}).all_of(str)
