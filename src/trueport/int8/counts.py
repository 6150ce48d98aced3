"""Checking the options that count something, or are a share."""

from trueport.errors import InputError

MAX_JOBS = 1024


def check_counts(**counts: int | None) -> None:
    for flag, value in counts.items():
        if value is not None and value < 1:
            raise InputError(f"--{flag}: must be more than 0, not {value}")
    if (counts.get("jobs") or 0) > MAX_JOBS:
        raise InputError(f"--jobs: at most {MAX_JOBS}")


def check_shares(**shares: float | None) -> None:
    for name, value in shares.items():
        if value is not None and not 0 <= value <= 1:
            flag = name.replace("_", "-")
            raise InputError(f"--{flag}: must be from 0 to 1, such as 0.95, not {value:g}")
