"""The schemas that a C++ file defines."""

from dataclasses import replace

from trueport.schema.cpp.registrations import Gap, Registration, registrations
from trueport.schema.cpp.syntax import flatten, parse_cpp
from trueport.schema.model import Position
from trueport.schema.parser import parse_schema
from trueport.schema.reading import IMPLICIT_KEYS, Reading, Unread, qualify


def read_cpp_library(text: str, file: str, namespace: str | None) -> Reading:
    source = parse_cpp(text, file, keep_includes=True)
    found = list(registrations(source, namespace))
    keys: dict[str, set[str]] = {}
    for call in found:
        if (
            isinstance(call, Registration)
            and call.method == "impl"
            and call.text
            and call.block.line
        ):
            keys.setdefault(qualify(call.text, call.block.namespace), set()).add(call.key)
    reading, homes = Reading(), _homes(found)
    for call in found:
        at, home = Position(file, call.line), call.block.namespace
        if isinstance(call, Gap):
            reading.unread.append(Unread(at, call.cause, home))
        elif call.method != "def":
            pass
        elif call.text is None:
            reading.unread.append(Unread(at, "not a constant of this file", home))
        elif "(" not in call.text:
            reading.unread.append(Unread(at, "inferred from a C++ function", home))
        else:
            schema = parse_schema(call.text, at)
            schema = replace(schema, namespace=schema.namespace or home, tags=call.tags)
            own = keys.get(schema.full_name, set()) | ({call.key} if call.function else set())
            is_composite = bool(own & IMPLICIT_KEYS) if own else None
            schema = replace(schema, is_composite=is_composite)
            first, *others = homes[call.line, call.text]
            if home == first:
                is_shared = others and schema.namespace == home
                reading.schemas.append(replace(schema, namespace="") if is_shared else schema)
    stable = (
        Position(file, node.line)
        for node in flatten(source.nodes)
        if node.word.startswith(("STABLE_TORCH_LIBRARY", "StableLibrary"))
    )
    reading.stable_abi = next(stable, None)
    return reading


def _homes(found: list[Registration | Gap]) -> dict[tuple[int, str | None], dict[str, None]]:
    """A function that serves several namespaces is read once, and the user names one."""
    homes: dict[tuple[int, str | None], dict[str, None]] = {}
    for call in found:
        if isinstance(call, Registration):
            homes.setdefault((call.line, call.text), {})[call.block.namespace] = None
    return homes
