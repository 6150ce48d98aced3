"""What an argument might be, going by its type and name.

All sizes come from one number of rows and one of columns, so that guesses tend to agree: offsets
end at the number of rows, lengths add up to it, and indices stay below it.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from trueport.cases.draw import draw_tensor
from trueport.cases.ranges import Uniform


@dataclass(frozen=True)
class Setting:
    """What all the arguments of a call share."""

    floats: torch.dtype
    integers: torch.dtype
    list_length: int
    rows: int
    columns: int


@dataclass(frozen=True)
class Size:
    """`r` is the rows, `c` the columns, and `d` twice the columns."""

    letter: str | int  # or a fixed size

    def of(self, setting: Setting) -> int:
        if isinstance(self.letter, int):
            return self.letter
        sizes = {"r": setting.rows, "c": setting.columns, "d": 2 * setting.columns, "1": 1}
        return sizes[self.letter]


@dataclass(frozen=True)
class Form:
    content: str
    axes: str | tuple[str | int, ...] = "r"
    dtype: torch.dtype | None = None  # if not the call's own

    def draw(self, setting: Setting, random: np.random.Generator) -> torch.Tensor:
        shape, rows = tuple(Size(letter).of(setting) for letter in self.axes), setting.rows
        if self.content == "values":
            return draw_tensor(shape, self.dtype or setting.floats, Uniform(-2, 2), random)
        if self.content == "bytes":
            return draw_tensor(shape, self.dtype or torch.uint8, Uniform(1, 60), random)
        lengths = np.array([2, 0, *[1] * (rows - 2)])
        numbers = {
            "lengths": np.resize(lengths, shape),
            "offsets": np.array([0, *lengths.cumsum()]),
            "indices": np.resize(random.permutation(rows), shape),
            "count": np.full(shape, rows),
        }[self.content]
        return torch.from_numpy(numbers).to(self.dtype or setting.integers)


@dataclass(frozen=True)
class Several:
    member: Any


class Omitted:
    """The argument keeps its default."""


_FLOATS = [Form("values", axes) for axes in ("rc", "c", "r", "rd", "rrc", "1", "cc", "rr", "rrrc")]
_INTEGERS = {
    r"offset|cu_seq|cumsum|ptr|start|csr": Form("offsets"),
    r"len(gth)?s|counts|sizes": Form("lengths"),
    r"ind(ex|ices)|idx|ids?\b|perm|pos|slot|map|table|label|target": Form("indices"),
    r"mask": Form("bytes", "rc", torch.bool),
}
_TENSORS = [
    *_FLOATS[:6],
    *_INTEGERS.values(),
    *_FLOATS[6:],
    *(Form("count", "1"), Form("indices", "rr"), Form("indices", "rc"), Form("bytes", "rc")),
    *(Form(content, dtype=torch.int32) for content in ("offsets", "lengths", "indices")),
    *(Form("values", axes, torch.float32) for axes in ("1", "r", "c", "")),
    *(Form("bytes", "rc", torch.int8), Form("bytes", "r", torch.bool)),
    *(Form("lengths", "1r"), Form("values", ("r", 2))),  # of one key; a range for each row
]
_VECTOR = re.compile(r"weight|bias|gamma|beta|^w$|running_")
_MATRIX = re.compile(r"weight|^w$")
_NUMBERS = [1, Size("r"), 0, 2, Size("c"), -1, 8]
_COUNTS = [Size("r"), Size("c"), 1, 2, 0, -1, 8]
_BY_TYPE: dict[str, list[Any]] = {
    "IntType": _NUMBERS,
    "SymIntType": _NUMBERS,
    "FloatType": [0.5, 2.0, 1e-5],
    "NumberType": [0.5, 2],
    "BoolType": [False, True],
    "SymBoolType": [False, True],
    "StringType": ["", "auto", "none", "sum", "mean"],
    "ScalarTypeType": [torch.float32, torch.bfloat16, torch.int64, torch.int32, torch.uint8],
    "DeviceObjType": [torch.device("cpu")],
    "LayoutType": [torch.strided],
    "MemoryFormatType": [torch.contiguous_format],
}


def choices(argument: Any) -> list[Any]:
    """The likeliest first. There are none for a type that cannot be guessed."""
    found = _of_type(argument.real_type, argument.name.lower())
    if not argument.has_default_value():
        return found
    return [Omitted, *(each for each in found if each != argument.default_value)]


def by_name(argument: Any, has_matrices: bool) -> int:
    """The position among its choices that its name suggests, if that is not the first."""
    name, found = argument.name.lower(), choices(argument)
    axes = "cc" if has_matrices and _MATRIX.search(name) else "c" if _VECTOR.search(name) else None
    is_required = str(argument.type) == "Tensor" and not argument.has_default_value()
    return found.index(Form("values", axes)) if axes and is_required else 0


def like(result: torch.Tensor, setting: Setting) -> Form:
    """For an optional destination."""
    letters = {Size(letter).of(setting): letter for letter in "rcd"}
    axes = tuple(letters.get(size, size) for size in result.shape)
    return Form("values", axes, None if result.dtype == setting.floats else result.dtype)


def realised(choice: Any, setting: Setting, random: np.random.Generator) -> Any:
    if isinstance(choice, Several):
        return [realised(choice.member, setting, random) for _ in range(setting.list_length)]
    if isinstance(choice, list):
        return [realised(member, setting, random) for member in choice]
    if isinstance(choice, Form):
        return choice.draw(setting, random)
    return choice.of(setting) if isinstance(choice, Size) else choice


def _of_type(declared: Any, name: str) -> list[Any]:
    kind = declared.kind()
    if kind == "OptionalType":
        return [None, *_of_type(declared.getElementType(), name)]
    if kind == "ListType":
        members = _of_type(declared.getElementType(), name)
        shapes = [[Size("r"), Size("c")], []] if members in (_NUMBERS, _COUNTS) else []
        bounds = [[0, Size("r")]] if shapes and "offset" in name else []
        return [*bounds, *map(Several, members[:2]), *shapes, *map(Several, members[2:])]
    if kind == "TensorType":
        hinted = [form for hint, form in _INTEGERS.items() if re.search(hint, name)]
        return list(dict.fromkeys(hinted + _TENSORS))
    if kind in ("IntType", "SymIntType") and re.search(
        "total|num|max|size|len|rows|cols|width", name
    ):
        return _COUNTS
    if kind == "StringType" and re.search("file|path|dir", name):
        return []
    return _BY_TYPE.get(kind, [])
