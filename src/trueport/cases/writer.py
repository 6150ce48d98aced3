"""Cases as the JSON that the reader takes."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from trueport.cases.model import Argument, Case, Descriptor
from trueport.cases.ranges import Absent, Choice, Normal, Range, Uniform
from trueport.report.files import replacing

Written = dict[str, Any]

_PLAIN_KEYS = {"name", "aclnn_name", "api_type", "outputs", "backward", "expected_error_msg"}


def write_cases(path: Path, cases: Iterable[Written]) -> None:
    """One case to a line."""
    with replacing(path) as file:
        file.write("[\n" + ",\n".join(json.dumps(case) for case in cases) + "\n]\n")


def spell_case(case: Case) -> Written:
    written = {"id": case.id} | case.model_dump(
        mode="json",
        include={*_PLAIN_KEYS, "default_seed", "origin"},
        exclude_defaults=True,
        by_alias=True,
    )
    written["inputs"] = [_argument(each) for each in case.inputs]
    if case.method_inputs:
        written["method_inputs"] = [_argument(each) for each in case.method_inputs]
    if case.tensor_input:
        written["tensor_input"] = _argument(case.tensor_input)
    if case.standard.name != "default":
        written["standard"] = {"acc": {case.standard.name: case.standard.options}}
    return written


def spell_for_plugins(case: Case) -> Written:
    """In ATK's own spelling, where `outputs` is one position or one name."""
    standard = case.standard
    accuracy = {standard.name: standard.options} if standard.options else standard.name
    outputs = case.outputs[0] if len(case.outputs) == 1 else ",".join(map(str, case.outputs))
    changes = {"outputs": outputs if case.outputs else None, "standard": {"acc": accuracy}}
    return spell_case(case) | changes


def spell_number(number: Any) -> Any:
    """JSON has no NaN or infinity."""
    return str(number) if isinstance(number, float) and not math.isfinite(number) else number


def spell_range(values: Range) -> Any:
    match values:
        case Uniform(low, high, False, False):
            return [spell_number(low), spell_number(high)]
        case Uniform(low, high, low_open, high_open):
            return f"{'[('[low_open]}{low!r}, {high!r}{'])'[high_open]}"
        case Normal(mean, std):
            return {"name": "nd", "mean": list(mean), "std": list(std)}
        case Choice(items):  # a list of two would be a range
            return [spell_number(item) for item in items * (2 if len(items) == 2 else 1)]
    return "default" if isinstance(values, Absent) else "null"


def _argument(argument: Argument) -> Written | list[Written]:
    members = [_descriptor(member) for member in argument.members]
    return members if argument.is_sequence else members[0]


def _descriptor(descriptor: Descriptor) -> Written:
    keys = {"name", "type", "dtype", "shape", "backward"}
    written = descriptor.model_dump(mode="json", include=keys, exclude_defaults=True)
    written["range_values"] = spell_range(descriptor.range_values)
    if recorded := descriptor.recorded:
        extras = recorded.model_dump(mode="json", exclude={"values"}, exclude_defaults=True)
        if recorded.values is not None:
            extras["values"] = [spell_number(each) for each in recorded.values]
        written["trueport"] = extras
    return written
