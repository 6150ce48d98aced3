"""The 16-bit types, and the type of each tensor of a model."""

import math
from dataclasses import dataclass

import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from trueport.onnx_graph.traversal import values_of
from trueport.report.pictures import TypeRange

SINGLE = ir.DataType.FLOAT


@dataclass(frozen=True, kw_only=True)
class NarrowType:
    name: str  # for --dtype
    dtype: ir.DataType
    largest: float
    smallest_normal: float
    smallest: float
    opset: int  # from which the common operators take it
    goal: float  # the centred cosine that its rounding should leave

    def __str__(self) -> str:
        return self.name.upper()

    @property
    def mask(self) -> float:
        """Three such masks and a score can be added without overflow."""
        return 2.0 ** (math.floor(math.log2(self.largest)) - 1)

    @property
    def range(self) -> TypeRange:
        return TypeRange(
            name=str(self),
            largest=self.largest,
            smallest_normal=self.smallest_normal,
            smallest=self.smallest,
        )


FP16 = NarrowType(
    name="fp16",
    dtype=ir.DataType.FLOAT16,
    largest=65504.0,
    smallest_normal=2.0**-14,
    smallest=2.0**-24,
    opset=1,
    goal=0.9999,
)
BF16 = NarrowType(
    name="bf16",
    dtype=ir.DataType.BFLOAT16,
    largest=2.0**128 - 2.0**120,
    smallest_normal=2.0**-126,
    smallest=2.0**-133,
    opset=22,
    goal=0.999,
)
TYPES = {each.name: each for each in (FP16, BF16)}
BY_DTYPE = {each.dtype: each for each in TYPES.values()}


def is_single(value: ir.Value | None) -> bool:
    return bool(value and isinstance(value.type, ir.TensorType) and value.dtype == SINGLE)


def narrow_type_of(model: ir.Model) -> NarrowType | None:
    """The 16-bit type that a model stores or casts to, if any."""
    casts = (node for node in model.graph.all_nodes() if node.op_type == "Cast")
    used = {value.dtype for value in values_of(model) if not value.producer()}
    used |= {ir.DataType(node.attributes.get_int("to", 0)) for node in casts}
    return next((each for dtype, each in BY_DTYPE.items() if dtype in used), None)


def infer_types(model: ir.Model) -> None:
    """Stored types are often missing, and converters leave stale ones."""
    clone = model.clone()
    pairs = list(zip(values_of(model), values_of(clone), strict=True))
    for node in clone.graph.all_nodes():
        for value in node.outputs:
            value.shape = None
            if not node.domain:  # nothing else tells what another domain's operator gives
                value.type = None
    ShapeInferencePass(check_type=False, strict_mode=False)(clone)
    for value, inferred in pairs:
        value.type = inferred.type or value.type
