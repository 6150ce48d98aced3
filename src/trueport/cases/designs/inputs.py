"""Drawing one input of a case from its design."""

import math
from collections.abc import Callable
from itertools import accumulate
from random import Random
from typing import Any

from trueport.cases.designs.model import Choices, InputDesign, RandomType
from trueport.cases.designs.sizes import Integers, Shape, ShapeSpace, integer_pair, weights_of
from trueport.cases.ranges import parse_numbers
from trueport.tensors.dtypes import TENSOR_DTYPES, TEXT_DTYPES, plain_dtype, tensor_dtype

MAX_MEMBERS = 1024

Descriptor = dict[str, Any]

_USUAL_DTYPES = ["fp32", "bf16", "fp16", "fp64", "hf32", "bool"]
_USUAL_DTYPES += [name for name in TENSOR_DTYPES if "int" in name]
_USUAL_DATA = Choices(values=[[-5, 5]], random_types=[{}, {"name": "nd"}])  # type: ignore[list-item]
_USUAL_ATTRIBUTES = Choices(values=[[-1, 1], [-7, 7]])


class Input:
    """`respell` is asked about a dtype that is not known, and gives the name to write."""

    def __init__(self, design: InputDesign, respell: Callable[[str], str | None]) -> None:
        self.design = design
        dtypes = design.dtypes if design.dtypes and design.dtypes.values else None
        self.dtypes = [str(each) for each in dtypes.values] if dtypes else list(_USUAL_DTYPES)
        self.dtype_weights = dtypes.weights if dtypes else []
        self.known: dict[str, str] = {}
        for at, spelled in enumerate(self.dtypes):
            self.dtypes[at] = self._learn(spelled, respell)
        self.shapes = ShapeSpace(design.shapes) if design.is_tensor else None
        self.lengths = Integers(
            design.tuple_numbers or Choices(values=[1]), "tuple_numbers", 1, MAX_MEMBERS
        )
        self._valid, self._invalid = self._ranges()
        for dtype in self.dtypes if self.shapes else ():
            if self.shapes and self.shapes.example(0, self.most_elements(dtype)) is None:
                raise ValueError(
                    f"shapes.max_length: no {dtype} tensor of these shapes fits in "
                    f"{self.shapes.max_bytes:,} bytes"
                )

    def itemsize(self, dtype: str) -> int:
        return TENSOR_DTYPES[self.known[dtype]][1]

    def most_elements(self, dtype: str) -> int:
        return int(self.design.shapes.max_length) // self.itemsize(dtype)

    def keep_dtypes(self, wanted: set[str]) -> None:
        weights = self.dtype_weights or [1.0] * len(self.dtypes)
        kept = [at for at, each in enumerate(self.dtypes) if self.known[each] in wanted]
        if any(weights[at] for at in kept):
            self.dtypes = [self.dtypes[at] for at in kept]
            self.dtype_weights = self.dtype_weights and [weights[at] for at in kept]

    def deal_dtypes(self, random: Random, count: int) -> list[str]:
        """With no weights, each dtype gets an equal part of the cases."""
        if self.dtype_weights:
            return random.choices(self.dtypes, self.dtype_weights, k=count)
        deck = [self.dtypes[turn % len(self.dtypes)] for turn in range(count)]
        random.shuffle(deck)
        return deck

    def describe(self, dtype: str, shape: Shape | None, values: Any) -> Descriptor:
        design = self.design
        return {
            "name": design.name,
            "type": design.type,
            "required": design.required,
            "dtype": dtype,
            "shape": shape,
            "range_values": values,
            "backward": design.backward,
            "align_32B": design.align_32B,
            "outlier_values": design.outlier_values and list(design.outlier_values),
        }

    def draw_values(self, random: Random, only_valid: bool = False) -> Any:
        is_valid = only_valid or random.random() < self.design.ranges.valid_weights
        item = (self._valid if is_valid else self._invalid).draw(random)
        if self.design.type.startswith("attr") and (pair := integer_pair(item)):
            return random.randint(*pair)
        return [item] if self.design.is_tensor and item in ("inf", "-inf", "nan", "null") else item

    def _learn(self, spelled: str, respell: Callable[[str], str | None]) -> str:
        know = tensor_dtype if self.design.is_tensor else plain_dtype
        try:
            self.known[spelled] = know(spelled)
            return spelled
        except ValueError as error:
            if (name := respell(spelled)) is None:
                raise ValueError(f"dtypes: {error}") from None
        self.known[name] = name if name in TENSOR_DTYPES else "fp32"
        return name

    def _ranges(self) -> tuple["_Values", "_Values"]:
        design, kinds = self.design, set(self.known.values())
        is_text = bool(kinds & TEXT_DTYPES)
        given, invalid = design.ranges.valid, design.ranges.invalid
        usual = _USUAL_ATTRIBUTES if design.type.startswith("attr") else _USUAL_DATA
        if given is None or not given.values:
            if is_text:
                raise ValueError("ranges.valid: an attribute of text needs values")
            random_types = (given and given.random_types) or usual.random_types
            given = usual.model_copy(update={"random_types": random_types})
        valid = _Values(given, "ranges.valid", is_text)
        # Infinity as an axis or a flag tests nothing, so only floats get it unasked.
        if invalid is None and (design.is_tensor or all("fp" in k or "bf" in k for k in kinds)):
            count = 4 if design.is_tensor else 3 if design.type.startswith("scalar") else 2
            invalid = Choices(values=[*("-inf", "inf", "nan", "null")[:count]])
        if invalid is None or not invalid.values:
            return valid, valid
        return valid, _Values(invalid, "ranges.invalid", is_text)


class _Values:
    """What `range_values` may be."""

    def __init__(self, choices: Choices, key: str, is_text: bool) -> None:
        kinds = choices.random_types or [RandomType()]
        pairs = list(zip(choices.values, weights_of(choices), strict=True))
        if len(kinds) == len(pairs):
            options = [(each, *pair) for each, pair in zip(kinds, pairs, strict=True)]
        else:
            options = [(each, *pair) for pair in pairs for each in kinds[:16]]
        self._items = [
            _spelled(kind.model_dump() if kind.name == "nd" else item, is_text)
            for kind, item, _ in options
        ]
        self._cumulative = list(accumulate(weight for _, _, weight in options))
        for item in () if is_text else self._items:
            try:
                parse_numbers(item)
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None

    def draw(self, random: Random) -> Any:
        return random.choices(self._items, cum_weights=self._cumulative)[0]


def _spelled(item: Any, is_text: bool) -> Any:
    """As case files write it. YAML takes 1e-5 for text, and JSON has no infinity."""
    if isinstance(item, list):
        return [_spelled(each, is_text) for each in item]
    if isinstance(item, dict):
        return {key: _spelled(each, is_text) for key, each in item.items()}
    if item is None:
        return "null"
    if isinstance(item, str) and not is_text and "e" in item.lower():
        try:
            item = float(item)
        except ValueError:
            return item
    return str(item) if isinstance(item, float) and not math.isfinite(item) else item
