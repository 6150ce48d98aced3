"""A definition of FlashInfer-Bench or SOL-ExecBench and its workloads, as one statement."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from trueport.check.sources.generated.listing import stored
from trueport.check.sources.generated.listing.documents import (
    Definition,
    Heading,
    Problem,
    Stored,
    Trace,
    Variable,
    Workload,
    parsed,
)
from trueport.check.sources.generated.listing.files import files_in, problem_text
from trueport.check.sources.generated.submission import Statement
from trueport.errors import InputError, located

FORMAT = "flashinfer"
PROBLEM_FILE = "problem.json"
MOST_WORKLOADS = 1000
MOST_STORED_BYTES = 32 << 20  # for all of a problem's workloads


class _Line(NamedTuple):
    number: int
    workload: Workload
    is_bare: bool


def read_problem(name: str, path: Path) -> tuple[Definition, Statement]:
    text = problem_text(path)
    with located(path):
        definition = parsed(Definition, text)
    source = _workload_file(path, definition)
    if source and (lines := list(_lines(source, definition.name))):
        workloads, tensors = _with_stored(lines, definition, source)
        is_sol = lines[0].is_bare
    elif any(isinstance(axis, Variable) for axis in definition.axes.values()):
        raise InputError(f"{path}: it has no workload, beside it or in the data set's workloads/")
    else:
        workloads, tensors, is_sol = [Workload(axes={})], {}, path.name == "definition.json"
    problem = Problem(definition=definition, workloads=workloads, is_sol=is_sol)
    files = (PROBLEM_FILE, problem.model_dump_json().encode()), *tensors.items()
    return definition, Statement(name, FORMAT, files)


def _with_stored(
    lines: list[_Line], definition: Definition, path: Path
) -> tuple[list[Workload], dict[str, bytes]]:
    """The workloads whose stored inputs are within the limit, and those inputs."""
    workloads, tensors = [], dict[str, bytes]()
    for number, workload, _ in lines:
        with located(f"{path}:{number}"), suppress(stored.TooLarge):
            _check(workload, definition)
            tensors |= _take_stored(workload, definition, path, tensors)
            workloads.append(workload)
    if not workloads:
        limit = MOST_STORED_BYTES >> 20
        raise InputError(f"{path}: each workload's stored inputs are over the limit of {limit} MiB")
    return workloads, tensors


def _workload_file(path: Path, definition: Definition) -> Path | None:
    stems = definition.name, path.stem
    roots = [each.parent for each in path.absolute().parents if each.name == "definitions"]
    folders = [root / name for root in roots[:1] for name in ("workloads", "traces")]
    beside = path.with_suffix(".jsonl"), *(path.with_name(f"workload{s}.jsonl") for s in ("", "s"))
    in_data_set = (
        each
        for folder in folders
        if folder.is_dir()
        for each in files_in(folder, ".jsonl", deep=True)
        if each.stem in stems
    )
    return next(filter(Path.is_file, beside), None) or next(in_data_set, None)


def _lines(path: Path, name: str) -> Iterator[_Line]:
    """Each workload of the definition, once."""
    seen = set()
    for number, line in enumerate(problem_text(path).split("\n"), 1):
        if not line.strip():
            continue
        with located(f"{path}:{number}"):
            heading = parsed(Heading, line)
            if heading.definition not in (None, name):
                continue
            is_bare = heading.workload is None
            workload = parsed(Workload, line) if is_bare else parsed(Trace, line).workload
        if (key := workload.model_dump_json()) not in seen:
            seen.add(key)
            if len(seen) > MOST_WORKLOADS:
                raise InputError(f"{path}: it holds more than {MOST_WORKLOADS} workloads")
            yield _Line(number, workload, is_bare)


def _check(workload: Workload, definition: Definition) -> None:
    for name, axis in definition.axes.items():
        if isinstance(axis, Variable) and name not in workload.axes:
            raise InputError(f"the axis {name} has no value")
    for name, source in workload.inputs.items():
        if name not in definition.inputs:
            raise InputError(f"the definition has no input {name!r}")
        if source.type == "custom" and not definition.custom_inputs_entrypoint:
            raise InputError(f"{name} is custom, and there is no custom_inputs_entrypoint")


def _take_stored(
    workload: Workload, definition: Definition, beside: Path, taken: dict[str, bytes]
) -> dict[str, bytes]:
    """Its stored inputs, by the names that it is changed to refer to."""
    room, tensors = MOST_STORED_BYTES - sum(map(len, taken.values())), dict[str, bytes]()
    for name, source in workload.inputs.items():
        if isinstance(source, Stored):
            path, dtype = stored.find(source.path, beside), definition.inputs[name].dtype
            source.shape, data = stored.read_tensor(path, source.tensor_key, dtype, room)
            source.path = f"tensors/{len(taken) + len(tensors)}"
            tensors[source.path], room = data, room - len(data)
    return tensors
