"""A cluster's worker. It runs each task as this machine would, in a process that may crash."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from trueport.check.messages import Task
from trueport.check.pool.scheduler import Outcome, Scheduler
from trueport.check.pool.sites import open_site
from trueport.check.settings import Settings
from trueport.cluster.parcel import Parcel


@dataclass(frozen=True)
class Order:
    settings: Settings
    task: Task | None = None
    is_fresh: bool = False  # the process that has served these settings ends first
    preload: tuple[str, ...] = ()


@contextmanager
def station(parcel: Parcel, search_path: list[str]) -> Iterator[Callable[[Order], Outcome | None]]:
    schedulers: dict[Settings, Scheduler] = {}
    preloaded: tuple[str, ...] = ()

    def work(order: Order) -> Outcome | None:
        nonlocal preloaded
        if order.preload != preloaded:
            site.preload(preloaded := order.preload)
            schedulers.clear()
        if order.is_fresh and order.settings in schedulers:
            schedulers.pop(order.settings).dismiss()
        if not order.task:
            return None
        if order.settings not in schedulers:
            schedulers[order.settings] = site.scheduler(order.settings)
        # The history grows with every case, so only whether there is one travels back.
        outcomes = schedulers[order.settings].run([order.task], 1)
        (outcome,) = [replace(each, history=each.history[-1:]) for each in outcomes]
        return outcome

    with parcel.opened():
        sys.path[:0] = [str(Path(folder).resolve()) for folder in search_path]
        with open_site(Settings()) as site:
            yield work
