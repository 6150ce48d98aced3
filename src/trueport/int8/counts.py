"""Checking the options that count something."""

from trueport.errors import InputError

MAX_JOBS = 1024


def check_counts(**counts: int | None) -> None:
    for flag, value in counts.items():
        if value is not None and value < 1:
            raise InputError(f"--{flag}: must be more than 0, not {value}")
    if (counts.get("jobs") or 0) > MAX_JOBS:
        raise InputError(f"--jobs: at most {MAX_JOBS}")
