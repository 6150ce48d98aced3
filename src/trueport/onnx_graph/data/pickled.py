"""Reading an array of objects, which NumPy saves as a pickle, without running what it names.

Not even NumPy's constructors are called, since they trust their arguments. Each call is recorded,
and arrays of numbers are built from the records.
"""

import io
import pickle
import pickletools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from trueport.errors import InputError

MAX_BYTES = 256 << 20
MAX_VALUES = 1 << 25
_NAMES = re.compile(r"numpy\.(ndarray|dtype|_?core\.multiarray\.(_reconstruct|scalar))")
_MEMO = {"BINPUT", "LONG_BINPUT"}
_OPCODES = {
    *("PROTO", "FRAME", "STOP", "MARK", "MEMOIZE", "BINGET", "LONG_BINGET", *_MEMO),
    *("GLOBAL", "STACK_GLOBAL", "REDUCE", "BUILD"),
    *("EMPTY_LIST", "APPEND", "APPENDS", "EMPTY_TUPLE", "TUPLE", "TUPLE1", "TUPLE2", "TUPLE3"),
    *("NONE", "NEWTRUE", "NEWFALSE", "BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINBYTES", "SHORT_BINBYTES"),
}


def read_objects(content: bytes) -> Any:
    """Nested lists of numbers and of arrays of numbers."""
    for opcode, argument, position in pickletools.genops(content):
        if opcode.name not in _OPCODES:
            raise _refusal("a dict" if "DICT" in opcode.name else f"the opcode {opcode.name}")
        # The unpickler would make room for as many objects as this number says.
        if opcode.name in _MEMO and int(argument or 0) > int(position or 0):
            raise ValueError("an object is numbered out of turn")
    return _Builder().build(_Recorder(io.BytesIO(content)).load())


@dataclass(eq=False)
class _Record:
    """Stands in for one of NumPy's functions, and for what a call of it gives."""

    name: str
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __call__(self, *arguments: Any) -> "_Record":
        return _Record(self.name, arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Recorder(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> _Record:
        if not _NAMES.fullmatch(f"{module}.{name}"):
            raise _refusal(repr(f"{module}.{name}"[:100]))
        return _Record(name)


class _Builder:
    """Counts as it builds, since a small pickle can refer to one list any number of times."""

    def __init__(self) -> None:
        self._values = 0

    def build(self, item: Any) -> Any:
        match item:
            case int() | float():
                return item
            case list() | tuple():
                self._count(len(item))
                return [*map(self.build, item)]
            case _Record("scalar", (kind, bytes(content))):
                return np.frombuffer(content, _dtype(kind)).reshape(())
            case _Record("_reconstruct", _, (_, tuple(shape), _, _, list(items))):
                return np.fromiter(self.build(items), object).reshape(shape).tolist()
            case _Record("_reconstruct", _, (_, tuple(shape), kind, is_fortran, bytes(content))):
                values = np.frombuffer(content, _dtype(kind))
                self._count(values.size)
                return values.reshape(shape, order="F" if is_fortran else "C")
        raise _refusal("text" if isinstance(item, str) else f"a {type(item).__name__}")

    def _count(self, values: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise InputError(f"more than {MAX_VALUES:,} values, the limit for a ragged array")


def _dtype(kind: Any) -> np.dtype[Any]:
    match kind:
        case _Record("dtype", (str(code), *_), (_, "<" | ">" | "|" as order, *_)):
            if re.fullmatch(r"[fiub]\d", code):
                return np.dtype(f"{order}{code}")
    raise _refusal("an array of something else")


def _refusal(what: str) -> InputError:
    return InputError(
        f"holds pickled objects, among them {what}: only lists and arrays of numbers are read"
    )
