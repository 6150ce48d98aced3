"""How long Chromium takes to open and to filter a report's page, with ten times the results."""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from scale import write_cache
from workload import DTYPES

from trueport.check.codes import PROBES
from trueport.int8 import audit
from trueport.report import CaseResult, Finding, Report

sys.path.append(str(Path(__file__).parents[1] / "tests/report"))
from browser import chromium

COUNTS = 10_000, 100_000
ROUNDS = 5
OPERATORS = 1_000

PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
TYPE = f"""async (text) => {{
  const [box, start] = [document.querySelector("input"), performance.now()];
  box.value = text;
  box.dispatchEvent(new Event("input"));
  await {PAINTED};
  return performance.now() - start;
}}"""


def kernels(count: int, folder: Path) -> Report:
    """Made up, since only its size matters: one case in twenty fails, at any operator."""
    chance, probes = random.Random(0), tuple(PROBES)
    names = [f"ops::kernel_{number}" for number in range(OPERATORS)]
    wrong = {"code": "wrong-values", "severity": "error", "message": "wrong", "probe": "values"}
    results = []
    for number in range(count):
        at, fails = chance.randrange(OPERATORS), chance.random() < 0.05
        status, ran = ("failed", probes[:2]) if fails else ("passed", probes)
        dtype = chance.choice(DTYPES)
        results.append(CaseResult("f", number, names[at], status, (at,) * fails, None, dtype, ran))
    findings = [Finding(subject=name, **wrong) for name in names]
    return Report(findings=findings, results=results, probes=probes)


def ranges(count: int, folder: Path) -> Report:
    write_cache(folder / "a.cache", count)
    return audit(folder / "a.cache")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        path, page = Path(folder, "report.html"), browser.new_page()
        for make in (kernels, ranges):
            for count in COUNTS:
                make(count, Path(folder)).write_html(path)
                opening, typing = [], []
                for _ in range(ROUNDS):
                    page.goto("about:blank")
                    start = time.perf_counter()
                    page.goto(path.as_uri())
                    page.evaluate(PAINTED)
                    opening.append(time.perf_counter() - start)
                    typing += [page.evaluate(TYPE, text) for text in ("1", "12", "123", "")]
                print(
                    f"{make.__name__:8}{count:8,}{path.stat().st_size / 2**20:6.1f} MiB,"
                    f" opens in {statistics.median(opening):.2f} s,"
                    f" filters in {statistics.median(typing):.0f} ms"
                )


if __name__ == "__main__":
    main()
