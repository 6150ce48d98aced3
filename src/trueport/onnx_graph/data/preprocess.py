"""How images and sentences become a model's input."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Literal, NamedTuple

from trueport.errors import InputError
from trueport.onnx_graph.arguments import PathLike, check_choice


class Preset(NamedTuple):
    resize: str
    divisor: int
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)


PRESETS = {
    "imagenet": Preset("crop", 255, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "unit": Preset("stretch", 255),
    "yolo": Preset("letterbox", 255),
    "raw": Preset("stretch", 1),
}
RESIZES = ("crop", "stretch", "letterbox")
LAYOUTS = ("nchw", "nhwc")
MAX_SIDE = 16384
MAX_TOKENS = 1 << 20

ASK_FOR_PREPROCESSING = (
    f"pass --preprocess with the one that the model was trained with ({', '.join(PRESETS)})"
)
ASK_FOR_TOKENIZER = "for sentences, pass --tokenizer with the model's tokenizer.json"


@dataclass(frozen=True)
class Preprocess:
    """A preset (imagenet, unit, yolo or raw), and what differs from it.

    `size` is height and width, for a model that leaves them free. `mean` and `std` apply after
    the preset's division by 255, if it has one; they hold one value, or one for each channel in
    the order in which the channels are fed. `resize` is crop, stretch or letterbox. `layout` is
    nchw or nhwc, for a model whose shape does not tell.
    """

    preset: str
    size: tuple[int, int] | Literal["native"] | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    bgr: bool = False
    resize: str | None = None
    layout: str | None = None

    def __post_init__(self) -> None:
        check_choice("preprocess", self.preset, PRESETS)
        check_choice("resize", self.resize or RESIZES[0], RESIZES)
        check_choice("layout", self.layout or LAYOUTS[0], LAYOUTS)
        if self.size and self.size != "native" and not all(0 < n <= MAX_SIDE for n in self.size):
            raise InputError(f"--size: each side must be from 1 to {MAX_SIDE}")
        mean, std = ([] if each is None else list(each) for each in (self.mean, self.std))
        if not all(map(math.isfinite, mean + std)) or min(std, default=1) <= 0:
            raise InputError("--mean and --std: must be finite, and the deviation more than 0")
        if any(each is not None and not len(each) for each in (self.mean, self.std)):
            raise InputError("--mean and --std: need one value, or one for each channel")
        if PRESETS[self.preset].divisor != 1 and max(mean + std, default=0) > 1:
            raise InputError(
                f"--preprocess {self.preset} scales pixels to 0..1 before --mean and --std: "
                "for values in 0..255, use --preprocess raw"
            )

    @property
    def peak(self) -> float:
        """The largest magnitude that an image can give."""
        preset, order = PRESETS[self.preset], -1 if self.bgr else 1
        mean = preset.mean[::order] if self.mean is None else self.mean
        std = preset.std[::order] if self.std is None else self.std
        channels = islice(zip(cycle(mean), cycle(std)), max(len(mean), len(std)))
        return max(max(abs(m), abs(255 / preset.divisor - m)) / s for m, s in channels)


@dataclass(frozen=True)
class Tokenize:
    """The data is sentences. `tokenizer` is a tokenizer.json of Hugging Face's, or its folder.

    A longer sentence is cut to `max_length` tokens. The default is the model's fixed length, or
    else 512, or less if the tokenizer's files say so.
    """

    tokenizer: PathLike
    max_length: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.tokenizer, str | os.PathLike):
            raise InputError("--tokenizer: must be the path of a tokenizer.json, or of its folder")
        if self.max_length is not None and not 0 < self.max_length <= MAX_TOKENS:
            raise InputError(f"--max-length: must be from 1 to {MAX_TOKENS:,}")


Preprocessing = Preprocess | Tokenize


def as_preprocess(given: str | Preprocessing | None) -> Preprocessing | None:
    return Preprocess(given) if isinstance(given, str) else given
