"""Answers that are one Python file, as it is or inside a model's Markdown reply."""

import ast
import re
from pathlib import Path

from trueport.backports import ignoring_warnings
from trueport.check.sources.generated.listing.files import (
    ANSWER_FILE,
    MOST_ANSWER_BYTES,
    Flaw,
    answered,
    decoded,
    read_text,
)
from trueport.check.sources.generated.submission import Statement, Submission
from trueport.errors import InputError, describe

REPLIES = ".md", ".txt"
SCRIPTS = ".py", *REPLIES

_NATIVE = ".cu", ".cuh", ".cpp", ".cc", ".hip"
_FENCE = re.compile(r"```(?:[\w+#-]*[ \t]*\n|python|cpp)?(.*?)```", re.DOTALL)


def script_in_file(name: str, statement: Statement, entry: str) -> Submission:
    def read() -> Submission:
        suffix = Path(name).suffix.lower()
        if suffix in _NATIVE:
            raise InputError("it is C++, and only Python and Triton can be judged")
        text = read_text(name, MOST_ANSWER_BYTES)
        return _script(name, statement, entry, text, is_reply=suffix in REPLIES)

    return answered(name, statement, read)


def script_in_text(name: str, statement: Statement, entry: str, answer: str) -> Submission:
    def read() -> Submission:
        text = decoded(answer.encode(errors="surrogatepass"), MOST_ANSWER_BYTES)
        is_reply = "```" in text and bool(syntax_error(text))
        return _script(name, statement, entry, text, is_reply)

    return answered(name, statement, read)


def syntax_error(source: str) -> str:
    """Empty if it parses."""
    try:
        with ignoring_warnings():
            ast.parse(source)
    except SyntaxError as error:
        return f"line {error.lineno}: {error.msg}" if error.lineno else error.msg
    except (ValueError, RecursionError, MemoryError) as error:
        return describe(error)
    return ""


def _script(name: str, statement: Statement, entry: str, text: str, is_reply: bool) -> Submission:
    code = _first_block(text) if is_reply else text
    return Submission(name, statement, ((ANSWER_FILE, code.encode()),), f"{ANSWER_FILE}::{entry}")


def _first_block(reply: str) -> str:
    """Under as many empty lines as keep the reply's line numbers."""
    block = _FENCE.search(reply)
    if not block:
        raise Flaw("the reply has no fenced block of code")
    if not (code := block[1].lstrip()):
        raise Flaw("the reply's first fenced block is empty")
    return "\n" * reply.count("\n", 0, block.end(1) - len(code)) + code.rstrip() + "\n"
