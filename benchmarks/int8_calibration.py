"""Time and peak memory of `trueport int8 calibrate`, as ratios to plain inference.

Each figure is a whole process. The baseline is any script that takes MODEL and IMAGES, and runs
the model on every .jpg with ImageNet's preprocessing, such as int8_inference.py beside this one.
On Linux, a run is repeated if other processes took much of the machine meanwhile.
"""

import argparse
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

PEER = Path(__file__).with_name("int8_calibration_ort.py")
PEERS = ("minmax", "percentile", "entropy")
QUIET, ATTEMPTS = 0.05, 3


class Run(NamedTuple):
    seconds: float
    megabytes: float
    finished: bool
    disturbance: float  # the share of the machine that others used


def busy_seconds() -> float:
    """Of all cores since the machine started, or NaN where that is not known."""
    if not (table := Path("/proc/stat")).exists():
        return math.nan
    user, nice, system = map(int, table.read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def measure_once(command: list, limit: float | None = None) -> Run:
    with tempfile.TemporaryFile("w+") as log:
        start, busy = time.perf_counter(), busy_seconds()
        process = subprocess.Popen([sys.executable, *map(str, command)], stdout=log, stderr=log)
        timer = threading.Timer(limit, process.kill)
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        others = busy_seconds() - busy - usage.ru_utime - usage.ru_stime
        timer.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, -signal.SIGKILL):
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read()}")
    size = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    run = Run(seconds, size / 1e6, process.returncode == 0, others / seconds / os.cpu_count())
    print(f"    {command[0]}: {seconds:.1f} s, others took {run.disturbance:.0%}", file=sys.stderr)
    return run


def measure(command: list) -> Run:
    runs = [measure_once(command)]
    while runs[-1].disturbance > QUIET and len(runs) < ATTEMPTS:
        runs.append(measure_once(command))
    return min(runs, key=lambda run: run.disturbance)


def show(label: str, runs: list[Run], floor: list[Run]) -> None:
    """The medians, of the quiet runs if there are any."""
    runs, floor = ([r for r in each if r.disturbance <= QUIET] or each for each in (runs, floor))
    times, base = sorted(run.seconds for run in runs), statistics.median(r.seconds for r in floor)
    seconds, megabytes = statistics.median(times), max(run.megabytes for run in runs)
    print(
        f"  {label:<24} {seconds:6.1f} s {seconds / base:6.2f}x {megabytes:6.0f} MB "
        f"{megabytes / max(run.megabytes for run in floor):5.2f}x  "
        f"runs of {', '.join(f'{each:.1f}' for each in times)} s"
        f"{'' if all(run.finished for run in runs) else '; stopped before its end'}"
        f"{'; the machine was busy' if any(run.disturbance > QUIET for run in runs) else ''}",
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
        measure_once(calibrate(options.images, *chosen, "--limit", "1"))  # compiles the kernels
    rounds = [[measure(command) for command in commands.values()] for _ in range(options.rounds)]
    columns = list(zip(*rounds, strict=True))
    for label, runs in zip(commands, columns, strict=True):
        show(label, runs, columns[0])
    for peer in options.peers:
        run = measure_once([PEER, model, options.images, peer, scratch], options.peer_seconds)
        show(f"ONNX Runtime {peer}", [run], columns[0])
    if options.times > 1:
        (many := scratch / "many").mkdir()
        for number, image in enumerate(images * options.times):
            (many / f"{number}.jpg").symlink_to(image)
        megabytes = measure_once(calibrate(many)).megabytes
        growth = megabytes / measure_once(calibrate(options.images)).megabytes - 1
        print(f"  {options.times} times the images: {megabytes:.0f} MB, {growth:+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--images", type=Path, required=True)
    parser.add_argument("--baseline", type=Path, default=PEER.with_name("int8_inference.py"))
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
