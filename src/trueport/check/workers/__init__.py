"""The one runner, and its workers: in this process, forked from a server, or on Ray."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from trueport.check.settings import Settings
from trueport.check.workers.forked import forked_pool
from trueport.check.workers.pool import Pool


def open_pool(
    settings: Settings, sources: Sequence[str], jobs: int | None = None, ray: str | None = None
) -> AbstractContextManager[Pool]:
    """Workers that may crash: on this machine, or on the cluster at the address `ray`.

    This comes before the runner is imported, since torch then takes seconds to import.
    """
    if ray is None:
        return forked_pool(jobs or settings.usual_jobs, sources)
    from trueport.check.workers.on_ray import ray_pool

    return ray_pool(ray, settings, jobs, sources)
