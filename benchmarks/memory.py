"""The peak memory of `trueport check`, main process and workers, as the number of cases grows."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from workload import write_cases

COUNTS = 300, 3_000, 30_000

MEASURE = """
import json, resource, sys
from trueport.check import check

check(sys.argv[1]).write_json(sys.argv[2])
whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
print(json.dumps([resource.getrusage(each).ru_maxrss for each in whose]))
"""


def peaks(cases: Path) -> list[float]:
    """In MiB: of the main process, and of the largest worker."""
    # By way of a shell, since a child's peak starts at its parent's.
    command = [sys.executable, "-c", MEASURE, str(cases), str(cases.with_name("report.json"))]
    output = subprocess.check_output(["sh", "-c", '"$@"; exit', "sh", *command])
    return [peak / 2 ** (20 if sys.platform == "darwin" else 10) for peak in json.loads(output)]


def main() -> None:
    first = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for count in COUNTS:
            cases = write_cases(Path(folder, "cases.json"), count, most_elements=10_000)
            own, worker = peaks(cases)
            first = first or own + worker
            print(
                f"{count:7,} cases: main {own:.0f} MiB, worker {worker:.0f} MiB,"
                f" ratio {(own + worker) / first:.2f}"
            )


if __name__ == "__main__":
    main()
