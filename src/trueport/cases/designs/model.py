"""An ATK design: what each input may be, and how many cases to draw. Attributes are its keys."""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    field_validator,
    model_validator,
)
from typing_extensions import Self

from trueport.cases.designs.document import read_document
from trueport.cases.model import ArgumentType
from trueport.errors import InputError


def _as_list(written: Any) -> Any:
    return written if isinstance(written, list) else [written]


Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Quota = list[tuple[Amount, Share]]
Items = Annotated[list[JsonValue], BeforeValidator(_as_list)]


class _Part(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            raise ValueError(f"expected keys such as {next(iter(cls.model_fields))}:")
        for key in fields:
            if key not in cls.model_fields:
                near = difflib.get_close_matches(str(key)[:40], cls.model_fields, 1)
                hint = f"did you mean {near[0]}?" if near else f"use {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {str(key)[:40]!r}; {hint}")
        return {key: value for key, value in fields.items() if value is not None}


class RandomType(_Part):
    name: Literal["default", "nd"] = "default"
    mean: Items = [-100, 100]
    std: Items = [1, 25]


class Choices(_Part):
    """Items, of which one is drawn by weight."""

    values: Items = []
    weights: list[Amount] = []
    type: Literal["choices"] = "choices"
    random_types: list[RandomType] = []
    invalid_values: JsonValue = None
    custom_dist_ratio: JsonValue = None
    max_length: JsonValue = None  # real designs misplace these two
    min_length: JsonValue = None

    @model_validator(mode="after")
    def _weights_fit(self) -> Self:
        if self.weights and len(self.weights) != len(self.values):
            raise ValueError(f"{len(self.weights)} weights for {len(self.values)} values")
        if self.weights and not 0 < sum(self.weights) < float("inf"):
            raise ValueError("the weights must add up to more than 0")
        return self


class Ranges(_Part):
    valid: Choices | None = None
    invalid: Choices | None = None
    valid_weights: Share = 0.95


class Shapes(_Part):
    dim_numbers: Choices | None = None
    dim_values: Annotated[list[Choices], BeforeValidator(_as_list)] = []
    max_length: Amount = 2**32 - 1  # bytes
    min_length: JsonValue = None


class Boundary(_Part):
    has_empty: bool = True
    has_scalar: bool = True
    has_lower_border: bool = True
    has_upper_border: bool = True
    has_infnan: bool = True

    @property
    def has_tile_edges(self) -> bool:
        return self.has_lower_border or self.has_upper_border


class InputDesign(_Part):
    type: ArgumentType
    name: str | None = None
    required: bool = True
    backward: bool = True
    align_32B: bool | None = None
    outlier_values: tuple[float, float] | None = None
    aclnn_name: str | None = None
    expected_error_msg: str | None = None
    dtypes: Choices | None = None
    ranges: Ranges = Field(default_factory=Ranges)
    shapes: Shapes = Field(default_factory=Shapes)
    tuple_numbers: Choices | None = None
    boundary: Boundary = Field(default_factory=Boundary)

    @property
    def is_tensor(self) -> bool:
        return self.type.startswith("tensor")

    @property
    def is_sequence(self) -> bool:
        return self.type.endswith(("s", "_tuple"))

    @model_validator(mode="after")
    def _keys_suit_the_type(self) -> Self:
        if self.tuple_numbers and not self.is_sequence:
            raise ValueError(f"tuple_numbers is for lists and tuples, not for one {self.type}")
        if "boundary" in self.model_fields_set and not self.is_tensor:
            raise ValueError(f"boundary is for tensors, not for the type {self.type}")
        return self


class Copied(_Part):
    """The keys that go into each case as they are."""

    name: str | None = None
    aclnn_name: str | None = None
    triton_name: str | None = None
    kernel_name: str | None = None
    version: str | None = None
    expected_error_msg: str | None = None
    api: str = "pytorch"
    api_type: str = "function"
    aclnn_api_type: str = "aclnn_function"
    triton_api_type: str = "triton_function"
    fusion_api_type: str = "fusion_function"
    dist_api_type: str = "dist_function"
    kernel_api_type: str = "kernel_function"
    backward: bool = False
    standard: dict[str, JsonValue] = {"acc": "default", "perf": "not_key"}
    outputs: JsonValue = None

    @field_validator("standard")
    @classmethod
    def _with_defaults(cls, standard: dict[str, JsonValue]) -> dict[str, JsonValue]:
        return {"acc": "default", "perf": "not_key"} | standard


class Design(Copied):
    inputs: list[InputDesign]
    method_inputs: list[InputDesign] = []
    tensor_input: InputDesign | None = None
    generate: str = "default"
    dtype_numbers: Annotated[int, Field(ge=0)] = 700
    extra_numbers: Annotated[int, Field(ge=0)] | Literal["all"] = "all"
    shape_distributions: Quota = []
    size_distributions: Quota = []
    fusion_mode: JsonValue = None
    compute_times: JsonValue = None
    shape_inputs: JsonValue = None
    dt_config: JsonValue = None

    @model_validator(mode="after")
    def _one_quota(self) -> Self:
        if self.shape_distributions and self.size_distributions:
            raise ValueError("give shape_distributions or size_distributions, not both")
        return self

    def every_input(self) -> Iterator[tuple[str, InputDesign]]:
        """With its place in the file."""
        for key in ("inputs", "method_inputs"):
            yield from ((f"{key}[{at}]", each) for at, each in enumerate(getattr(self, key)))
        if self.tensor_input:
            yield "tensor_input", self.tensor_input


_NO_EFFECT = {
    Design: ("fusion_mode", "compute_times", "shape_inputs", "dt_config"),
    InputDesign: ("outlier_values", "align_32B"),
    Choices: ("invalid_values", "custom_dist_ratio", "max_length", "min_length"),
    Shapes: ("min_length",),
}


def keys_without_effect(part: Any) -> set[str]:
    """Those that are misplaced, or whose meaning ATK does not publish."""
    if isinstance(part, list):
        return set().union(*map(keys_without_effect, part))
    if not isinstance(part, _Part):
        return set()
    given = {key for key in _NO_EFFECT.get(type(part), ()) if getattr(part, key) not in (None, [])}
    return given | keys_without_effect(list(vars(part).values()))


def read_design(path: Path) -> Design:
    try:
        return Design.model_validate(read_document(path))
    except ValidationError as error:
        first = error.errors()[0]
        steps = (f"[{each}]" if isinstance(each, int) else f".{each}" for each in first["loc"])
        field = "".join(steps).lstrip(".").removesuffix(".constrained-int")
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "missing":
            problem = "missing"
        elif first["type"] != "value_error":
            problem += f", not {str(first['input'])[:40]!r}"
        raise InputError(": ".join(filter(None, [str(path), field[:200], problem]))) from None
