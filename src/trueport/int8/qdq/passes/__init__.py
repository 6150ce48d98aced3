"""Edits of a model, one to a file. Each keeps the names of the tensors that remain."""

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from trueport.int8.qdq.passes.batch_norm import FoldBatchNormPass
from trueport.int8.qdq.passes.opset import RaiseOpsetPass
from trueport.int8.qdq.passes.weights import FoldWeightsPass


def prepared(model: ir.Model) -> ir.Model:
    """A model that computes the same, in the form that a plan is made for."""
    passes = RaiseOpsetPass(), FoldWeightsPass(), FoldBatchNormPass(), RemoveUnusedNodesPass()
    return ir.passes.Sequential(*passes)(model).model
