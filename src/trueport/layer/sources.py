"""The schemas that a command is given: files, or a namespace that is loaded."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.util import find_spec

from trueport.errors import InputError
from trueport.schema import Schema, read_schemas
from trueport.schema.sources import check_namespace

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]


def as_list(paths: Paths) -> list[Path]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def has_torch() -> bool:
    return find_spec("torch") is not None


def require_torch(purpose: str) -> None:
    if not has_torch():
        raise InputError(f"{purpose} needs torch: pip install 'trueport[torch]'")


def from_files(paths: Sequence[Path], namespace: str | None) -> list[Schema]:
    schemas = [schema for path in paths for schema in read_schemas(path, namespace)]
    if not schemas:
        raise InputError(f"{', '.join(map(str, paths))}: no schema found")
    return schemas


def from_dispatcher(namespace: str, libraries: Paths = ()) -> list[Schema]:
    """Empty if no such namespace is loaded."""
    check_namespace(namespace)
    require_torch("reading a loaded namespace")
    from trueport.layer import live

    return live.read_namespace(namespace, [str(library) for library in as_list(libraries)])


def gather(paths: Paths, namespace: str | None, libraries: Paths = ()) -> list[Schema]:
    """The files' schemas or, with no file, those of the loaded `namespace`."""
    paths, libraries = as_list(paths), as_list(libraries)
    if paths:
        schemas = from_files(paths, namespace)
        return _with_live_facts(schemas, libraries) if libraries else schemas
    if namespace is None:
        raise InputError("give a file of schemas, or --namespace to read a loaded library")
    if schemas := from_dispatcher(namespace, libraries):
        return schemas
    raise InputError(f"the namespace {namespace} has no operators: load its library first")


def _with_live_facts(schemas: list[Schema], libraries: list[Path]) -> list[Schema]:
    composite = {
        loaded.full_name: loaded.is_composite
        for namespace in {schema.namespace for schema in schemas} - {""}
        for loaded in from_dispatcher(namespace, libraries)
    }
    return [replace(s, is_composite=composite.get(s.full_name, s.is_composite)) for s in schemas]
