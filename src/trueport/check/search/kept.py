"""What a search leaves in its folder: the failures to try first next time, and their scripts."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trueport.check.search.requests import Script
from trueport.check.search.space import REDRAWN, THOROUGH, Space, Variation
from trueport.errors import InputError, reading
from trueport.report.files import read_within, replacing

FORMAT = 1

_MOST_BYTES = 1 << 20
_MOST_SIZE = 1 << 20  # of a dimension


@dataclass(frozen=True)
class _Call:
    sizes: dict[str, int]
    changes: list[tuple[str, str, Any]]
    seed: int


@dataclass(frozen=True)
class _File:
    format: int
    failures: list[list[_Call]]  # each with the calls that must come before it


class Kept:
    """For one kernel, reference and example."""

    def __init__(self, folder: Path, subject: str, example: int, space: Space) -> None:
        self._folder, self._space = folder, space
        # Tests of two lambdas, or of two scalars, would otherwise erase each other's failures.
        owner = f"{space.fingerprint} {example} {os.environ.get('PYTEST_CURRENT_TEST', '')}"
        digest = hashlib.sha256(owner.encode(errors="replace")).hexdigest()[:8]
        self._stem = f"{_plain(subject)[-60:]}_{digest}"
        self._file = folder / f"{self._stem}.json"

    def read(self) -> list[list[Variation]]:
        """Those that still make sense. Raises InputError for a file that is not ours."""
        if not os.access(self._file, os.F_OK):  # `exists` raises for a folder that is closed
            return []
        from pydantic import TypeAdapter

        with reading(self._file):
            try:
                written = json.loads(read_within(self._file, _MOST_BYTES, "a file of failures"))
                if isinstance(written, dict) and written.get("format", FORMAT) != FORMAT:
                    raise InputError(f"has format {written['format']!r:.20}, not {FORMAT}")
                failures = TypeAdapter(_File).validate_python(written).failures
            except (ValueError, RecursionError):
                raise InputError("not a file of kept failures; mend or delete it") from None
        return [list(filter(None, map(self._variation, calls))) for calls in failures]

    def write(self, failures: Sequence[Sequence[Variation]]) -> None:
        """In place of the earlier ones, whose scripts go too."""
        if failures:
            self._make_folder()
            written = [[self._spelled(each) for each in calls] for calls in failures]
            with replacing(self._file) as file:
                file.write(json.dumps({"format": FORMAT, "failures": written}) + "\n")
        for stale in self._folder.glob(f"{self._stem}*"):
            if stale.suffix in (".py", ".pt") or (stale == self._file and not failures):
                stale.unlink(missing_ok=True)

    def save(self, script: Script, name: str) -> tuple[str, ...]:
        self._make_folder()
        path = self._folder / f"{self._stem}_{_plain(name)[:60]}.py"
        with replacing(path) as file:
            file.write(script.text)
        if not script.data:
            return (str(path),)
        path.with_suffix(".pt").write_bytes(script.data)
        return str(path), str(path.with_suffix(".pt"))

    def _make_folder(self) -> None:
        if not self._folder.is_dir():
            self._folder.mkdir(parents=True, exist_ok=True)
            if self._folder.name.startswith("."):
                (self._folder / ".gitignore").write_text("*\n")

    def _spelled(self, variation: Variation) -> dict[str, Any]:
        names = (each.name for each in self._space.dimensions)
        return {
            "sizes": dict(zip(names, variation.sizes, strict=True)),
            "changes": [[each.kind, each.target, each.value] for each in variation.changes],
            "seed": variation.seed,
        }

    def _variation(self, call: _Call) -> Variation | None:
        known = {
            json.dumps([each.kind, each.target, each.value]): each
            for each in (*self._space.changes, THOROUGH, REDRAWN)
        }
        changes = [known.get(json.dumps(each)) for each in call.changes]
        sizes = tuple(call.sizes.get(each.name, each.size) for each in self._space.dimensions)
        if (
            None in changes
            or min(sizes, default=0) < 0
            or self._space.elements(sizes) > _MOST_SIZE << 6
        ):
            return None
        return Variation(sizes, seed=call.seed).with_changes(filter(None, changes))


def _plain(text: str) -> str:
    return re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_")
