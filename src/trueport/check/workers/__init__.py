"""The one runner, and its workers: in this process, forked from a server, or on Ray."""

import importlib.util
from collections.abc import Sequence
from contextlib import AbstractContextManager

from trueport.check.settings import Settings
from trueport.check.workers.forked import forked_pool
from trueport.check.workers.pool import Pool


def preloads(settings: Settings) -> list[str]:
    """Besides the sources: what each fresh worker would take a second to import."""
    is_needed = settings.emulates and importlib.util.find_spec("triton")
    return ["trueport.backends.triton.launching:prepare"] if is_needed else []


def open_pool(
    settings: Settings, sources: Sequence[str], jobs: int | None = None, ray: str | None = None
) -> AbstractContextManager[Pool]:
    """Workers that may crash: on this machine, or on the cluster at the address `ray`.

    This comes before the runner is imported, since torch then takes seconds to import.
    """
    if ray is None:
        sources = [*sources, *preloads(settings)]
        return forked_pool(jobs or settings.usual_jobs, sources)
    from trueport.check.workers.on_ray import ray_pool

    return ray_pool(ray, settings, jobs, sources)
