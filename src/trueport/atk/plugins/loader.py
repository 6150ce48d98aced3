"""Loading the files that `--plugin` names, and finding what they registered."""

import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakSet

from trueport.atk.plugins import ascend, bases
from trueport.atk.plugins.modules import build_modules, present
from trueport.errors import InputError, describe

_BASES = {
    "executor": bases.BaseApi,
    "generator": bases.CaseGenerator,
    "comparer": bases.BaseAccuracyCompare,
    "data type": bases.BaseDataType,
}

# Plugin files and their neighbours. Two folders may each have a `utils.py`.
_imported: WeakSet[ModuleType] = WeakSet()


@dataclass(frozen=True)
class Registered:
    role: str
    key: str
    kind: Any  # the class
    file: Path
    modules: dict[str, ModuleType]

    def running(self) -> AbstractContextManager[None]:
        """Every call of the plugin's code needs this, since it may import late."""
        return present(self.modules, str(self.file.parent))

    def blame(self, error: BaseException) -> str:
        return f"{self} raised {describe(error)}{_line(error, self.file)}"

    def __str__(self) -> str:
        return f"the {self.role} {self.key} of {self.file.name}"


@dataclass(frozen=True)
class _Registry:
    role: str
    add: Callable[[str, str, Any], None]

    def register(self, key: str) -> Callable[[Any], Any]:
        def decorate(kind: Any) -> Any:
            if not (isinstance(kind, type) and issubclass(kind, _BASES[self.role])):
                raise TypeError(f"{key} is not a subclass of {_BASES[self.role].__name__}")
            self.add(self.role, str(key), kind)
            return kind

        return decorate


class Plugins:
    """Each path is a Python file, or a folder that is searched for them."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = list(paths)
        self.failures: list[str] = []  # of files in a folder, which may be for other operators
        self._registered: dict[tuple[str, str], dict[Path, Registered]] = {}
        registries = {role: _Registry(role, self._add) for role in _BASES}
        self._modules = build_modules(registries) if paths else {}
        self._loaded: set[Path] = set()
        self._file = Path()
        for path in map(Path, paths):
            if path.is_dir():
                self._load_folder(path)
            elif not path.is_file():
                raise InputError(f"--plugin {path}: no such file or folder")
            elif path.suffix != ".py":
                raise InputError(f"--plugin {path}: not a Python file")
            elif problem := self._load(path.resolve()):
                raise InputError(f"--plugin {path}: cannot be loaded: {problem}")
        if paths and not self._registered:
            problem = f"; {self.failures[0]}" if self.failures else ""
            raise InputError(f"--plugin {paths[0]}: registers nothing{problem}")

    def keys(self, role: str) -> list[str]:
        return [key for each, key in self._registered if each == role]

    def find(self, role: str, key: str, near: Path) -> Registered | None:
        """A key is unique only in its file, so the one beside `near` goes first."""
        found = list(self._registered.get((role, key), {}).values())
        if len(found) > 1:
            folder = near.resolve().parent
            found = [each for each in found if each.file.parent == folder] or found
        if len(found) > 1:
            files = " and ".join(str(each.file) for each in found[:2])
            raise InputError(f"the {role} {key} is in both {files}; name one with --plugin")
        return found[0] if found else None

    def beside(self, plugin: Registered) -> list[Registered]:
        """All that its file registers."""
        return [each[plugin.file] for each in self._registered.values() if plugin.file in each]

    def lack(self, role: str, key: str) -> str:
        """The words for a key that was not registered."""
        known = f"; there are {', '.join(self.keys(role)[:6])}" if self.keys(role) else ""
        failed = "".join(f"; {each}" for each in self.failures[:2])
        return f"no plugin registers the {role} {key[:80]!r}{known}{failed}"

    def _add(self, role: str, key: str, kind: Any) -> None:
        # The file that is running, which may be a neighbour that the plugin imports.
        frame = inspect.currentframe()
        while frame and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        file = Path(frame.f_code.co_filename).resolve() if frame else self._file
        self._loaded.add(file)
        entry = Registered(role, key, kind, file, self._modules)
        self._registered.setdefault((role, key), {})[file] = entry

    def _load_folder(self, folder: Path) -> None:
        """A script that registers nothing is not run."""
        for file in sorted(folder.rglob("*.py")):
            parts = file.relative_to(folder).parts
            is_foreign = any(part.startswith(".") or part == "site-packages" for part in parts)
            if is_foreign or not file.is_file() or b"register" not in file.read_bytes():
                continue
            if problem := self._load(file.resolve()):
                self.failures.append(f"{file} cannot be loaded: {problem}")

    def _load(self, file: Path) -> str | None:
        """Returns what went wrong."""
        if file in self._loaded:
            return None
        if file.parent != self._file.parent:
            for name in [name for name, each in sys.modules.items() if _is_imported(each)]:
                del sys.modules[name]
        self._file, before = file, set(sys.modules)
        try:
            self._import(file)
        except (Exception, SystemExit) as error:
            for entries in self._registered.values():
                entries.pop(file, None)
            self._registered = {key: each for key, each in self._registered.items() if each}
            return describe(error) + _line(error, file)
        finally:
            for name in sys.modules.keys() - before:
                if _lies_in(file.parent, name):
                    _imported.add(sys.modules[name])
        self._loaded.add(file)
        return None

    def _import(self, file: Path) -> None:
        try:
            with present(self._modules, str(file.parent)):
                _execute(file)
        except ModuleNotFoundError as error:
            if error.name != "torch_npu":
                raise
            # Only now, so that a file which asks whether it is installed learns the truth.
            with present(
                self._modules | {"torch_npu": ascend.Absent("torch_npu")}, str(file.parent)
            ):
                _execute(file)


def _execute(file: Path) -> None:
    """Under its own name where that is free, so that `--kernel` and neighbours share it."""
    other = importlib.util.find_spec(file.stem) if _is_unused(file.stem) else None
    is_free = other is not None and other.origin == str(file)
    name = file.stem if is_free else str(file).replace(".", "_")
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec
    assert spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    _imported.add(module)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


def _is_unused(name: str) -> bool:
    return name.isidentifier() and name not in sys.modules and name not in sys.stdlib_module_names


def _is_imported(module: Any) -> bool:
    return type(module) is ModuleType and module in _imported


def _lies_in(folder: Path, name: str) -> bool:
    module, top = sys.modules[name], name.partition(".")[0]
    file = Path(vars(module).get("__file__") or "") if type(module) is ModuleType else Path()
    return file == folder / f"{top}.py" or file.is_relative_to(folder / top)


def _line(error: BaseException, file: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(file)]
    return f" (line {lines[-1]})" if lines else ""
