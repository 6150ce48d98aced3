"""`judge` on labelled answers against a plain harness, and on KernelBench's own references.

python benchmarks/judge.py labelled FOLDER HARNESS.py
python benchmarks/judge.py references KERNELBENCH OUTPUT

FOLDER has problems/, answers/ and labels.json, and the harness is a script that takes FOLDER.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from trueport.report import Report

JUDGE = sys.executable, "-m", "trueport", "judge"


def answer_name(level: str, problem: str, sample: int) -> str:
    return f"level_{level}_problem_{problem}_sample_{sample}_kernel.py"


def seconds_of(*command: str | Path, **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | environment, capture_output=True)
    return time.perf_counter() - start


def labelled(folder: Path, harness: Path) -> None:
    """Each side gets one core's worth of workers. The answers get neutral names."""
    labels = json.loads((folder / "labels.json").read_text())
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        problems, run, report = home / "level1", home / "run", home / "report.json"
        problems.mkdir()
        run.mkdir()
        numbers = {x: at for at, x in enumerate({each["problem"] for each in labels.values()})}
        for problem, number in numbers.items():
            shutil.copy(folder / f"problems/{problem}.py", problems / f"{number}_problem.py")
        origins = {}
        for sample, (answer, label) in enumerate(labels.items()):
            copy = run / answer_name("1", str(numbers[label["problem"]]), sample)
            origins[str(shutil.copy(folder / "answers" / answer, copy))] = answer
        command = *JUDGE, problems, run, "--jobs", "1", "--json", report
        cold, warm = (seconds_of(*command, TRITON_CACHE_DIR=str(home / "cache")) for _ in "12")
        plain = seconds_of(sys.executable, harness, folder)
        results = Report.read_json(report).results
    pairs = Counter((labels[origins[x.subject]]["verdict"], x.verdict) for x in results)
    for (label, verdict), count in sorted(pairs.items()):
        print(f"labelled {label}, judged {verdict}: {count}")
    print(f"plain harness {plain:.1f} s")
    for state, seconds in ("warm", warm), ("cold", cold):
        print(f"judge, {state} cache {seconds:.1f} s: {seconds / plain:.2f} times that")


def references(kernelbench: Path, output: Path) -> None:
    """Each reference answers its own problem. A run that was cut short goes on."""
    (run := output / "run").mkdir(parents=True, exist_ok=True)
    for problem in kernelbench.glob("**/level[123]/*_*.py"):
        name = answer_name(problem.parent.name[-1], problem.name.partition("_")[0], 0)
        (run / name).write_text(f"{problem.read_text()}\n\nModelNew = Model\n")
    options = "--allow-no-kernel", "--jobs", "1", "--resume", "--json", output / "report.json"
    print(f"{seconds_of(*JUDGE, kernelbench, run, *options):.0f} s")
    results = Report.read_json(output / "report.json").results
    print(dict(Counter(each.verdict for each in results)))
    for each in results:
        if each.verdict != "sound":
            print(Path(each.file).name, each.verdict, each.reason)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["labelled", "references"])
    parser.add_argument("paths", type=Path, nargs=2)
    arguments = parser.parse_args()
    {"labelled": labelled, "references": references}[arguments.mode](*arguments.paths)
