"""A problem and an answer as plain text, which can travel to any worker."""

from dataclasses import dataclass

Files = tuple[tuple[str, bytes], ...]  # by relative path


@dataclass(frozen=True)
class Statement:
    """A problem, as its files state it."""

    name: str  # its path as given
    format: str  # a module of `formats/`
    files: Files


@dataclass(frozen=True)
class Submission:
    """One answer to one problem."""

    name: str  # its path as given
    statement: Statement
    files: Files = ()
    entry: str = ""  # FILE::NAME, among `files`
    fills_outputs: bool = False  # it is handed its outputs, and does not return them
    flaw: str = ""  # why it holds no answer, such as a reply with no code
    obstacle: str = ""  # why it cannot be judged, such as its size or its language
