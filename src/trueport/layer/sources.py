"""The schemas that a command is given: files, or a namespace that is loaded."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.util import find_spec

from trueport.errors import InputError
from trueport.schema import Schema
from trueport.schema.reading import Reading
from trueport.schema.sources import check_namespace, no_schemas, read_file

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]


def as_list(paths: Paths) -> list[Path]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def has_torch() -> bool:
    return find_spec("torch") is not None


def require_torch(purpose: str) -> None:
    if not has_torch():
        raise InputError(f"{purpose} needs torch: pip install 'trueport[torch]'")


def from_files(
    paths: Sequence[Path], namespace: str | None, libraries: Sequence[Path] = ()
) -> Reading:
    """`libraries` tell what is composite, and supply what the files do not spell out."""
    whole = Reading()
    for reading in (read_file(path, namespace) for path in paths):
        whole.schemas += reading.schemas
        whole.unread += reading.unread
        whole.stable_abi = whole.stable_abi or reading.stable_abi
    if libraries:
        whole = _with_live_facts(whole, namespace, libraries)
    if not whole.schemas:
        raise no_schemas(paths, whole)
    return whole


def from_dispatcher(namespace: str, libraries: Paths = ()) -> list[Schema]:
    """Empty if no such namespace is loaded."""
    check_namespace(namespace)
    require_torch("reading a loaded namespace")
    from trueport.layer import live

    return live.read_namespace(namespace, [str(library) for library in as_list(libraries)])


def gather(paths: Paths, namespace: str | None, libraries: Paths = ()) -> Reading:
    """The files' schemas or, with no file, those of the loaded `namespace`."""
    paths, libraries = as_list(paths), as_list(libraries)
    if paths:
        return from_files(paths, namespace, libraries)
    if namespace is None:
        raise InputError("give a file of schemas, or --namespace to read a loaded library")
    if schemas := from_dispatcher(namespace, libraries):
        return Reading(schemas)
    raise InputError(f"the namespace {namespace} has no operators: load its library first")


def _with_live_facts(reading: Reading, given: str | None, libraries: Sequence[Path]) -> Reading:
    wanting = {each.namespace for each in reading.unread}
    if given and not reading.schemas:
        wanting.add(given)
    namespaces = {schema.namespace for schema in reading.schemas} | wanting
    loaded = {
        schema.full_name: schema
        for namespace in sorted(namespaces - {""})
        for schema in from_dispatcher(namespace, libraries)
    }
    schemas = []
    for schema in reading.schemas:
        live = loaded.get(schema.full_name, schema)
        schemas.append(replace(schema, is_composite=live.is_composite, tags=live.tags))
    read = {schema.full_name for schema in schemas}
    added = [s for s in loaded.values() if s.namespace in wanting and s.full_name not in read]
    supplied = {schema.namespace for schema in added}
    unread = [each for each in reading.unread if each.namespace not in supplied]
    return replace(reading, schemas=schemas + added, unread=unread)
