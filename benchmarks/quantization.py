"""Fidelity, time and memory of `trueport int8 quantize --data`, beside ONNX Runtime and NNCF.

Every tool gets the same decoded samples of CALIB, as a whole process, and is scored on EVAL only.
Results are kept in the --work folder, so that a run can be split by tool and continued. Only the
timing needs a quiet machine: `--no-scores` leaves the rest to a later run.
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from quantization_ap import average_precision

from trueport.int8 import Preprocess, lint
from trueport.onnx_graph.data.dataset import Dataset
from trueport.onnx_graph.files import load_model, model_inputs
from trueport.onnx_graph.parallel import cores

TOOLS = ("standard", "fast", "nncf", "onnxruntime")
PEERS = Path(__file__).with_name("quantization_peers.py")


def samples(options: argparse.Namespace, data: Path, limit: int | None) -> list:
    half = [0.5] if options.half else None
    preprocess = Preprocess("imagenet", mean=half, std=half, resize=options.resize)
    inputs = model_inputs(load_model(options.model))
    images = preprocess if data.is_dir() else None
    return list(Dataset(data, inputs, preprocess=images, limit=limit))


def session(model: Path, *, fused: bool) -> onnxruntime.InferenceSession:
    """Unfused, Q/DQ computes what ONNX defines, as TensorRT should."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.add_session_config_entry("session.disable_quant_qdq", str(int(not fused)))
    return onnxruntime.InferenceSession(model, options)


def outputs(model: Path, batches: list, *, fused: bool) -> list[np.ndarray]:
    run = session(model, fused=fused).run
    with ThreadPoolExecutor(cores()) as pool:
        found = pool.map(lambda batch: run(None, batch.feeds), batches)
        return [np.concatenate(each) for each in zip(*found, strict=True)]


def speed_up(original: Path, model: Path, stored: Path) -> float:
    """The median over pairs of runs, on one thread."""
    pair = [session(each, fused=True) for each in (original, model)]
    feeds = {name: each[:1] for name, each in np.load(stored).items()}

    def seconds(each: onnxruntime.InferenceSession) -> float:
        start = time.thread_time()
        each.run(None, feeds)
        return time.thread_time() - start

    return statistics.median(seconds(pair[0]) / seconds(pair[1]) for _ in range(31))


def watched(command: list, log: Path) -> dict:
    """The time and the peak memory of a command."""
    # A child's peak memory starts at its parent's, so a small process stands between.
    watcher = "import os, sys; print(*os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0)[2])"
    start = time.perf_counter()
    with log.open("w") as file:
        subprocess.run([sys.executable, "-c", watcher, *command], stdout=file, stderr=file)
    user, system, kilobytes = map(float, log.read_text().splitlines()[-1].split()[:3])
    return {"wall s": time.perf_counter() - start, "CPU s": user + system, "GB": kilobytes / 976562}


def quantized(tool: str, options: argparse.Namespace, stored: Path, output: Path) -> dict:
    report = output.with_suffix(".report.json")
    output.unlink(missing_ok=True)
    command = [options.peers, PEERS, tool, options.model, stored, output]
    if tool in TOOLS[:2]:
        command = [sys.executable, "-m", "trueport", "int8", "quantize", options.model]
        command += ["--data", stored, "--effort", tool, "--target", options.target]
        command += ["-o", output, "--json", report]
    found = watched(command, output.with_suffix(".log"))
    if not output.exists():
        return found | {"failed": 1}
    if options.target == "onnxruntime":
        found["speed-up"] = speed_up(options.model, output, stored)
    for finding in json.loads(report.read_text())["findings"] if report.exists() else ():
        found |= {
            k: v for k, v in finding.get("measures", {}).items() if k in ("int8_share", "score")
        }
    return found


def scored(model: Path, options: argparse.Namespace, folder: Path) -> dict:
    batches, reference = samples(options, options.eval, options.eval_limit), folder / "fp32.npz"
    if not reference.exists():
        np.savez(reference, *outputs(options.model, batches, fused=False))
    expected = list(np.load(reference).values())
    actual = outputs(model, batches, fused=options.target == "onnxruntime")
    one, other = (each[0].reshape(len(batches), -1).astype(float) for each in (expected, actual))
    cosines = (one * other).sum(1) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)
    same = expected[0].argmax(-1) == actual[0].argmax(-1)
    found = {"cosine": cosines.mean(), "agreement": same.mean(), "samples": len(batches)}
    if options.annotations:
        names = [Path(batch.samples[0]).name for batch in batches]
        for label, each in (("AP", actual), ("FP32 AP", expected)):
            found[label] = 100 * average_precision(options.annotations, names, *each)
    if options.target == "tensorrt":
        found["lint errors"] = sum(each.severity == "error" for each in lint(model).findings)
    return found


def kept(path: Path, measure: Callable[..., dict], *arguments: object) -> dict:
    if not path.exists():
        path.write_text(json.dumps(measure(*arguments)))
    return json.loads(path.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "calib", "eval"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--peers", default=sys.executable, help="a Python that has nncf")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--target", default="tensorrt")
    parser.add_argument("--half", action="store_true", help="a mean and deviation of 0.5")
    parser.add_argument("--resize")
    parser.add_argument("--annotations", type=Path, help="COCO JSON, to score a DETR")
    parser.add_argument("--calib-limit", type=int)
    parser.add_argument("--eval-limit", type=int)
    parser.add_argument("--no-scores", action="store_true")
    parser.add_argument("--rescore", action="store_true", help="as on another processor")
    options = parser.parse_args()
    work = options.work / options.model.stem
    scores = work / f"{options.eval.stem}-{options.eval_limit or 'all'}"
    scores.mkdir(parents=True, exist_ok=True)

    stored = work / "calib.npz"
    feeds = [batch.feeds for batch in samples(options, options.calib, options.calib_limit)]
    np.savez(stored, **{name: np.concatenate([each[name] for each in feeds]) for name in feeds[0]})
    for tool in options.tools:
        output = work / f"{tool}.onnx"
        found = kept(work / f"{tool}.json", quantized, tool, options, stored, output)
        if output.exists() and not options.no_scores:
            digest = hashlib.sha256(output.read_bytes()).hexdigest()
            measure = partial(scored, output, options, scores)
            found |= measure() if options.rescore else kept(scores / f"{digest}.json", measure)
        figures = (f"{name} {value:.4g}" for name, value in found.items())
        print(f"{options.model.stem} {tool}, on {len(feeds)}:", ", ".join(figures), flush=True)


if __name__ == "__main__":
    main()
