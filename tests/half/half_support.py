"""Converting small models, and evaluating them in 16 bits with none of trueport's code."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from int8_support import save_model
from onnx.reference import ReferenceEvaluator

from trueport.half import convert
from trueport.report import Report

FLOAT, FLOAT16, BFLOAT16 = (getattr(onnx.TensorProto, n) for n in ("FLOAT", "FLOAT16", "BFLOAT16"))
LEAST = float(np.finfo(np.float32).min)


def normal(*shape, scale=1.0, seed=0):
    return (scale * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)


def floats(**numbers):
    return {name: np.asarray(each, np.float32) for name, each in numbers.items()}


def _is_narrow(value):
    return isinstance(value, np.ndarray | np.generic) and "float16" in value.dtype.name


class NodeByNode(ReferenceEvaluator):
    """ONNX's numpy evaluator. A node with 16-bit inputs computes in FP32, and rounds once."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        for node in self.rt_nodes_:
            if node.op_type not in ("Cast", "CastLike", "If", "Loop", "Scan"):
                node.run = self._rounding(node.run)

    @staticmethod
    def _rounding(run):
        def rounded(*inputs, **options):
            narrow = [each.dtype for each in inputs if _is_narrow(each)]
            results = run(
                *(v.astype(np.float32) if _is_narrow(v) else v for v in inputs), **options
            )
            return tuple(
                each.astype(narrow[0]) if narrow and each.dtype.kind == "f" else each
                for each in results
            )

        return rounded


def evaluated(model, feeds):
    model = onnx.load(model) if isinstance(model, Path) else model
    types = {each.name: each.type.tensor_type.elem_type for each in model.graph.input}
    typed = {n: v.astype(onnx.helper.tensor_dtype_to_np_dtype(types[n])) for n, v in feeds.items()}
    with np.errstate(all="ignore"):
        return [np.asarray(each, np.float64) for each in NodeByNode(model).run(None, typed)]


def error_between(expected, actual):
    """The worst output's error, relative to how much it varies. NaN counts as infinite."""
    ratios = [
        np.linalg.norm(other - one) / (np.linalg.norm(one - one.mean(0)) or 1)
        for one, other in zip(expected, actual, strict=True)
    ]
    return float(np.nan_to_num(ratios, nan=np.inf, posinf=np.inf).max())


@dataclass
class Halved:
    source: Path
    path: Path
    report: Report
    unseen: dict  # the samples that were held back

    @property
    def model(self):
        return onnx.load(self.path)

    def error(self, **feeds):
        feeds = feeds or self.unseen
        return error_between(evaluated(self.source, feeds), evaluated(self.path, feeds))

    def found(self, code):
        return [each for each in self.report.findings if each.code == code]

    def told(self, code):
        return " | ".join(each.message for each in self.found(code))

    def measure(self, name):
        return self.found("written")[0].measures[name]

    def count(self, operator):
        return sum(node.op_type == operator for node in self.model.graph.node)

    def type_of(self, name):
        graph = onnx.shape_inference.infer_shapes(self.model).graph
        values = (*graph.input, *graph.value_info, *graph.output)
        return next(each.type.tensor_type.elem_type for each in values if each.name == name)


def halve(source, data, **options):
    """Measure on the first half of the samples. The result has passed ONNX's full check."""
    data = data if isinstance(data, dict) else {"x": data}
    seen, unseen = ({n: np.split(v, 2)[part] for n, v in data.items()} for part in (0, 1))
    path = source.with_name("half.onnx")
    report = convert(source, path, data=seen, **({"jobs": 1} | options))
    onnx.checker.check_model(path, full_check=True)
    return Halved(source, path, report, unseen)


def halved(folder, graph, weights, data, *, opset=18, functions="", **options):
    return halve(save_model(folder, graph, weights, functions, opset), data, **options)


def rows(body, width=16, inputs=""):
    """A graph from x to y, each of so many numbers for a sample."""
    return f"(float[N, {width}] x{inputs}) => (float[N, {width}] y) {{ {body} }}"


X = normal(32, 16, seed=1)
WEIGHTS = {"u": normal(16, 16, scale=0.25, seed=2), "v": normal(16, 16, scale=0.25, seed=3)}
RMS_NORM = """
    square = Pow(h, two)  mean = ReduceMean(square, last)  padded = Add(mean, epsilon)
    root = Sqrt(padded)  n = Div(h, root)
"""
NORM_CONSTANTS = floats(two=2, epsilon=1e-6) | {"last": np.array([-1])}


def overflowing(folder):
    """A product of 400,000, and then its square."""
    weights = WEIGHTS | NORM_CONSTANTS | {"u": 1e5 * WEIGHTS["u"]}
    return save_model(folder, rows(f"h = MatMul(x, u) {RMS_NORM} y = MatMul(n, v)"), weights)
