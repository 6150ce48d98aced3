"""`watch` and `watching`. They work in this process, so they import torch, and do that late."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from trueport.check.settings import (
    FINDINGS_FOLDER,
    PathLike,
    Settings,
    WatchSettings,
    require_file,
    require_torch,
)
from trueport.report import Report

if TYPE_CHECKING:
    from trueport.check.commands.watcher import Watcher


def watching(
    *,
    backend: str | None = None,
    load: Sequence[str] = (),
    probes: Sequence[str] | None = None,
    shrink: PathLike | None = FINDINGS_FOLDER,
    max_memory: int = Settings.max_memory,
    alert: Callable[[str], None] | None = None,
) -> "Watcher":
    """A context manager that checks each distinct operator call inside it.

    Afterwards its `report` holds the findings. With no `backend`, a call is checked on its own
    device. Failing calls are saved in the folder `shrink`, and `alert` hears of the first at once.
    """
    chosen = None if probes is None else tuple(probes)
    settings = WatchSettings(
        backend=backend or "", load=tuple(load), probes=chosen, max_memory=max_memory
    )
    settings.validate()
    require_torch()
    from trueport.check.commands.watcher import Watcher

    return Watcher(settings, None if shrink is None else Path(shrink), alert)


def watch(
    script: PathLike,
    arguments: Sequence[str] = (),
    *,
    backend: str | None = None,
    load: Sequence[str] = (),
    probes: Sequence[str] | None = None,
    shrink: PathLike | None = FINDINGS_FOLDER,
    max_memory: int = Settings.max_memory,
    alert: Callable[[str], None] | None = None,
) -> Report:
    """Run a script in this process, and check each distinct operator call that it makes.

    `arguments` are the script's own, and the keywords are those of `watching`.
    """
    require_file(Path(script))
    watcher = watching(
        backend=backend, load=load, probes=probes, shrink=shrink, max_memory=max_memory, alert=alert
    )
    from trueport.check.sources.calls.program import run_script

    failure = None
    try:
        with watcher:
            failure = run_script(Path(script), arguments)
    except KeyboardInterrupt:
        return replace(watcher.report, interrupted=True)
    return watcher.report.with_findings(filter(None, [failure]))
