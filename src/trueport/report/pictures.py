"""The data behind a report's pictures. None of it grows with the size of a tensor."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Patch:
    """Part of a tensor, seen as a matrix whose columns are its last axis that is longer than 1.

    A cell is `.` if its elements are right, `#` if all are wrong, and else the tenths that are
    wrong, from 1 to 9.
    """

    origin: tuple[int, int]  # the row and column of the first cell
    step: tuple[int, int]  # the rows and columns in a cell
    rows: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ElementMap:
    """Which elements are wrong. If the first patch is coarse, a second shows single elements."""

    shape: tuple[int, ...]
    wrong: int
    patches: tuple[Patch, ...]


@dataclass(frozen=True, kw_only=True)
class ErrorMap:
    """How far an output is from what was expected, as a matrix like that of a `Patch`.

    A cell shows its largest error, as a share of `scale`: `.` none, `1` up to 1e-6, each further
    digit up to ten times as much, `9` over 10, and `!` a NaN or an infinity that is out of place.
    """

    shape: tuple[int, ...]
    scale: float  # the root mean square of what was expected, or 1 if that is 0
    worst: float  # the largest finite error
    step: tuple[int, int]
    rows: tuple[str, ...]
    where: str | None = None  # its input, if that is not the finding's own


@dataclass(frozen=True, kw_only=True)
class SizeMap:
    """The sizes that a search has tried. An input has one for each of the `dimensions`."""

    dimensions: tuple[str, ...]  # as in "a.shape[1]"
    example: tuple[int, ...]
    blamed: tuple[int, ...] = ()  # the positions of those that the finding's condition names
    passed: tuple[tuple[int, ...], ...] = ()
    failed: tuple[tuple[int, ...], ...] = ()
    refused: tuple[tuple[int, ...], ...] = ()  # by the kernel, with an error
    left_out: int = 0  # further inputs, for which there was no room


@dataclass(frozen=True, kw_only=True)
class Strip:
    """A run of memory. A cell shows the gravest of what it holds.

    From the least: `.` guard, `_` gap, `o` element, `x` wrong element, `!` stray write.
    """

    start: int  # in bytes from the tensor's first element
    step: int  # the bytes in a cell
    cells: str


@dataclass(frozen=True, kw_only=True)
class MemoryMap:
    """A tensor and the bytes around it. If the first strip is coarse, others show its details."""

    tensor: str
    span: int  # the bytes from the start of its first element to the end of its last
    strips: tuple[Strip, ...]


@dataclass(frozen=True, kw_only=True)
class Histogram:
    """Counts of magnitudes, in equal bins from 0 to the tensor's peak."""

    counts: tuple[int, ...]
    clipped: float  # the share of the values that lie over half a step beyond the range


@dataclass(frozen=True, kw_only=True, slots=True)
class TensorProfile:
    name: str
    kind: Literal["activation", "constant", "internal"] = "activation"  # internal: the parser's
    range: float | None = None
    earlier_range: float | None = None  # in the first of two files
    peak: float | None = None  # the largest magnitude in the data
    histogram: Histogram | None = None
    snr_db: float | None = None

    # Of a model in a 16-bit type. The magnitudes are those of the float model.
    typical: float | None = None  # the root mean square of its values
    shift: int | None = None  # it is stored divided by this power of two
    wide: bool | None = None  # it stays in FP32


@dataclass(frozen=True, kw_only=True, slots=True)
class LayerProfile:
    name: str
    precision: Literal["int8", "float"]
    sensitivity: float | None = None  # its share of the error, with every layer in INT8
    multiply_adds: int | None = None


@dataclass(frozen=True, kw_only=True)
class TypeRange:
    """The magnitudes that a floating-point type holds."""

    name: str
    largest: float
    smallest_normal: float  # below this it loses digits
    smallest: float


@dataclass(frozen=True, kw_only=True)
class Profile:
    """A model along its depth. A name is also the subject of a result, if it has one."""

    order: Literal["model", "file"]  # a range file alone need not follow the graph
    tensors: tuple[TensorProfile, ...] = ()
    layers: tuple[LayerProfile, ...] = ()
    narrow: TypeRange | None = None  # the type that the tensors are held against
