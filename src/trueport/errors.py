"""The one error that means "this input cannot be used"."""

__all__ = ["InputError"]


class InputError(Exception):
    """A file, option or name cannot be used. The message is one line that names the cause."""


def describe(error: BaseException) -> str:
    """An exception as one short line."""
    lines = str(error).strip().splitlines()
    name = type(error).__name__
    return f"{name}: {lines[0][:300]}" if lines else name
