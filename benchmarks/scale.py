"""Processor time and peak memory of whole commands, with ten times the cases or cache entries."""

import argparse
import json
import random
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from workload import write_cases

REPORTS = "--json report.json --junit report.xml --html report.html"
OPERATORS = "Conv", "Relu", "Add", "MatMul", "Softmax", "Mul", "Transpose", "Reshape"

MEASURE = """
import json, resource, sys
from trueport.cli import main

try:
    main()
except SystemExit as end:
    used = [resource.getrusage(each) for each in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    seconds = sum(each.ru_utime + each.ru_stime for each in used)
    print(json.dumps([end.code, seconds, *(each.ru_maxrss for each in used)]))
"""


def write_cache(path: Path, count: int, drift: float = 0.0) -> None:
    """Blocks of a model, in which one range in 200 is far too large."""
    chance, change = random.Random(0), random.Random(1)
    with path.open("w") as file:
        file.write("TRT-8601-EntropyCalibration2\n")
        for number in range(count):
            block, operator = divmod(number, len(OPERATORS))
            top = chance.lognormvariate(1, 0.7) * (1e4 if chance.random() < 0.005 else 1)
            scale = struct.pack(">f", top * change.lognormvariate(0, drift) / 127)
            file.write(f"/blocks.{block}/{OPERATORS[operator]}_output_0: {scale.hex()}\n")


def commands(folder: Path, count: int) -> Iterator[tuple[str, str]]:
    write_cases(folder / "cases.json", count, most_elements=1_000)
    write_cache(folder / "a.cache", count)
    write_cache(folder / "b.cache", count, drift=0.5)
    yield "check", f"check cases.json --jobs 1 --probes values {REPORTS}"
    yield "audit", f"int8 audit a.cache {REPORTS}"
    yield "diff", f"int8 diff a.cache b.cache {REPORTS}"
    yield "convert", f"int8 convert a.cache --to ort-json -o a.json {REPORTS}"


def measure(command: str, folder: Path) -> list[float]:
    """Seconds of all processes together; MiB of the main one, and of the largest worker."""
    # By way of a shell, since a child's peak starts at its parent's.
    words = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", MEASURE, *command.split()]
    run = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=True)
    status, seconds, *peaks = json.loads(run.stdout.splitlines()[-1])
    if status not in (0, 1):
        raise SystemExit(f"trueport {command}: {run.stderr}")
    return [seconds, *(peak / 2 ** (20 if sys.platform == "darwin" else 10) for peak in peaks)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--only", nargs="+", choices=["check", "audit", "diff", "convert"])
    options = parser.parse_args()
    first: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        for count in options.counts:
            for name, command in commands(Path(folder), count):
                if options.only and name not in options.only:
                    continue
                seconds, own, worker = measure(command, Path(folder))
                page = Path(folder, "report.html").stat().st_size / 2**20
                print(
                    f"{name:8}{count:8,}{seconds:7.1f} s"
                    f"  ratio {seconds / first.setdefault(name, seconds):4.1f}"
                    f"  main {own:.0f} MiB, worker {worker:.0f} MiB, page {page:.1f} MiB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
