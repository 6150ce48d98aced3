"""Every spelling of `range_values`, reduced to five meanings."""

import math
import re
from dataclasses import dataclass
from typing import Any

Number = int | float


@dataclass(frozen=True)
class Uniform:
    low: Number
    high: Number
    low_open: bool = False
    high_open: bool = False


@dataclass(frozen=True)
class Normal:
    """One mean and one deviation are drawn from these ranges for the whole tensor."""

    mean: tuple[Number, Number]
    std: tuple[Number, Number]


@dataclass(frozen=True)
class Choice:
    """One of the items. A fixed value is a choice of one."""

    items: tuple[Number | str, ...]


@dataclass(frozen=True)
class Empty:
    """A tensor with no elements."""


@dataclass(frozen=True)
class Absent:
    """Python's None."""


Range = Uniform | Normal | Choice | Empty | Absent

_INTERVAL = re.compile(r"\s*([(\[])([^,]+),([^,]+)([)\]])\s*")
_WORDS: dict[str, Range] = {"null": Empty(), "default": Absent()}


def parse_numbers(spelled: Any) -> Range:
    """The range of a tensor, a scalar or a numeric attribute."""
    if isinstance(spelled, dict):
        return _normal(spelled)
    items = _items(spelled)
    if len(items) == 1 and isinstance(items[0], str):
        if word := _WORDS.get(items[0].strip().lower()):
            return word
        if interval := _INTERVAL.fullmatch(items[0]):
            opening, low, high, closing = interval.groups()
            return _uniform(parse_number(low), parse_number(high), opening == "(", closing == ")")
    numbers = [parse_number(item) for item in items]
    return _uniform(numbers[0], numbers[1]) if len(numbers) == 2 else Choice(tuple(numbers))


def parse_text(spelled: Any) -> Choice:
    """The range of a text attribute, where no word has a special meaning."""
    return Choice(tuple(str(item) for item in _items(spelled)))


def _items(spelled: Any) -> list[Any]:
    if spelled is None:
        raise ValueError('null is not a value; write "default" for None or "null" for no elements')
    if spelled == []:
        raise ValueError("the list is empty")
    return spelled if isinstance(spelled, list) else [spelled]


def parse_number(item: Any) -> Number:
    if isinstance(item, str):
        text = item.strip().lower()
        if text in ("true", "false"):
            return text == "true"
        try:
            item = int(text) if text.lstrip("+-").isdigit() else float(text)
        except ValueError:
            raise ValueError(f"{item[:40]!r} is not a number or a range") from None
    if not isinstance(item, int | float):
        raise ValueError(f"{str(item)[:40]} is not a number")
    # No dtype holds an integer of more than 64 bits, and float() refuses a far longer one.
    return float(str(item)) if isinstance(item, int) and item.bit_length() > 64 else item


def _uniform(low: Number, high: Number, low_open: bool = False, high_open: bool = False) -> Range:
    if low == high or (math.isnan(low) and math.isnan(high)):
        return Choice((low,))
    if math.isnan(low) or math.isnan(high):
        raise ValueError('NaN cannot be the end of a range; write "nan" alone')
    if low > high:
        return Uniform(high, low, high_open, low_open)
    return Uniform(low, high, low_open, high_open)


def _normal(spelled: dict[str, Any]) -> Normal:
    if spelled.get("name", "nd") != "nd" or not {"mean", "std"} <= spelled.keys():
        raise ValueError('a distribution is written {"name": "nd", "mean": [a, b], "std": [c, d]}')

    def ends(key: str) -> tuple[Number, Number]:
        numbers = [parse_number(item) for item in _items(spelled[key])]
        if len(numbers) > 2 or not all(map(math.isfinite, numbers)):
            raise ValueError(f"{key} takes one or two finite numbers")
        return min(numbers), max(numbers)

    normal = Normal(ends("mean"), ends("std"))
    if normal.std[0] < 0:
        raise ValueError("std cannot be negative")
    return normal
