"""What a target is."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Target:
    """The collections hold ONNX operators."""

    name: str  # for --target
    title: str
    advice: str  # what to do with the written model
    is_symmetric: bool  # int8 with no zero point; else uint8 activations and stored int8 weights
    takes_fp16: bool  # for what is not INT8
    runs_here: bool  # whether its own fused kernels judge a model, or Q/DQ as ONNX defines it
    layers: Collection[str]  # that have an INT8 kernel
    longest_attention: int  # in keys
    epilogue: Collection[str]  # fused into the convolution before them
    commuting: Collection[str]  # a Q or a DQ moves across these
    can_saturate: bool = False  # its kernels do, on some processors
    shrinks_tables: bool = False  # embeddings are stored in INT8
    quantizes_skips: bool = False  # the skip input of a convolutional block's Add
    pools: Collection[str] = ()  # quantized between two INT8 layers
    quantized_outputs: Collection[str] = ()  # fused only if their result is quantized too
