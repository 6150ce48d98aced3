"""The options that the commands of `trueport int8` share."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from trueport.cli.options import option
from trueport.errors import InputError

if TYPE_CHECKING:
    from trueport.int8 import Preprocess, Tokenize


DATA = (
    "Images, .npy, .npz or JSON: a folder, a file or a .txt of paths. With --tokenizer, sentences "
    "in .txt or .jsonl. Repeatable."
)
Model = Annotated[Path, typer.Argument(metavar="MODEL.onnx", help="A float ONNX model.")]
Cache = Annotated[
    Path, typer.Argument(metavar="CACHE", help="A range file of any format, or a Q/DQ model.")
]
Data = Annotated[list[Path] | None, option("PATH", DATA)]
Batch = Annotated[
    int | None, option("N", "Samples in a batch. Default: the model's fixed size, or 1.")
]
Limit = Annotated[int | None, option("N", "Use only this many samples, evenly spaced.")]
Provider = Annotated[
    str, option("NAME", "The ONNX Runtime provider that runs the model, such as cuda.")
]
Jobs = Annotated[int | None, option("N", "Batches that run at once. Default: one for each core.")]


@dataclass(frozen=True)
class Images:
    """How images or sentences become input. Its fields are options wherever `@with_images` is."""

    preprocess: Annotated[
        str | None,
        option(
            "NAME", "For images: imagenet, unit (0 to 1), yolo (letterboxed) or raw (0 to 255)."
        ),
    ] = None
    size: Annotated[
        str | None, option("HxW", "The image size, if the model leaves it free; or native.")
    ] = None
    mean: Annotated[
        str | None, option("LIST", "Subtract this, after the preset's scaling: 0.5 or 0.4,0.5,0.6.")
    ] = None
    std: Annotated[str | None, option("LIST", "Then divide by this deviation.")] = None
    bgr: Annotated[bool, typer.Option("--bgr", help="Feed blue first, as OpenCV does.")] = False
    resize: Annotated[
        str | None, option("NAME", "crop, stretch or letterbox. Default: the preset's.")
    ] = None
    layout: Annotated[
        str | None, option("NAME", "nchw or nhwc, if the model's input does not tell.")
    ] = None
    tokenizer: Annotated[
        Path | None, option("PATH", "For sentences: the model's tokenizer.json, or its folder.")
    ] = None
    max_length: Annotated[
        int | None,
        option("N", "Cut sentences to this many tokens. Default: the model's, or at most 512."),
    ] = None

    def parsed(self) -> "Preprocess | Tokenize | None":
        from trueport.int8 import Preprocess, Tokenize

        if self.tokenizer is not None:
            if any(astuple(replace(self, tokenizer=None, max_length=None))):
                raise InputError("--tokenizer is for sentences: leave out the flags for images")
            return Tokenize(self.tokenizer, self.max_length)
        if self.max_length is not None:
            raise InputError("--max-length counts tokens: pass --tokenizer too")
        if self.preprocess is not None:
            numbers = _numbers("mean", self.mean), _numbers("std", self.std)
            size, layout = _size(self.size), self.layout and self.layout.lower()
            return Preprocess(self.preprocess, size, *numbers, self.bgr, self.resize, layout)
        if any(astuple(self)):
            raise InputError("the flags for images adjust a preset: pass --preprocess too")
        return None


NO_IMAGES = Images()


def with_images(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of the command's parameter `images` in its place."""
    flags = inspect.signature(Images).parameters
    parameters = [
        flag
        for each in inspect.signature(command).parameters.values()
        for flag in (flags.values() if each.name == "images" else [each])
    ]

    @functools.wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        images = Images(**{name: options.pop(name) for name in flags})
        command(*arguments, images=images, **options)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run


def _size(text: str | None) -> tuple[int, int] | Literal["native"] | None:
    if text is None:
        return None
    if text == "native":
        return "native"
    found = re.fullmatch(r"(\d{1,9})(?: ?[x,] ?(\d{1,9}))?", text.lower())
    if not found:
        raise InputError(f"--size: {text!r} is not a size such as 224 or 480x640")
    return int(found[1]), int(found[2] or found[1])


def _numbers(flag: str, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [*map(float, text.strip("[]()").replace(",", " ").split())]
    except ValueError:
        raise InputError(f"--{flag}: {text!r} is not a list such as 0.485,0.456,0.406") from None
