"""The options of a run that its workers need."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Settings:
    kernel: str | None = None
    reference: str | None = None
    load: tuple[str, ...] = ()
    backend: str = "cpu"
    probes: tuple[str, ...] | None = None  # None is all of them
    standard: str | None = None
    seed: int = 0
    timeout: float = 60.0
    max_memory: int = 4 << 30
