"""Accuracy, share, casts, time and memory of `trueport half`, beside AutoCast and ONNX Runtime.

Each MODEL.onnx has MODEL.calib.npz and MODEL.eval.npz beside it, or else takes the images in the
folders `calib` and `eval` that `MODEL.onnx=FOLDER` names. Every tool runs as a whole process on the
same samples, and is scored on the others with true 16-bit tensors.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx
from float16_evaluation import evaluate
from quantization import outputs, watched

from trueport.int8 import Preprocess
from trueport.onnx_graph.data.dataset import Dataset
from trueport.onnx_graph.files import load_model, model_inputs

TOOLS = ("autocast", "half", "onnxruntime")  # time and memory are ratios to the first's
PEERS = Path(__file__).with_name("float16_peers.py")


def samples(model: Path, images: str, part: str, limit: int) -> list:
    data = Path(images, part) if images else model.with_suffix(f".{part}.npz")
    inputs, preprocess = model_inputs(load_model(model)), Preprocess("imagenet") if images else None
    return list(Dataset(data, inputs, preprocess=preprocess, limit=limit))


def centred_cosine(expected: np.ndarray, actual: np.ndarray) -> float:
    """Less each element's mean over the samples. Padded tokens count."""
    one, other = (each - each.mean(0) for each in (expected, actual.astype(np.float32)))
    products = [np.sum(a * b, dtype=float) for a, b in ((one, other), (one, one), (other, other))]
    return products[0] / np.sqrt(products[1] * products[2])


def compare(model: Path, images: str, options: argparse.Namespace, work: Path) -> None:
    (folder := work / "samples").mkdir()
    for number, batch in enumerate(samples(model, images, "calib", options.calib_limit)):
        np.savez(folder / f"{number:05}.npz", **batch.feeds)
    batches = samples(model, images, "eval", options.eval_limit)
    expected, base = outputs(model, batches, fused=False), None
    for tool in options.tools:
        output = work / f"{tool}.onnx"
        command = [options.peers, PEERS, tool, model, folder, output]
        if tool == "half":
            command = [
                sys.executable,
                "-m",
                "trueport",
                tool,
                model,
                "--data",
                folder,
                "-o",
                output,
            ]
        cost = watched(command, log := output.with_suffix(".log"))
        line = f"{model.stem} {tool}: "
        if not output.exists():
            print(f"{line}failed: {log.read_text().splitlines()[-2][:200]}", flush=True)
            continue
        base = base or cost
        actual, share = evaluate(output, [each.feeds for each in batches])
        cosines = map(centred_cosine, expected, actual.values())
        line += ", ".join(f"{name} {each:.6f}" for name, each in zip(actual, cosines, strict=True))
        casts = sum(node.op_type == "Cast" for node in onnx.load(output).graph.node)
        costs = (f"{cost[name]:.3g} {name} ({cost[name] / base[name]:.2f})" for name in cost)
        print(f"{line}, share {share:.1%}, {casts} casts,", ", ".join(costs), flush=True)
        output.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL.onnx[=FOLDER]")
    parser.add_argument("--peers", default=sys.executable, help="a Python that has ModelOpt")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--calib-limit", type=int, default=8)
    parser.add_argument("--eval-limit", type=int, default=16)
    options = parser.parse_args()
    for each in options.models:
        model, _, images = each.partition("=")
        with tempfile.TemporaryDirectory() as work:
            compare(Path(model), images, options, Path(work))


if __name__ == "__main__":
    main()
