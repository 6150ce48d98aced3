"""The JSON of FlashInfer-Bench and SOL-ExecBench, as far as judging needs it."""

from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError, model_validator
from typing_extensions import Self

from trueport.errors import InputError

MOST_LENGTH = 1 << 40

Length = Annotated[int, Field(ge=0, le=MOST_LENGTH)]
Dtype = Literal[
    "float64",
    "float32",
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "float4_e2m1",
    "float4_e2m1fn_x2",
    "int64",
    "int32",
    "int16",
    "int8",
    "bool",
]

_Document = TypeVar("_Document", bound=BaseModel)


class Constant(BaseModel):
    type: Literal["const"]
    value: Length


class Variable(BaseModel):
    type: Literal["var"]


class Derived(BaseModel):
    type: Literal["expr"]
    expression: str


class Argument(BaseModel):
    shape: list[str] | None  # None is a Python scalar
    dtype: Dtype
    description: str | None = None


class Definition(BaseModel):
    name: str
    op_type: str | None = None
    axes: dict[str, Annotated[Constant | Variable | Derived, Field(discriminator="type")]]
    inputs: dict[str, Argument]
    outputs: dict[str, Argument] = Field(min_length=1)
    reference: str
    constraints: list[str] | None = None
    custom_inputs_entrypoint: str | None = None

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if both := self.inputs.keys() & self.outputs.keys():
            raise ValueError(f"{min(both)} is both an input and an output")
        for name, argument in (self.inputs | self.outputs).items():
            # SOL-ExecBench also takes a number in place of an axis.
            for axis in argument.shape or ():
                if axis not in self.axes and not axis.isdecimal():
                    raise ValueError(f"{name} has the axis {axis}, which is not among the axes")
        return self


class Drawn(BaseModel):
    type: Literal["random", "custom"]


class Scalar(BaseModel):
    type: Literal["scalar"]
    value: bool | int | float


class Stored(BaseModel):
    type: Literal["safetensors"]
    path: str
    tensor_key: str
    shape: list[int] = []  # as its file has it


class Tolerance(BaseModel):
    max_atol: float = 0.01
    max_rtol: float = 0.01
    required_matched_ratio: float = 0.99
    max_error_cap: float | None = None
    allow_negative_inf: bool = False


class Workload(BaseModel):
    axes: dict[str, Length]
    inputs: dict[str, Annotated[Drawn | Scalar | Stored, Field(discriminator="type")]] = {}
    tolerance: Tolerance | None = None


class Trace(BaseModel):
    """A line of FlashInfer-Bench's files. One of SOL-ExecBench's is a bare workload."""

    definition: str
    workload: Workload


class Problem(BaseModel, ser_json_inf_nan="constants"):
    """What travels to a worker. The paths of stored inputs are among the statement's files."""

    definition: Definition
    workloads: list[Workload]
    is_sol: bool


class Source(BaseModel):
    path: str
    content: str | None = None  # SOL-ExecBench then reads the file beside the solution


class Spec(BaseModel):
    language: str | None = None
    languages: list[str] = []
    entry_point: str
    destination_passing_style: bool = True


class Solution(BaseModel):
    definition: str
    spec: Spec
    sources: list[Source] = Field(min_length=1)


class Heading(BaseModel):
    """Enough of any of these to tell which it is, and whose."""

    name: str | None = None
    definition: str | None = None
    workload: object = None


def parsed(
    kind: type[_Document], text: str | bytes, error: type[InputError] = InputError
) -> _Document:
    try:
        return kind.model_validate_json(text)
    except ValidationError as errors:
        raise error(first_fault(errors)) from None


def first_fault(errors: ValidationError) -> str:
    first = errors.errors()[0]
    field = ".".join(map(str, first["loc"]))[:200]
    fault = "missing" if first["type"] == "missing" else first["msg"].removeprefix("Value error, ")
    return " ".join(f"{field}: {fault[:300]}".removeprefix(": ").split())
