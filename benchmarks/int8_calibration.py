"""Time and peak memory of `trueport int8 calibrate`, as ratios to plain inference.

Each figure is a whole process. The baseline is a script that takes MODEL and IMAGES, and runs
the model on every .jpg with ImageNet's preprocessing.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

PEER = Path(__file__).with_name("int8_calibration_ort.py")
PEERS = ("minmax", "percentile", "entropy")


def measure(command: list, limit: float | None = None) -> tuple[float, float, bool]:
    """Wall seconds, peak megabytes, and whether it finished within the limit."""
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, command)], stdout=log, stderr=log)
        timer = threading.Timer(limit, process.kill)
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        timer.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, -signal.SIGKILL):
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read()}")
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return seconds, kilobytes * 1024 / 1e6, process.returncode == 0


def show(label: str, runs: list, floor: list) -> None:
    """Each run is set against the baseline's run of the same round."""
    ratios = [run[0] / base[0] for run, base in zip(runs, floor, strict=False)]
    seconds, megabytes = statistics.median(run[0] for run in runs), max(run[1] for run in runs)
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(set(ratios)) > 1 else ""
    print(
        f"  {label:<28} {seconds:6.1f} s {statistics.median(ratios):6.2f}x{spread:<16}"
        f"{megabytes:6.0f} MB {megabytes / max(run[1] for run in floor):6.2f}x"
        f"{'' if all(run[2] for run in runs) else '  stopped before its end'}",
        flush=True,
    )


def benchmark(model: Path, options: argparse.Namespace, scratch: Path) -> None:
    def calibrate(images: Path, *more: str) -> list:
        command = ["-m", "trueport", "int8", "calibrate", model, "--data", images, *more]
        return [*command, "--preprocess", "imagenet", "-o", scratch / "cache"]

    images = sorted(options.images.resolve().glob("*.jpg"))
    print(f"{model.name}, {len(images)} images, {os.cpu_count()} cores")
    commands = {"plain inference": [options.baseline, model, options.images]}
    for method in options.methods:
        chosen = () if method == "default" else ("--method", method)
        commands[f"trueport {method}"] = calibrate(options.images, *chosen)
        measure(calibrate(options.images, *chosen, "--limit", "1"))  # compiles the kernels once
    rounds = [[measure(command) for command in commands.values()] for _ in range(options.rounds)]
    columns = list(zip(*rounds, strict=True))
    for label, runs in zip(commands, columns, strict=True):
        show(label, runs, columns[0])
    for peer in options.peers:
        run = measure([PEER, model, options.images, peer, scratch], options.peer_seconds)
        show(f"ONNX Runtime {peer}", [run], columns[0])
    if options.times > 1:
        (many := scratch / "many").mkdir()
        for number, image in enumerate(images * options.times):
            (many / f"{number}.jpg").symlink_to(image)
        _, megabytes, _ = measure(calibrate(many))
        growth = megabytes / measure(calibrate(options.images))[1] - 1
        print(f"  {options.times} times the images: {megabytes:.0f} MB, {growth:+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--methods", nargs="*", default=["default", "tensorrt"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--peer-seconds", type=float, default=120, help="stop a peer after this")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--times", type=int, default=10, help="repeat the images, for memory")
    options = parser.parse_args()
    for model in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            benchmark(model, options, Path(scratch))


if __name__ == "__main__":
    main()
