"""How near the INT8 model of each calibration method is to the float model.

Every second sample calibrates, and the others judge. The quantizer is `int8 quantize`.
"""

import argparse
import os
import tempfile
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime

from trueport.int8 import Preprocess, calibrate, quantize
from trueport.int8.methods import METHODS
from trueport.onnx_graph.data.dataset import Dataset
from trueport.onnx_graph.fidelity.scores import Score, of_output
from trueport.onnx_graph.files import load_model, model_inputs


def halves(data: Path, most: int) -> list:
    if data.suffix == ".npz":
        with np.load(data) as arrays:
            return [{name: arrays[name][start::2][:most] for name in arrays} for start in (0, 1)]
    images = sorted(data.glob("*.jpg"))
    return [images[start::2][:most] for start in (0, 1)]


def outputs(model: Path, feeds: list[dict]) -> dict[str, list[np.ndarray]]:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    columns = zip(*(session.run(None, each) for each in feeds), strict=True)
    return {each.name: column for each, column in zip(session.get_outputs(), columns, strict=True)}


def benchmark(options: argparse.Namespace, scratch: Path) -> None:
    model, (seen, unseen) = options.model, halves(options.data, options.most)
    preprocess = options.preprocess and Preprocess(
        options.preprocess, mean=options.mean, std=options.std
    )
    dataset = Dataset(unseen, model_inputs(load_model(model)), preprocess=preprocess)
    feeds = [batch.feeds for batch in dataset]
    statistics, cache, quantized = (scratch / name for name in ("s.npz", "cache", "q.onnx"))
    calibrate(model, seen, preprocess=preprocess, save_statistics=statistics)
    expected = outputs(model, feeds)
    print(f"{model.name}, judged on {len(feeds)} samples")
    for method in METHODS:
        calibrate(model, None, cache, statistics=statistics, method=method)
        report = quantize(model, quantized, ranges=cache)
        share = next(each for each in report.findings if each.code == "written").measures
        line = f"  {method:<11} {share['int8_share']:6.1%} in INT8"
        for name, results in outputs(quantized, feeds).items():
            score = Score()
            for pair in zip(expected[name], results, strict=True):
                score.add(of_output(*pair, [name]))
            line += f"; {name}: cosine {score.cosine:.4f}, {score.decibels:4.1f} dB"
            line += f", top-1 {score.agreement:6.1%}"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path, help="a folder of .jpg files, or an .npz")
    parser.add_argument("--preprocess")
    parser.add_argument("--mean", type=float, nargs="+")
    parser.add_argument("--std", type=float, nargs="+")
    parser.add_argument("--most", type=int, default=64, help="samples in each half")
    with tempfile.TemporaryDirectory() as scratch:
        benchmark(parser.parse_args(), Path(scratch))


if __name__ == "__main__":
    main()
