"""ATK's ways of choosing cases: by position in a file, and by lists of ids."""

import json
from collections.abc import Callable

from trueport.errors import InputError

Window = Callable[[int, int], bool]  # of a case's position in its file, and its id


def window(
    start: int | None, end: int | None, white_list: str | None, black_list: str | None
) -> Window | None:
    if (start, end, white_list, black_list) == (None,) * 4:
        return None
    for flag, position in (("--start", start), ("--end", end)):
        if position is not None and position < 0:
            raise InputError(f"{flag}: cannot be negative")
    kept = None if white_list is None else _ids("--white_list", white_list)
    skipped = [] if black_list is None else _ids("--black_list", black_list)

    def admits(position: int, case: int) -> bool:
        return (
            (start or 0) <= position
            and (end is None or position < end)
            and (kept is None or any(case in span for span in kept))
            and not any(case in span for span in skipped)
        )

    return admits


def _ids(flag: str, text: str) -> list[range]:
    """A JSON list, in which a pair is a range without its end."""
    try:
        items = json.loads(text if text.lstrip().startswith("[") else f"[{text}]")
        pairs = [item if isinstance(item, list) else [item, item + 1] for item in items]
        if all(first < end for first, end in pairs):
            return [range(*pair) for pair in pairs]
    except (ValueError, TypeError, RecursionError):
        pass
    raise InputError(f"{flag}: {text[:40]!r} is not a list such as [3,[10,20]]")
