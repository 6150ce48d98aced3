"""Finding and reading the files of problems and answers, within limits."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from trueport.check.sources.generated.submission import Statement, Submission
from trueport.errors import InputError, reading

MOST_ANSWER_BYTES = 1 << 20
MOST_PROBLEM_BYTES = 16 << 20  # of each text file
ANSWER_FILE = "answer.py"


class Flaw(InputError):
    """The text holds nothing that could be run. Any other InputError leaves an answer unjudged."""


def read_text(path: str | Path, limit: int) -> str:
    if Path(path).exists() and not Path(path).is_file():
        raise InputError("it is not a file")
    with Path(path).open("rb") as file:
        return decoded(file.read(limit + 1), limit)


def decoded(data: bytes, limit: int) -> str:
    if len(data) > limit:
        raise InputError(f"it is larger than the limit of {limit >> 20} MiB")
    refuse_pointer(data)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Flaw("it is not UTF-8 text") from None
    if not text.strip():
        raise Flaw("it is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def refuse_pointer(start: bytes) -> None:
    if start.startswith(b"version https://git-lfs"):
        raise InputError("it is a Git LFS pointer; fetch the file with `git lfs pull`")


def problem_text(path: str | Path) -> str:
    with reading(path):
        return read_text(path, MOST_PROBLEM_BYTES)


def is_safe(path: str) -> bool:
    """Whether it names something inside the folder that it is joined to."""
    pure = PurePosixPath(path)
    is_plain = path.isprintable() and "\\" not in path and len(path.encode()) < 256
    return is_plain and bool(pure.parts) and not pure.is_absolute() and ".." not in pure.parts


def files_in(folder: str | Path, *suffixes: str, deep: bool = False) -> list[Path]:
    """Sorted, and without the hidden ones that editors and archivers leave."""
    with reading(folder):
        found = Path(folder).rglob("*") if deep else Path(folder).iterdir()
        return sorted(
            each
            for each in found
            if each.suffix.lower() in suffixes
            and not any(part.startswith(".") for part in each.relative_to(folder).parts)
            and not each.is_dir()
        )


def expanded(answers: Sequence[str], members: Callable[[str], Sequence[Path]]) -> Iterator[str]:
    """The answers' names, with each folder's `members` in its place."""
    for answer in answers:
        if not Path(answer).is_dir():
            yield answer
        elif found := members(answer):
            prefix = answer.rstrip(os.sep) + os.sep
            yield from (f"{prefix}{each.relative_to(answer)}" for each in found)
        else:
            raise InputError(f"{answer}: the folder holds no answer to this problem")


def answered(name: str, statement: Statement, read: Callable[[], Submission]) -> Submission:
    """What `read` returns, or why it does not: a bad answer costs that answer alone."""
    try:
        return read()
    except Flaw as error:
        return Submission(name, statement, flaw=str(error))
    except InputError as error:
        return Submission(name, statement, obstacle=str(error))
    except OSError as error:
        return Submission(name, statement, obstacle=f"cannot read: {error.strerror or error}")
