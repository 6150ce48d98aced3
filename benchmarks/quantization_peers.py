"""One peer's INT8 model: quantization_peers.py onnxruntime|nncf MODEL.onnx SAMPLES.npz OUT.onnx

Run it with the Python that has the peers. The samples are those that trueport gets, decoded.
"""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["NNCF_CI"] = "1"  # NNCF's switch for its telemetry

import numpy as np
import onnx


def with_onnxruntime(model: str, samples: list, output: str) -> None:
    """Per-channel weights, and only the layers that multiply: far better than its defaults."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        stream = iter(samples)

        def get_next(self) -> dict | None:
            return next(self.stream, None)

    quantization.quantize_static(
        model, output, Reader(), per_channel=True, op_types_to_quantize=["Conv", "MatMul", "Gemm"]
    )


def with_nncf(model: str, samples: list, output: str) -> None:
    import nncf

    graph = onnx.load(model)
    has_attention = any(node.op_type == "Softmax" for node in graph.graph.node)
    kind = nncf.ModelType.TRANSFORMER if has_attention else None
    data = nncf.Dataset(samples)
    onnx.save(nncf.quantize(graph, data, subset_size=len(samples), model_type=kind), output)


if __name__ == "__main__":
    peer, model, stored, output = sys.argv[1:]
    arrays = dict(np.load(stored))
    count = len(next(iter(arrays.values())))
    samples = [{name: each[n : n + 1] for name, each in arrays.items()} for n in range(count)]
    {"onnxruntime": with_onnxruntime, "nncf": with_nncf}[peer](model, samples, output)
