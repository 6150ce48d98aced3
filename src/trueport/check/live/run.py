"""`record`, `watch` and `watching`. They import torch, so they do that late."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from trueport.check.settings import Settings, require_torch
from trueport.errors import InputError

if TYPE_CHECKING:
    from trueport.check.live.watcher import Watcher
    from trueport.report import Report

PathLike = str | os.PathLike[str]

FINDINGS_FOLDER = "trueport-findings"


def record(script: PathLike, arguments: Sequence[str] = (), *, output: PathLike) -> "Report":
    """Run a script in this process, and write its distinct operator calls as a case file."""
    require_torch()
    _require(Path(script))
    from trueport.check.live.recording import record_script

    return record_script(Path(script), arguments, Path(output))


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
    settings = Settings(
        backend=backend or "", load=tuple(load), probes=chosen, max_memory=max_memory
    )
    settings.validate()
    require_torch()
    from trueport.check.live.watcher import Watcher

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
) -> "Report":
    """Run a script in this process, inside `watching`."""
    _require(Path(script))
    watcher = watching(
        backend=backend, load=load, probes=probes, shrink=shrink, max_memory=max_memory, alert=alert
    )
    from trueport.check.live.script import run_script

    failure = None
    try:
        with watcher:
            failure = run_script(Path(script), arguments)
    except KeyboardInterrupt:
        return replace(watcher.report, interrupted=True)
    return watcher.report.with_findings(filter(None, [failure]))


def _require(script: Path) -> None:
    if not script.is_file():
        raise InputError(f"{script}: no such file")
