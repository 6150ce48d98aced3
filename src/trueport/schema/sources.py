"""Reading schemas from a file of any kind."""

import os
from dataclasses import replace
from pathlib import Path

from trueport.errors import InputError
from trueport.schema.cpp_library import read_cpp_library
from trueport.schema.model import Schema
from trueport.schema.native_functions import read_native_functions
from trueport.schema.parser import MAX_BYTES, parse_schemas

_CPP_SUFFIXES = {".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".hip", ".inc", ".mm"}


def read_schemas(path: str | os.PathLike[str], namespace: str | None = None) -> list[Schema]:
    """The schemas of a text file, a `native_functions.yaml` or a C++ file, by its suffix.

    `namespace` goes to the schemas for which the file gives none. Raises InputError.
    """
    if namespace is not None:
        check_namespace(namespace)
    text, suffix = read_source(path), Path(path).suffix.lower()
    if suffix in (".yaml", ".yml"):
        schemas = read_native_functions(text, str(path), namespace)
    elif suffix in _CPP_SUFFIXES:
        schemas = read_cpp_library(text, str(path), namespace)
    else:
        schemas = parse_schemas(text, str(path))
    return [replace(schema, namespace=schema.namespace or namespace or "") for schema in schemas]


def check_namespace(namespace: str) -> None:
    # To the dispatcher, the namespace _ stands for all namespaces.
    if not (namespace.isascii() and namespace.isidentifier()) or namespace == "_":
        raise InputError(f"{namespace!r} is not a namespace: use letters, digits and _")


def read_source(path: str | os.PathLike[str]) -> str:
    try:
        # Bytes outside UTF-8 can only stand in comments and strings, where they do not matter.
        with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror}") from None
    if "\0" in text:
        raise InputError(
            f"{path}: not UTF-8 text. Save it as UTF-8, or --load it if it is a library"
        )
    if len(text) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB")
    return text
