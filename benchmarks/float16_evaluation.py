"""Running an FP16 model with true 16-bit tensors, with none of trueport's code.

ONNX Runtime gets one node at a time, on FP32 copies of its inputs, and numpy rounds each result to
the type that the model gives it. Branches and loops are not followed.
"""

import math
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


def evaluate(path: Path, samples: list[dict]) -> tuple[dict[str, np.ndarray], float]:
    """The outputs, and the share of the multiply-adds whose factors are FP16."""
    model = onnx.load(path)
    weights = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    outputs = [each.name for each in model.graph.output]
    reads = Counter(name for node in model.graph.node for name in node.input) + Counter(outputs)
    runs, work = [weights | each for each in samples], Counter()
    for node in in_order(model.graph):
        session = None
        for tensors in runs:
            given = {name: tensors[name] for name in node.input if name}
            feeds = {
                n: v.astype(np.float32) if v.dtype == np.float16 else v for n, v in given.items()
            }
            session = session or alone(node, feeds, model)
            is_narrow = node.op_type != "Cast" and any(v is not feeds[n] for n, v in given.items())
            for name, result in zip(
                filter(None, node.output), session.run(None, feeds), strict=True
            ):
                with np.errstate(over="ignore"):
                    is_rounded = is_narrow and result.dtype == np.float32
                    tensors[name] = result.astype(np.float16) if is_rounded else result
            work[is_narrow] += multiply_adds(node, tensors)
            for name in given:
                if reads[name] == list(node.input).count(name):
                    del tensors[name]
        reads.subtract(node.input)
    joined = {name: np.concatenate([each[name] for each in runs]) for name in outputs}
    return joined, work[True] / work.total()


def in_order(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The file's order, if it is one in which the nodes can run."""
    makers = {name: at for at, node in enumerate(graph.node) for name in node.output if name}
    needs = {
        at: {makers[n] for n in node.input if n in makers} for at, node in enumerate(graph.node)
    }
    is_sorted = all(max(others, default=-1) < at for at, others in needs.items())
    return [
        graph.node[at] for at in (needs if is_sorted else TopologicalSorter(needs).static_order())
    ]


def alone(
    node: onnx.NodeProto, feeds: dict, model: onnx.ModelProto
) -> onnxruntime.InferenceSession:
    types = {name: helper.np_dtype_to_tensor_dtype(each.dtype) for name, each in feeds.items()}
    inputs = [helper.make_tensor_value_info(name, each, None) for name, each in types.items()]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([node], "alone", inputs, outputs)
    one = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(one.SerializeToString(), options)


def multiply_adds(node: onnx.NodeProto, tensors: dict) -> int:
    if node.op_type not in ("Conv", "Gemm", "MatMul"):
        return 0
    first, second, result = (tensors[name] for name in (*node.input[:2], node.output[0]))
    if node.op_type == "Gemm":
        return first.size * result.shape[1]
    return result.size * (
        math.prod(second.shape[1:]) if node.op_type == "Conv" else first.shape[-1]
    )
