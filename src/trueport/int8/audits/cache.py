"""The entries of a cache, each with what it is."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from trueport.int8 import formats
from trueport.int8.audits import names
from trueport.int8.ranges import STEPS
from trueport.int8.targets.tensorrt import SCALE_KEEPING
from trueport.onnx_graph.arguments import PathLike
from trueport.onnx_graph.operators import SHAPE_OPS
from trueport.report.pictures import TensorProfile

# A stage is the first of the layers that a node becomes. The parser makes the internal ones.
Kind = Literal["tensor", "constant", "stage", "internal", "unknown"]


@dataclass(eq=False)
class Entry:
    """`kind` and `operator` are read from the name, until a model says better."""

    name: str
    amax: float
    kind: Kind
    operator: str = ""

    @property
    def step(self) -> float:
        return self.amax / STEPS

    @property
    def profile(self) -> TensorProfile:
        kind = self.kind if self.kind in ("constant", "internal") else "activation"
        amax = min(self.amax, sys.float_info.max)  # JSON has no infinity
        return TensorProfile(name=self.name, kind=kind, range=amax)


class Cache:
    def __init__(self, path: PathLike) -> None:
        ranges = formats.read(Path(path))[1]
        self.path, self.header = Path(path), ranges.header or ""
        has_suffixes = self._has_suffixes(ranges.amax)
        self.entries = {name: _entry(name, ranges.amax, has_suffixes) for name in ranges.amax}

    @cached_property
    def inheritors(self) -> dict[Entry, list[Entry]]:
        """Each activation with a scale of its own, and the entries that only inherit it."""
        activations = [each for each in self.entries.values() if each.kind in ("tensor", "stage")]
        inheritors: dict[Entry, list[Entry]] = {
            each: [] for each in activations if not _inherits(each)
        }
        owners = {each.amax: each for each in reversed(inheritors)}
        constants = {each.amax for each in self.entries.values() if each.kind == "constant"}
        for entry in activations:
            if entry in inheritors:
                owners[entry.amax] = entry  # of equal scales, the one before is the likely source
                continue
            result = self.entries.get(f"{entry.name}_0") if entry.kind == "stage" else None
            if owner := result if result in inheritors else owners.get(entry.amax):
                inheritors[owner].append(entry)
            elif entry.kind == "tensor" and entry.amax not in constants:
                inheritors[entry], owners[entry.amax] = [], entry
        return {each: inheritors[each] for each in activations if each in inheritors}

    @property
    def is_ordered(self) -> bool:
        """Whether the entries roughly follow the graph, as they do from TensorRT 5.1 on."""
        return self.header.startswith("TRT-")

    @property
    def is_clipped(self) -> bool:
        return "MinMax" not in self.header

    def likely_inputs(self) -> list[Entry]:
        tensors = [each for each in self.entries.values() if each.kind == "tensor"]
        first = [each for each in tensors[:1] if self.is_ordered and not each.operator]
        first = [each for each in first if not names.UNNAMED.fullmatch(each.name)]
        # An exporter also calls inner tensors input.1 and x.4, so only the first such name counts.
        called = [each for each in tensors if names.INPUT.fullmatch(each.name)]
        plain = [each for each in called if not re.search(r"\.\d+$", each.name)]
        return (plain or first or called)[:1]

    def _has_suffixes(self, keys: Iterable[str]) -> bool:
        """Whether `_output` marks constants and stages here, and is not just a way of naming."""
        own = [n for n in keys if not names.PARSER_MADE.fullmatch(n) and not names.UNNAMED.match(n)]
        suffixed = [name for name in own if name.endswith(names.SUFFIX)]
        is_recent = bool(re.match(r"TRT-\d{6}-", self.header)) and len(suffixed) > 1
        is_marked = is_recent or any(map(names.CONSTANT.fullmatch, suffixed))
        return is_marked and len(suffixed) < 0.8 * len(own)


def _entry(name: str, amax: dict[str, float], has_suffixes: bool) -> Entry:
    kind: Kind = "tensor"
    operator = names.operator_in(name)
    if name.endswith((names.FILTER, " copy")) or names.PARSER_MADE.fullmatch(name):
        kind = "internal"
    elif operator == "Constant" or names.CONSTANT.fullmatch(name):
        kind = "constant"
    elif name.endswith(names.SUFFIX) and f"{name}_0" in amax:
        kind = "stage"
    elif name.endswith(names.SUFFIX) and has_suffixes and not names.UNNAMED.match(name):
        kind = "stage" if operator in ("Softmax", "Gemm") else "constant"
    return Entry(name, amax[name], kind, operator)


def _inherits(entry: Entry) -> bool:
    return entry.kind == "stage" or entry.operator in (
        *SHAPE_OPS,
        *SCALE_KEEPING,
        "Slice",
        "Gather",
    )
