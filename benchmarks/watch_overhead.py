"""The time of a training step under `watching`, as a ratio to the plain step."""

import statistics
import time

from training_step import MODELS, make_step

from trueport.check import watching


def seconds(step) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def main() -> None:
    for name in MODELS:
        step, watcher = make_step(name, batch=4), watching(shrink=None)
        with watcher:  # the optimizer's second step is not like its first
            first = seconds(step) + seconds(step)
        pairs = []
        for _ in range(7):
            plain = seconds(step)
            with watcher:
                pairs.append((plain, seconds(step)))
        ratios = [watched / plain for plain, watched in pairs]
        print(
            f"{name:11} {len(watcher.report.results)} distinct calls checked in {first:.0f} s; "
            f"then a step of {statistics.median(plain for plain, _ in pairs):.2f} s has the "
            f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
