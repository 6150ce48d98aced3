"""Default options from `[tool.trueport]` in a project's `pyproject.toml`."""

import inspect
import os
import re
import sys
from pathlib import Path
from typing import Any

from trueport.errors import InputError, describe, located
from trueport.report.files import read_within

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_BYTES = 1 << 20

_CODE = re.compile(r"\.(py|so|dylib)(:[\w.]+)?$")


def find_defaults(command: Any) -> tuple[Path, dict[str, Any]] | None:
    """The nearest file that has any, and its defaults as Click takes them."""
    for path in (folder / "pyproject.toml" for folder in _folders()):
        try:
            if path.is_file():
                with located(path):
                    text = read_within(path, MAX_BYTES, "settings").decode("utf-8-sig")
                tools = tomllib.loads(text).get("tool")
                if isinstance(tools, dict) and "trueport" in tools:
                    return path, _table(command, tools["trueport"], path, "tool.trueport")
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"{path}: {describe(error)}; --isolated ignores the file") from None
    return None


def _folders() -> list[Path]:
    """Up to the repository's root. The file can name code to run, so a stranger's is not read."""
    folders = [Path.cwd(), *Path.cwd().parents]
    root = next((at for at, each in enumerate(folders) if (each / ".git").exists()), 0)
    return [Path(os.path.relpath(each)) for each in folders[: root + 1]]


def _table(command: Any, table: Any, path: Path, title: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"{path}: {title} must be a table")
    inner = getattr(command, "commands", None)
    known = inner or {_key(flag): each for each in command.params for flag in each.opts}
    defaults: dict[str, Any] = {}
    for key, value in table.items():
        if not (found := known.get(_key(key))):
            kind = f"command; there are {', '.join(inner)}" if inner else "option of that command"
            raise InputError(f"{path}: {title}.{key}: no such {kind}")
        if inner:
            defaults[key] = _table(found, value, path, f"{title}.{key}")
        elif isinstance(value, dict):
            raise InputError(f"{path}: {title}.{key} must be text, a number, a flag or a list")
        else:
            defaults[found.name] = _value(command, found, value, path.parent)
    return defaults


def _key(flag: str) -> str:
    return flag.lstrip("-").replace("_", "-")


def _value(command: Any, option: Any, value: Any, folder: Path) -> str | list[str]:
    """As text, so that it is checked as the command line is. Paths are relative to the file."""
    annotation = inspect.signature(command.callback).parameters[option.name].annotation
    is_path = "pathlib" in str(annotation) or option.metavar == "PATH"
    words = [
        str(folder / word) if is_path or _CODE.search(word) else word
        for word in map(str, value if isinstance(value, list) else [value])
    ]
    return words if option.multiple or option.nargs == -1 else ",".join(words)
