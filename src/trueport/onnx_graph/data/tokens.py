"""Making a model's inputs of sentences, with a tokenizer of Hugging Face's `tokenizers`."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from trueport.errors import InputError, describe, located
from trueport.onnx_graph.data.batches import Batch, Input
from trueport.onnx_graph.data.preprocess import Tokenize
from trueport.onnx_graph.data.sentences import Sentence
from trueport.onnx_graph.data.text import MAX_TEXT_BYTES, read_json, read_text
from trueport.report.text import listed

if TYPE_CHECKING:
    from tokenizers import Encoding, Tokenizer

USUAL_LENGTH = 512
# What an input takes, by its name. The first pattern that matches counts.
_ROLES = {
    "past": r"^past",
    "mask": r"mask",
    "types": r"type|segment",
    "positions": r"position|(^|_)pos(_|$)",
    "ids": r"",
}
_PAD_TOKENS = ("[PAD]", "<pad>", "<|pad|>", "<|endoftext|>", "</s>")
# A tokenizer works through all of a text before it cuts it. No token is nearly this long.
_LETTERS_IN_TOKEN = 100


class TextFeeder:
    """A tokenizer, settled for the inputs of a model."""

    def __init__(self, tokenize: Tokenize, inputs: Sequence[Input]) -> None:
        given = Path(tokenize.tokenizer)
        self.file = given / "tokenizer.json" if given.is_dir() else given
        self._tokenizer, self._digest = _load(self.file)
        self._roles = _roles(inputs)
        self.cut = 0  # sentences that were too long

        # transformers keeps these beside the tokenizer, and they rank above what is baked into it.
        beside = self.file.with_name("tokenizer_config.json")
        found = read_json(beside) if beside.is_file() else None
        settings = found if isinstance(found, dict) else {}
        self._fixed = _fixed_length(self._roles, tokenize.max_length)
        self.length = tokenize.max_length or self._fixed or self._usual_length(settings)
        self._padding = self._padding_of(settings)
        self._tokenizer.no_padding()
        side = "left" if settings.get("truncation_side") == "left" else "right"
        self._tokenizer.enable_truncation(self.length, direction=side)
        self._kept = slice(-self._letters, None) if side == "left" else slice(self._letters)

    def __str__(self) -> str:
        return f"tokenizer {self._digest[:8]}, at most {self.length:,} tokens"

    def feed(self, sentences: Iterable[Sentence], batch: int) -> Iterator[Batch]:
        """Batches of one, padded to the model's length, or so that `batch` of them can be joined.

        Without a mask the model would take padding for text, so then a batch is no reason to pad.
        """
        rest, has_mask = iter(sentences), "mask" in self._roles.values()
        while group := [(each.place, self._encoded(each)) for each in islice(rest, batch)]:
            longest = max(len(encoding) for _, encoding in group) if has_mask else 0
            for place, encoding in group:
                encoding.pad(self._fixed or longest, **self._padding)
                with located(place):
                    feeds = self._feeds(encoding)
                yield Batch(feeds, [place])

    @property
    def _letters(self) -> int:
        return self.length * _LETTERS_IN_TOKEN

    def _encoded(self, sentence: Sentence) -> "Encoding":
        with located(sentence.place):
            if self.length <= self._tokenizer.num_special_tokens_to_add(len(sentence.texts) > 1):
                raise InputError(f"a length of {self.length} leaves room for special tokens only")
            first, *pair = (text[self._kept] for text in sentence.texts)
            try:
                encoding = self._tokenizer.encode(first, pair[0] if pair else None)
            except Exception as error:  # it raises Exception itself
                raise InputError(f"the tokenizer refuses it: {describe(error)}") from None
            if not len(encoding):
                raise InputError("the tokenizer makes no token of it")
        self.cut += bool(encoding.overflowing) or max(map(len, sentence.texts)) > self._letters
        return encoding

    def _feeds(self, encoding: "Encoding") -> dict[str, NDArray[Any]]:
        mask = np.array(encoding.attention_mask)
        rows = {
            "ids": np.array(encoding.ids),
            "mask": mask,
            "types": np.array(encoding.type_ids),
            "positions": (mask.cumsum() - 1) * mask,
        }
        return {
            each.name: each.cast(_shaped(each, rows.get(role)))
            for each, role in self._roles.items()
        }

    def _usual_length(self, settings: dict[str, Any]) -> int:
        baked = self._tokenizer.truncation or {}
        stated = (baked.get("max_length"), settings.get("model_max_length"), USUAL_LENGTH)
        return min(each for each in stated if isinstance(each, int) and each > 0)

    def _padding_of(self, settings: dict[str, Any]) -> dict[str, Any]:
        def token(key: str) -> Any:
            value = settings.get(key)
            return value.get("content") if isinstance(value, dict) else value

        baked = self._tokenizer.padding or {}
        names = (token("pad_token"), baked.get("pad_token"), *_PAD_TOKENS, token("eos_token"))
        ids = (self._tokenizer.token_to_id(name) for name in names if isinstance(name, str))
        is_left = settings.get("padding_side", baked.get("direction")) == "left"
        return {
            "pad_id": next((each for each in ids if each is not None), baked.get("pad_id", 0)),
            "pad_type_id": baked.get("pad_type_id", 0),
            "direction": "left" if is_left else "right",
        }


def _load(file: Path) -> tuple["Tokenizer", str]:
    """The tokenizer, and a digest that ties saved statistics to it."""
    try:
        from tokenizers import Tokenizer
    except ModuleNotFoundError:
        raise InputError("--tokenizer needs tokenizers: install the extra [onnx]") from None
    advice = "give the tokenizer.json that save_pretrained writes, or its folder"
    with located("--tokenizer"):
        if not file.is_file():
            raise InputError(f"there is no file {file}, and nothing is downloaded: {advice}")
        text = read_text(file, MAX_TEXT_BYTES, "a tokenizer")
        try:
            tokenizer = Tokenizer.from_str(text)
        except Exception as error:  # it raises Exception itself
            raise InputError(f"{file} is no tokenizer ({str(error)[:200]}): {advice}") from None
    return tokenizer, hashlib.sha256(tokenizer.to_str().encode()).hexdigest()


def _roles(inputs: Sequence[Input]) -> dict[Input, str]:
    roles = {
        each: next(role for role, name in _ROLES.items() if re.search(name, each.name.lower()))
        for each in inputs
    }
    advice = "give arrays for all the inputs in an .npz"
    for each, role in roles.items():
        if role == "past":
            fits = sum(isinstance(size, str) for size in (each.shape or ())[1:]) == 1
        else:
            is_row = each.fits((None, None)) or each.fits((None,))
            fits = is_row and (role == "mask" or each.dtype.kind in "iu")
        if not fits:
            raise InputError(f"--tokenizer: cannot fill {each}: {advice}")
    for role in ("ids", "mask", "types", "positions"):
        takers = [each.name for each in inputs if roles[each] == role]
        if len(takers) > 1 or (role == "ids" and not takers):
            names = listed(takers or [each.name for each in inputs])
            raise InputError(
                f"--tokenizer: cannot tell which of {names} takes the {role}: {advice}"
            )
    return roles


def _fixed_length(roles: dict[Input, str], asked: int | None) -> int | None:
    for each, role in roles.items():
        if role != "past" and each.shape and isinstance(length := each.shape[-1], int):
            if asked and asked > length:
                raise InputError(f"--max-length {asked}: {each} has a fixed length of {length}")
            return length
    return None


def _shaped(target: Input, row: NDArray[Any] | None) -> NDArray[Any]:
    if row is None:  # a decoder's keys and values of earlier tokens, of which there are none
        rest = (target.shape or ())[1:]
        return np.zeros([1, *(size if isinstance(size, int) else 0 for size in rest)])
    return row[None] if target.fits((None, None)) else row
