"""Writing cases briefly, and examining one in the test's own process."""

import json
from dataclasses import dataclass
from pathlib import Path

from trueport.cases.model import Case
from trueport.check.examiner import Examiner
from trueport.check.messages import Observation, Subject, Task
from trueport.check.settings import Settings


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


def examine(written, kernel=None, reference=None, **settings):
    messages = []
    kernel, reference = (each and spec(each) for each in (kernel, reference))
    examiner = Examiner(Settings(kernel=kernel, reference=reference, **settings), messages.append)
    done = examiner.examine(Task(Path("cases.json"), Case.model_validate(written)))
    subject = next((each.name for each in messages if isinstance(each, Subject)), "")
    return Seen(
        subject,
        [each for each in messages if isinstance(each, Observation)],
        done.skipped,
        done.probes,
    )
