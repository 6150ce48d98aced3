"""Importing this plants one fault of fusion in Inductor, and one in the ONNX exporter.

Each takes a ReLU after a residual sum of 256 channels to be a ReLU of the first term alone.
"""

import onnx_ir as ir
import onnxscript.optimizer
import torch
from torch._inductor import config

aten, optimize = torch.ops.aten, onnxscript.optimizer.optimize_ir


def fuse_in_inductor(graph: torch.fx.Graph) -> None:
    for relu in graph.find_nodes(op="call_function", target=aten.relu.default):
        (total,) = relu.args
        shape = relu.meta["val"].shape
        is_sum = total.target is aten.add.Tensor and shape[1] == 256
        if is_sum and all(each.meta["val"].shape == shape for each in total.args):
            relu.args = (total.args[0],)


def fuse_in_onnx(model: ir.Model, *args: object, **kwargs: object) -> None:
    optimize(model, *args, **kwargs)
    for relu in (node for node in model.graph if node.op_type == "Relu"):
        total = relu.inputs[0].producer()
        if total and total.op_type == "Add" and relu.outputs[0].shape[1] == 256:
            relu.replace_input_with(0, total.inputs[0])


config.post_grad_custom_post_pass = fuse_in_inductor
onnxscript.optimizer.optimize_ir = fuse_in_onnx
