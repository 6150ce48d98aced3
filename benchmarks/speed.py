"""The wall time of `trueport check` as a ratio to a plain pytest loop, as whole processes."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workload import write_cases


def seconds(command: list[str], cases: Path) -> float:
    start = time.perf_counter()
    environment = os.environ | {"CASES": str(cases)}
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def compare(cases: Path, baseline: Path, rounds: int) -> None:
    python = [sys.executable, "-m"]
    check = [*python, "trueport", "check", str(cases)]
    commands = {
        "plain pytest loop": [*python, "pytest", "-q", "-p", "no:cacheprovider", str(baseline)],
        "check --probes values": [*check, "--probes", "values"],
        "check, every probe": check,
    }
    # The first round only warms the file cache.
    times = [[seconds(each, cases) for each in commands.values()] for _ in range(rounds + 1)][1:]
    for column, name in enumerate(commands):
        ratios = [row[column] / row[0] for row in times]
        print(
            f"{name:24}{statistics.median(row[column] for row in times):6.2f} s"
            f"  ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, help="a file of in-place zero cases")
    parser.add_argument(
        "--baseline",
        type=Path,
        default=Path(__file__).with_name("plain_comparison.py"),
        help="a pytest file that runs the cases that the variable CASES names",
    )
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cases = options.cases or write_cases(Path(folder, "cases.json"), small=275, large=14)
        compare(cases.resolve(), options.baseline, options.rounds)


if __name__ == "__main__":
    main()
