"""Reading an ATK case file. Every refusal names the file, the case and the field."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from trueport.cases import json_array
from trueport.cases.model import Case
from trueport.errors import InputError


def read_cases(path: Path) -> Iterator[Case]:
    place = ""
    try:
        with path.open("rb") as binary:
            text = io.TextIOWrapper(binary, json.detect_encoding(binary.peek(4)))
            for position, written in enumerate(json_array.items(text)):
                case = validate_case(path, position, written)
                place = f"after case {case.id}: "
                yield case
    except json_array.MalformedError as error:
        raise InputError(f"{path}: {place}{error}") from None
    except UnicodeError:
        raise InputError(f"{path}: not Unicode text; save it as UTF-8 JSON") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def validate_case(path: Path, position: int, written: Any) -> Case:
    try:
        return Case.model_validate(written)
    except ValidationError as error:
        first = error.errors()[0]
        has_id = isinstance(written, dict) and isinstance(written.get("id"), int)
        case = f"case {written['id']}" if has_id else f"item {position + 1}"
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "missing":
            problem = "missing"
        elif first["type"] != "value_error":
            problem += f", not {json.dumps(first['input'])[:40]}"
        parts = [str(path), case, _field(first["loc"], written), problem]
        raise InputError(": ".join(filter(None, parts))) from None


def _field(location: tuple[int | str, ...], written: Any) -> str:
    """A validation error's location as it stands in the file, such as `inputs[0].dtype`."""
    field = ""
    for step in location:
        if isinstance(step, int) and isinstance(written, list):
            field, written = f"{field}[{step}]", written[step] if step < len(written) else None
        elif isinstance(step, str) and isinstance(written, dict) and step != "members":
            field, written = f"{field}.{step}", written.get(step)
    return field.lstrip(".")
