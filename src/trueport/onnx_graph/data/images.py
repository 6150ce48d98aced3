"""Decoding an image, and making one sample of it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from trueport.errors import InputError, describe
from trueport.onnx_graph.data.batches import Input, shown
from trueport.onnx_graph.data.preprocess import PRESETS, Preprocess

SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".avif", ".gif"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm"),
}
# Pillow goes by content, and would start Ghostscript for a PostScript file under any name.
_DECODERS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF", "AVIF")
BITS_USED = "bits used"  # in the `info` of an image that had 16
_CHANNELS = (1, 3, 4)
_LETTERBOX_GREY = 114


def decode(path: Path) -> Image.Image:
    """The image, upright, with 8 bits to a channel."""
    try:
        with Image.open(path, formats=_DECODERS) as file:
            image = ImageOps.exif_transpose(file)
            image.load()
    except UnidentifiedImageError:
        raise InputError("not an image") from None
    except Exception as error:  # what a decoder raises for a damaged file is not documented
        raise InputError(describe(error)) from None
    if image.mode.startswith("I;16") or (image.mode, file.format) == ("I", "PPM"):
        pixels = np.asarray(image)
        image = Image.fromarray((pixels >> 8).astype(np.uint8))
        image.info[BITS_USED] = int(pixels.max()).bit_length()
    if image.mode in ("I", "F"):
        raise InputError("32-bit pixels have no known white")
    return image


def from_pixels(array: NDArray[Any], *, channels_first: bool) -> Image.Image:
    """An image from HW, HWC or CHW. If both would do, `channels_first` decides."""
    with np.errstate(invalid="ignore"):
        pixels = array.astype(np.uint8)
    if not np.array_equal(pixels, array):
        raise InputError(
            "--preprocess takes pixels, which are whole numbers from 0 to 255: "
            "leave it out to feed these values as they are"
        )
    if pixels.ndim == 3:
        if len(pixels) in _CHANNELS and (channels_first or pixels.shape[2] not in _CHANNELS):
            pixels = pixels.transpose(1, 2, 0)
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels
    if not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise InputError(f"{shown(array.shape)} is not the shape of an image")
    return Image.fromarray(pixels)


class ImageFeeder:
    """Preprocessing, settled for one input of a model."""

    def __init__(self, preprocess: Preprocess, target: Input) -> None:
        shape = ("?",) * 4 if target.shape is None else target.shape
        if len(shape) != 4:
            raise InputError(
                f"images need four axes, unlike {target}: give arrays as it takes them"
            )
        self.target = target
        self.channels_first = _layout(preprocess, target, shape) == "nchw"
        channels, height, width = shape[1:] if self.channels_first else (shape[3], *shape[1:3])
        self.channels = channels if isinstance(channels, int) else 3
        if self.channels not in _CHANNELS:
            raise InputError(f"{target} has {self.channels} channels, and an image 1, 3 or 4")
        self._size = _size(preprocess, target, height, width)

        preset, order = PRESETS[preprocess.preset], -1 if preprocess.bgr else 1
        self._resize, self._divisor = preprocess.resize or preset.resize, preset.divisor
        self._mode = {1: "L", 3: "RGB", 4: "RGBA"}[self.channels]
        self._bgr = preprocess.bgr and self.channels > 1
        self._mean = self._per_channel("mean", preprocess.mean, preset.mean[::order])
        self._std = self._per_channel("std", preprocess.std, preset.std[::order])
        if target.dtype.kind != "f" and self._divisor != 1:
            raise InputError(f"{target} takes whole numbers: use --preprocess raw")

    def __str__(self) -> str:
        steps = ["BGR" if self._bgr else self._mode.replace("L", "grey")]
        if self._size:
            steps.append(f"{self._resize} to {self._size[1]}x{self._size[0]}")
        if self._divisor != 1:
            steps.append(f"/ {self._divisor}")
        for label, values, neutral in (("mean", self._mean, 0), ("deviation", self._std, 1)):
            if (values != neutral).any():
                steps.append(f"{label} {' '.join(f'{value:g}' for value in values.flat)}")
        return ", ".join(steps)

    def feed(self, image: Image.Image) -> NDArray[Any]:
        """A batch of one."""
        if image.has_transparency_data:  # Pillow warns if a palette goes straight to RGB
            image = image.convert("RGBA")
        resized = np.asarray(self._resized(image.convert(self._mode)))
        pixels = np.atleast_3d(resized).transpose(2, 0, 1)
        if self._bgr:
            pixels = pixels[[2, 1, 0, 3][: self.channels]]
        values = (pixels.astype(np.float32, order="C") / self._divisor - self._mean) / self._std
        return self.target.cast(
            (values if self.channels_first else values.transpose(1, 2, 0))[None]
        )

    def _resized(self, image: Image.Image) -> Image.Image:
        if self._size in (None, image.size):
            return image
        if self._resize == "crop":
            return ImageOps.fit(image, self._size, Image.Resampling.BICUBIC)
        if self._resize == "stretch":
            return image.resize(self._size, Image.Resampling.BILINEAR)
        (width, height), grey = self._size, (_LETTERBOX_GREY,) * self.channels
        ratio = min(width / image.width, height / image.height)
        inner = max(1, round(image.width * ratio)), max(1, round(image.height * ratio))
        canvas = Image.new(self._mode, self._size, grey)
        corner = (width - inner[0]) // 2, (height - inner[1]) // 2
        canvas.paste(image.resize(inner, Image.Resampling.BILINEAR), corner)
        return canvas

    def _per_channel(
        self, flag: str, given: Sequence[float] | None, preset: Sequence[float]
    ) -> NDArray[np.float32]:
        values = preset if given is None else given
        if len(values) not in (1, self.channels):
            raise InputError(
                f"--{flag}: {len(values)} values{' in this preset' if given is None else ''}, "
                f"but {self.target} has {self.channels} to a pixel"
            )
        return np.array(values, np.float32).reshape(-1, 1, 1)


def _layout(preprocess: Preprocess, target: Input, shape: Sequence[int | str]) -> str:
    def holds_channels(size: int | str) -> bool:
        return size in _CHANNELS or str(size).lower() == "c" or "channel" in str(size).lower()

    if preprocess.layout:
        return preprocess.layout
    first, last = holds_channels(shape[1]), holds_channels(shape[3])
    if first == last:
        raise InputError(f"cannot tell where {target} has its channels: pass --layout nchw or nhwc")
    return "nchw" if first else "nhwc"


def _size(
    preprocess: Preprocess, target: Input, height: int | str, width: int | str
) -> tuple[int, int] | None:
    """Width and height, as Pillow has them; None to keep each image's own."""
    if preprocess.size is None and isinstance(height, int) and isinstance(width, int):
        return width, height
    if preprocess.size is None:
        raise InputError(f"{target} has no fixed size: pass --size HEIGHTxWIDTH, or --size native")
    asked = ("native", "native") if preprocess.size == "native" else preprocess.size
    if any(isinstance(n, int) and n != m for n, m in zip((height, width), asked, strict=True)):
        raise InputError(f"--size: does not fit {target}")
    return None if preprocess.size == "native" else (preprocess.size[1], preprocess.size[0])
