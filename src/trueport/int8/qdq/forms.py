"""The operators that TensorRT's parser reads as a Q or a DQ, as of onnx-tensorrt 10.15."""

from typing import NamedTuple

import onnx_ir as ir

from trueport.onnx_graph.operators import DEQUANTIZE, QUANTIZE

FP8, FP4, INT4 = ir.DataType.FLOAT8E4M3FN, ir.DataType.FLOAT4E2M1, ir.DataType.INT4
# The one size of block that each of these types of codes has: MXFP8 and NVFP4.
BLOCK_SIZES = {FP8: 32, FP4: 16}
# ModelOpt exports this for an NVFP4 weight, and then replaces it. The parser does not know it.
PLACEHOLDER = "TRT_FP4QDQ"


class Form(NamedTuple):
    operator: str  # the standard one that it stands for
    code_type: ir.DataType | None = None  # unless the node states one
    is_dynamic: bool = False  # it computes a scale for each block, as its second output
    is_mx: bool = False  # its scales are powers of two, stored as exponents in uint8
    has_block_shape: bool = False  # its blocks may span several axes; only the builder checks them
    axis: int = 1  # unless the node states one


# The parser goes by the name alone, whatever the domain.
FORMS = {
    QUANTIZE: Form(QUANTIZE),
    DEQUANTIZE: Form(DEQUANTIZE),
    # In 10.1.
    "TRT_FP8QuantizeLinear": Form(QUANTIZE, FP8),
    "TRT_FP8DequantizeLinear": Form(DEQUANTIZE, FP8),
    "TRT_INT4QuantizeLinear": Form(QUANTIZE, INT4),
    "TRT_INT4DequantizeLinear": Form(DEQUANTIZE, INT4),
    # FP4 came with 10.8.
    "TRT_FP4DynamicQuantize": Form(QUANTIZE, FP4, is_dynamic=True),
    # Since 10.12.
    "TRT_MXFP8QuantizeLinear": Form(QUANTIZE, FP8, is_mx=True),
    "TRT_MXFP8DequantizeLinear": Form(DEQUANTIZE, FP8, is_mx=True),
    "TRT_MXFP8DynamicQuantize": Form(QUANTIZE, FP8, is_dynamic=True, is_mx=True, axis=-1),
    # In 10.15.
    "TRT_BlockQuantize": Form(QUANTIZE, FP8, has_block_shape=True),
    "TRT_BlockDequantize": Form(DEQUANTIZE, has_block_shape=True),
    "TRT_DynamicQuantize": Form(QUANTIZE, is_dynamic=True, has_block_shape=True),
}
