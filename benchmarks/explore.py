"""What a search costs beside one `assert_close`, and what it finds beside random shapes.

A file of cases has a dict `FAULTS` or `CASES`, whose values have the functions `faulty`, `fixed`,
`reference` and `example`. Each example returns `(args, kwargs)`, and shows no fault.
"""

import argparse
import importlib
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from trueport.testing import explore

BUDGETS = 0, 10, 30, 100, 300
SECONDS = 0.1, 0.3, 1.0, 3.0  # for random shapes

ONE_CASE = """
import sys
sys.path.insert(0, {folder!r})
import torch
import {module} as cases

case = (getattr(cases, "FAULTS", None) or cases.CASES)[{name!r}]
kernel, reference, example = case.fixed, case.reference, case.example

def test_plain():
    args, kwargs = example()
    torch.testing.assert_close(kernel(*args, **kwargs), reference(*args, **kwargs), rtol=1, atol=1)

def test_search():
    from trueport.testing import explore
    explore(kernel, reference, *example())
"""


def cost(file: Path, names: list[str]) -> None:
    """Whole processes, on the fixed kernels."""
    pytest = ["pytest", "-q", "-p", "no:cacheprovider"]
    specs = [f"--{each}=one.py:{each}" for each in ("kernel", "reference", "example")]
    commands = {
        "assert_close under pytest": [*pytest, "one.py::test_plain"],
        "explore under pytest": [*pytest, "one.py::test_search"],
        "trueport explore": ["trueport", "explore", *specs],
    }
    rows = []
    for name in [names[0], *names]:  # the first only warms the file cache
        with tempfile.TemporaryDirectory() as folder:
            text = ONE_CASE.format(folder=str(file.parent), module=file.stem, name=name)
            Path(folder, "one.py").write_text(text)
            rows.append([_seconds(each, folder) for each in commands.values()])
    for column, label in enumerate(commands):
        ratios = {name: row[column] / row[0] for name, row in zip(names, rows[1:], strict=True)}
        worst = max(ratios, key=ratios.__getitem__)
        print(
            f"{label:28}{statistics.median(row[column] for row in rows[1:]):5.1f} s  ratio "
            f"{statistics.median(ratios.values()):.2f}, at worst {ratios[worst]:.2f} ({worst})"
        )


def _seconds(command: list[str], folder: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", *command], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def searches(cases: list[Any], seed: int) -> None:
    """The time is that of a search that finds nothing, which is what one pays in every run."""

    def fails(kernel: Any, case: Any, budget: int) -> bool:
        options = {"budget": budget, "seed": seed, "keep": None, "raise_exception": False}
        return bool(explore(kernel, case.reference, *case.example(), **options).exit_status)

    fails(cases[0].fixed, cases[0], 0)  # the first search imports much
    for budget in BUDGETS:
        start = time.perf_counter()
        alarms = sum(fails(each.fixed, each, budget) for each in cases)
        seconds = (time.perf_counter() - start) / len(cases)
        found = sum(fails(each.faulty, each, budget) for each in cases)
        print(f"explore, budget {budget:<4}{seconds:5.2f} s  found {found}, false alarms {alarms}")


def random_shapes(cases: list[Any], seed: int) -> None:
    times = [[_first_mismatch(k, each, seed) for k in (each.faulty, each.fixed)] for each in cases]
    for limit in SECONDS:
        found, alarms = (
            sum(each <= limit for each in column) for column in zip(*times, strict=True)
        )
        # A mismatch that the fix has too says nothing of the fault.
        told = sum(faulty <= limit < fixed for faulty, fixed in times)
        counts = f"found {found}, false alarms {alarms}, told apart {told}"
        print(f"random shapes       {limit:5.2f} s  {counts}")


def _first_mismatch(kernel: Any, case: Any, seed: int) -> float:
    """Axes that are equal in the example stay equal. An exception is a refusal."""
    chance, start = random.Random(seed), time.perf_counter()
    args, kwargs = case.example()
    while (elapsed := time.perf_counter() - start) < SECONDS[-1]:
        tensors = [each for each in (*args, *kwargs.values()) if torch.is_tensor(each)]
        sizes = {size: chance.randint(1, 2 * size + 8) for each in tensors for size in each.shape}
        with suppress(Exception):
            draw = chance.getrandbits(32)
            actual, expected = (_call(each, case, sizes, draw) for each in (kernel, case.reference))
            try:
                torch.testing.assert_close(actual, expected, rtol=1e-2, atol=1e-2, equal_nan=True)
            except AssertionError:
                return elapsed
    return float("inf")


def _call(function: Any, case: Any, sizes: dict[int, int], seed: int) -> Any:
    def resized(value: Any) -> Any:
        if not torch.is_tensor(value):
            return value
        places = torch.randint(value.numel(), [sizes[each] for each in value.shape])
        return value.detach().flatten()[places]

    args, kwargs = case.example()
    torch.manual_seed(seed)
    return function(*map(resized, args), **{name: resized(each) for name, each in kwargs.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, default=Path(__file__).parent / "kernels/reported.py")
    parser.add_argument("--only", choices=["cost", "found"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    file = options.cases.resolve()
    sys.path.insert(0, str(file.parent))
    module = importlib.import_module(file.stem)
    cases = getattr(module, "FAULTS", None) or module.CASES
    torch.set_num_threads(1)
    if options.only != "found":
        cost(file, list(cases))
    if options.only != "cost":
        searches(list(cases.values()), options.seed)
        random_shapes(list(cases.values()), options.seed)


if __name__ == "__main__":
    main()
