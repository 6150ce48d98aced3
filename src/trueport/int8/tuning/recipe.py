"""A recipe: every choice in a YAML file, and the arrays that go with them in an .npz beside it."""

import hashlib
import io
import zipfile
import zlib
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import yaml
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, TypeAdapter, field_validator

from trueport.errors import InputError, describe
from trueport.int8.formats.base import validated
from trueport.int8.targets import TARGETS
from trueport.int8.tuning.per_token import BLOCKS
from trueport.report.files import read_within, refuse_over, replacing

FORMAT = 2  # 1 has the defaults of safe_weights, tables and per_token
MAX_BYTES = 8 << 20
MAX_ARRAY_BYTES = 8 << 30
Arrays = dict[tuple[str, str], NDArray[Any]]  # by kind, and by tensor or layer

_HEAD = """\
# Replay with: trueport int8 quantize MODEL.onnx --recipe THIS_FILE -o OUT.onnx
# You may edit precision, rounding, bias_correction, range, tables and fp32_tensors.
"""


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Smoothing(_Strict):
    strength: float | None = None
    shifted: bool
    into: str | None = None  # the node that takes it in; without one it needs a Mul and an Add


class PerToken(_Strict):
    rotation: Literal[BLOCKS]  # type: ignore[valid-type]


class Tensor(_Strict):
    range: tuple[FiniteFloat, FiniteFloat]  # after smoothing
    smoothing: Smoothing | None = None
    per_token: PerToken | None = None

    @field_validator("range")
    @classmethod
    def _holds_zero(cls, ends: tuple[float, float]) -> tuple[float, float]:
        if not ends[0] <= 0 <= ends[1] or ends[0] == ends[1]:
            raise ValueError("must run from at most 0 to at least 0, and not be empty")
        return ends

    @property
    def peak(self) -> float:
        return max(map(abs, self.range))


class Layer(_Strict):
    precision: Literal["int8", "float"]
    reason: Literal["sensitive", "excluded"] | None = None
    rounding: Literal["nearest", "compensated"] = "nearest"
    bias_correction: bool = False
    sensitivity: FiniteFloat | None = None
    multiply_adds: Annotated[int, Field(ge=0)] | None = None


class Recipe(_Strict):
    format: int
    model: str  # digests
    arrays: str = ""
    target: Literal[tuple(TARGETS)]  # type: ignore[valid-type]
    fp16: bool = False
    fp32_tensors: list[str] = []
    safe_weights: bool = False
    tables: list[str] = []  # the embeddings that are stored in INT8
    layers: dict[str, Layer]
    tensors: dict[str, Tensor]

    def with_floats(self, names: list[str]) -> "Recipe":
        change = {"precision": "float", "reason": "sensitive"}
        changed = {name: self.layers[name].model_copy(update=change) for name in names}
        return self.model_copy(update={"layers": self.layers | changed})

    def seal(self, arrays: bytes) -> str:
        """Ties the arrays to the choices that they were computed for."""
        smoothed = sorted(
            (n, t.smoothing.model_dump_json()) for n, t in self.tensors.items() if t.smoothing
        )
        turned = sorted((n, t.per_token.rotation) for n, t in self.tensors.items() if t.per_token)
        choices = [*smoothed, *turned, *["safe_weights"] * self.safe_weights]
        return hashlib.sha256(arrays + repr(choices).encode()).hexdigest()


def recipe_files(output: Path) -> tuple[Path, Path]:
    recipe = output.parent / f"{output.stem}.recipe.yaml"
    return recipe, arrays_file(recipe)


def arrays_file(recipe: Path) -> Path:
    return recipe.parent / f"{recipe.stem}.npz"


def write_recipe(recipe: Recipe, arrays: Arrays, path: Path) -> None:
    packed = io.BytesIO()
    # Not numpy's writer, which stamps the time and takes ten times as long to compress.
    with zipfile.ZipFile(packed, "w") as archive:
        for (kind, name), array in sorted(arrays.items()):
            content = io.BytesIO()
            np.save(content, np.ascontiguousarray(array))
            entry = zipfile.ZipInfo(f"{kind}:{name}.npy")
            archive.writestr(entry, content.getvalue(), zipfile.ZIP_DEFLATED, compresslevel=1)
    sealed = recipe.model_copy(update={"arrays": recipe.seal(packed.getvalue())})
    document = sealed.model_dump(mode="json", exclude_none=True)
    text = yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=200)
    with replacing(path) as file, replacing(arrays_file(path)) as beside:
        file.write(_HEAD + text)
        beside.buffer.write(packed.getvalue())


def read_recipe(path: Path) -> tuple[Recipe, Arrays]:
    try:
        recipe = _parsed(read_within(path, MAX_BYTES, "a recipe"))
        packed = read_within(arrays_file(path), MAX_ARRAY_BYTES, "a recipe's arrays")
        if recipe.seal(packed) != recipe.arrays:
            raise InputError(
                "its smoothing was edited, or per_token or safe_weights, or "
                f"{arrays_file(path).name} is of another run. "
                "Ranges and weights depend on those: undo that, or quantize with --data again"
            )
        with np.load(io.BytesIO(packed), allow_pickle=False) as stored:
            size = sum(each.file_size for each in stored.zip.infolist())
            refuse_over(MAX_ARRAY_BYTES, size, "a recipe's arrays")
            parts = {name: name.partition(":") for name in stored.files}
            return recipe, {(kind, of): stored[name] for name, (kind, _, of) in parts.items()}
    except OSError as error:
        raise InputError(f"{error.filename}: cannot read: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{arrays_file(path)}: not readable: {describe(error)}") from None


class _Loader(yaml.SafeLoader):
    def fetch_alias(self) -> None:
        # A few lines of them can stand for more values than memory holds.
        raise InputError(f"line {self.line + 1}: an alias; write its value out")

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen: set[str] = set()
        for name, _ in node.value:
            if isinstance(name, yaml.ScalarNode):
                if name.value in seen:
                    raise InputError(f"line {name.start_mark.line + 1}: {name.value!r} is repeated")
                seen.add(name.value)
        return super().construct_mapping(node, deep)


def _parsed(content: bytes) -> Recipe:
    try:
        document = yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{place}not a recipe: {error.problem}") from None
    except InputError:
        raise
    except Exception as error:  # PyYAML raises many kinds for a tag that its value does not fit
        raise InputError(f"not a recipe: {' '.join(str(error).split())[:200]}") from None
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        raise InputError("not a recipe: it has no number under 'format'")
    if not 1 <= document["format"] <= FORMAT:
        raise InputError(f"has format {document['format']}, and this trueport reads 1 to {FORMAT}")
    return validated(TypeAdapter(Recipe), document)
