"""One case of an ATK file: a recipe for a call, with no tensor data."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Final, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)
from typing_extensions import Self

from trueport.cases.ranges import (
    Absent,
    Choice,
    Empty,
    Number,
    Range,
    parse_number,
    parse_numbers,
    parse_text,
)
from trueport.tensors.dtypes import (
    TENSOR_DTYPES,
    TEXT_DTYPES,
    leading_dtype,
    plain_dtype,
    tensor_dtype,
)

BUILT_IN_EXECUTORS = "function", "method", "tensor"
MAX_RANK = 64
MAX_OUTPUTS = 1024
RECORDING_FORMAT: Final = 1

ArgumentType = Literal[
    "tensor", "tensors", "tensor_tuple",
    "scalar", "scalars", "scalar_tuple",
    "attr", "attrs", "attr_tuple",
]  # fmt: skip

Size = Annotated[int, Field(ge=0, lt=2**63)]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            raise ValueError(f"expected an object, not {str(fields)[:40]}")
        return {
            key: value
            for key, value in fields.items()
            if value is not None or key == "range_values"
        }


def _parse_range(spelled: Any, info: ValidationInfo) -> Range:
    dtype = info.data.get("dtype")
    if dtype in (None, "ellipsis"):  # None: the dtype was refused, and that is the error to show
        return Choice((0,))
    if dtype not in TEXT_DTYPES:
        values = parse_numbers(spelled)
        is_tensor = info.data.get("type", "").startswith("tensor")
        return Absent() if isinstance(values, Empty) and not is_tensor else values
    text = parse_text(spelled)
    if dtype == "torch_dtype":
        if text.items in (("default",), ("null",)):
            return Absent()
        return Choice(tuple(TENSOR_DTYPES[tensor_dtype(str(item))][0] for item in text.items))
    return text


class Recorded(_Record):
    """What a real call had, and ATK has no key for."""

    strides: tuple[Size, ...] | None = None
    offset: Size = 0
    storage: int | None = None  # the same number for tensors that share memory
    values: tuple[Annotated[Number, PlainValidator(parse_number)], ...] | None = None
    empty: bool = False  # the argument is a list with no members


class Origin(_Record):
    """The mark of a recorded case."""

    format: Literal[1]
    where: str = ""


class Descriptor(_Record):
    """One tensor or plain value."""

    name: str = ""
    type: ArgumentType
    dtype: str
    range_values: Annotated[Range, PlainValidator(_parse_range)]
    shape: Annotated[tuple[Size, ...], Field(max_length=MAX_RANK)] | None = Field(
        None, validate_default=True
    )
    backward: bool = False
    recorded: Recorded | None = Field(None, alias="trueport")

    @field_validator("dtype")
    @classmethod
    def _known_dtype(cls, dtype: str, info: ValidationInfo) -> str:
        is_tensor = info.data.get("type", "").startswith("tensor")
        return tensor_dtype(dtype) if is_tensor else plain_dtype(dtype)

    @field_validator("shape", mode="before")
    @classmethod
    def _only_tensors_have_shapes(cls, shape: Any, info: ValidationInfo) -> Any:
        values = info.data.get("range_values")
        if not info.data.get("type", "").startswith("tensor") or isinstance(values, Absent):
            return None
        if isinstance(values, Empty) and not (isinstance(shape, list) and 0 in shape):
            return [0, *shape[1:]] if isinstance(shape, list) else [0]
        if shape is None:
            raise ValueError("a tensor needs a shape; [] is a scalar")
        return shape

    @model_validator(mode="after")
    def _recording_fits(self) -> Self:
        strides, values = (
            (self.recorded.strides, self.recorded.values) if self.recorded else (None,) * 2
        )
        if strides is not None and len(strides) != len(self.shape or ()):
            raise ValueError("trueport.strides: there must be one for each axis of the shape")
        if values is not None and len(values) != self.elements:
            raise ValueError(f"trueport.values: the shape needs {self.elements}, not {len(values)}")
        return self

    @property
    def elements(self) -> int:
        return 0 if self.shape is None else math.prod(self.shape)

    def __str__(self) -> str:
        return self.dtype if self.shape is None else f"{self.dtype} {list(self.shape)}"


class Argument(_Record):
    """One argument of a call: a single value, or a list or tuple of them."""

    members: Annotated[tuple[Descriptor, ...], Field(min_length=1)]
    is_sequence: bool

    @property
    def name(self) -> str:
        return self.members[0].name

    @property
    def is_tuple(self) -> bool:
        return self.members[0].type.endswith("_tuple")


def _as_argument(written: Any) -> dict[str, Any]:
    if isinstance(written, list):
        return {"members": written, "is_sequence": True}
    plural = isinstance(written, dict) and str(written.get("type")).endswith(("s", "_tuple"))
    return {"members": [written], "is_sequence": plural}


WrittenArgument = Annotated[Argument, BeforeValidator(_as_argument)]


class Accuracy(_Record):
    """The standard that a case names, with its options as written."""

    name: str = "default"
    options: dict[str, Any] = Field(default_factory=dict)


def _as_accuracy(standard: Any) -> dict[str, Any]:
    named = standard.get("acc") if isinstance(standard, dict) else standard
    if named is None or isinstance(named, str):
        return {"name": named or None}
    if not isinstance(named, dict) or len(named) != 1:
        raise ValueError("acc is a name, or an object whose one key is the name")
    ((name, options),) = named.items()
    return {"name": name, "options": options}


def _as_speeds(standard: Any) -> Any:
    """The least mean ratio to the reference's speed, and the least for one case.

    ATK does not publish the thresholds behind a bare name such as `not_key`.
    """
    named = standard.get("perf") if isinstance(standard, dict) else None
    given = next(iter(named.values()), None) if isinstance(named, dict) else named
    return given if isinstance(given, list) and len(given) == 2 else None


class Case(_Record):
    """Keys that trueport has no use for are ignored, as they are by ATK."""

    id: int = 0
    name: str = ""
    aclnn_name: str = ""
    api_type: str = "function"
    inputs: tuple[WrittenArgument, ...]
    method_inputs: tuple[WrittenArgument, ...] = ()
    tensor_input: WrittenArgument | None = None
    standard: Annotated[Accuracy, BeforeValidator(_as_accuracy)] = Field(default_factory=Accuracy)
    outputs: Annotated[tuple[int | str, ...], Field(max_length=MAX_OUTPUTS)] = ()
    backward: bool = False
    expected_error_msg: Annotated[str, Field(coerce_numbers_to_str=True)] = ""
    default_seed: int | None = None
    origin: Origin | None = Field(None, alias="trueport")
    least_speed: Annotated[tuple[float, float] | None, BeforeValidator(_as_speeds)] = Field(
        None, validation_alias="standard"
    )

    @field_validator("outputs", mode="before")
    @classmethod
    def _positions_or_names(cls, outputs: Any) -> Any:
        if isinstance(outputs, str):
            parts = filter(None, map(str.strip, outputs.split(",")))
            return [int(part) if part.isdecimal() else part for part in parts]
        if isinstance(outputs, list):  # descriptors of the results say nothing about arguments
            return [item for item in outputs if not isinstance(item, dict | list)]
        return [outputs]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.api_type == "tensor" and self.tensor_input is None:
            raise ValueError("tensor_input: the `tensor` executor needs one")
        for output in self.outputs:
            self.argument_for(output)
        return self

    def argument_for(self, output: int | str) -> Argument:
        """The argument that an entry of `outputs` points to."""
        if isinstance(output, str):
            found = [argument for argument in self.inputs if argument.name == output]
        else:
            positional = [argument for argument in self.inputs if not argument.name]
            found = list(positional or self.inputs)[output:] if output >= 0 else []
        if not found or not found[0].members[0].type.startswith("tensor"):
            raise ValueError(f"outputs: {output!r} is not a tensor argument of this case")
        return found[0]

    @property
    def arguments(self) -> list[Argument]:
        """What the operator is called with, in order."""
        receiver = [self.tensor_input] if self.api_type == "tensor" and self.tensor_input else []
        return receiver + _parameters(self.inputs)

    @property
    def constructor_arguments(self) -> list[Argument]:
        return _parameters(self.method_inputs) if self.api_type == "method" else []

    @property
    def summary(self) -> str:
        """The first few tensors' dtypes and shapes."""
        tensors = [str(tensor) for tensor in self.tensors()]
        return ", ".join(tensors[:4] + ["..."] * (len(tensors) > 4))

    @property
    def elements(self) -> int:
        return sum(tensor.elements for tensor in self.tensors())

    @property
    def dtype(self) -> str | None:
        return leading_dtype(tensor.dtype for tensor in self.tensors())

    def tensors(self) -> Iterator[Descriptor]:
        for argument in self.arguments + self.constructor_arguments:
            yield from (member for member in argument.members if member.shape is not None)


def _parameters(arguments: tuple[Argument, ...]) -> list[Argument]:
    return [argument for argument in arguments if argument.members[0].dtype != "non_param"]
