"""Reading schemas from a file of any kind."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from trueport.errors import InputError
from trueport.schema.cpp.library import read_cpp_library
from trueport.schema.model import Schema
from trueport.schema.native_functions import read_native_functions
from trueport.schema.parser import MAX_BYTES, parse_schemas
from trueport.schema.python.library import read_python_library
from trueport.schema.reading import Reading

_CPP_SUFFIXES = {
    *(".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".mm"),
    *(".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl"),
}
_LOAD = "To read a library as torch sees it, pass --load and --namespace"


def read_schemas(path: str | os.PathLike[str], namespace: str | None = None) -> list[Schema]:
    """The schemas of a text file, a `native_functions.yaml`, or C++ or Python, by the suffix.

    `namespace` goes to the schemas for which the file gives none. Definitions that cannot be read
    without running the file cause a warning, or an error if there are no others. Raises InputError.
    """
    reading = read_file(path, namespace)
    if reading.unread and not reading.schemas:
        raise no_schemas([path], reading)
    if reading.unread:
        warnings.warn(f"{reading.describe_unread()}. {_LOAD}", stacklevel=2)
    return reading.schemas


def read_file(path: str | os.PathLike[str], namespace: str | None) -> Reading:
    if namespace is not None:
        check_namespace(namespace)
    text, suffix = read_source(path), Path(path).suffix.lower()
    if suffix in (".yaml", ".yml"):
        reading = Reading(read_native_functions(text, str(path), namespace))
    elif suffix in _CPP_SUFFIXES:
        reading = read_cpp_library(text, str(path), namespace)
    elif suffix == ".py":
        reading = read_python_library(text, str(path))
    else:
        reading = Reading(parse_schemas(text, str(path)))
    return replace(
        reading,
        schemas=[replace(s, namespace=s.namespace or namespace or "") for s in reading.schemas],
        unread=[replace(u, namespace=u.namespace or namespace or "") for u in reading.unread],
    )


def no_schemas(paths: Sequence[str | os.PathLike[str]], reading: Reading) -> InputError:
    unread = f"; {reading.describe_unread()}" if reading.unread else ""
    return InputError(f"{', '.join(map(str, paths))}: no schema found{unread}. {_LOAD}")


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
