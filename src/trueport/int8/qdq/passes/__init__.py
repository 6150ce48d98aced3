"""Edits of a model, one to a file. Each keeps the names of the tensors that remain."""

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass, RemoveUnusedNodesPass

from trueport.errors import InputError
from trueport.int8.qdq.passes.weights import FoldWeightsPass
from trueport.onnx_graph.float16.batch_norm import FoldAffinePass, FoldBatchNormPass
from trueport.onnx_graph.layers import layers_of
from trueport.onnx_graph.opset import RaiseOpsetPass


def prepare(model: ir.Model, fp16: bool = False) -> ir.Model:
    """A model that computes the same, in the form that a plan is made for."""
    if model.functions:
        InlinePass()(model)
    folds = FoldWeightsPass(), FoldBatchNormPass(), FoldAffinePass(), RemoveUnusedNodesPass()
    # Per-channel scales need opset 13, and FP16 scales 19.
    values = (*model.graph.inputs, *model.graph.initializers.values())
    opset = 19 if fp16 or any(each.dtype == ir.DataType.FLOAT16 for each in values) else 13
    model = ir.passes.Sequential(RaiseOpsetPass(opset, "Q/DQ"), *folds)(model).model
    if not layers_of(model):
        raise InputError("has no Conv, ConvTranspose, Gemm or MatMul to quantize")
    return model
