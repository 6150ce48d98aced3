"""What Triton's compiler makes of a call, remembered in memory and on disk."""

import hashlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import TypeVar

from trueport.backends.triton import private
from trueport.backends.triton.emulation import ttir
from trueport.backends.triton.emulation.analysis import Code
from trueport.backends.triton.emulation.translation import Translation
from trueport.backends.triton.log import CannotEmulateError
from trueport.backends.triton.private import Call
from trueport.backends.triton.targets import Target
from trueport.errors import describe, log_error

T = TypeVar("T", bound=Translation)

_EDITION = 1  # of what is stored, and of the passes that make it
_PTXAS_ERROR = re.compile(r"(error|fatal) +: (.*)")
_OWN_FILE = '"<the kernel\'s file>"'


@contextmanager
def own_fault() -> Iterator[None]:
    """Code that the emulator trips over is no fault of the kernel."""
    try:
        yield
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        log_error("emulating a kernel", error)
        raise CannotEmulateError(f"an error in the emulator ({describe(error)})") from error


def translated(call: Call, kind: type[T]) -> T:
    """Raises whatever Triton's front end raises."""
    call = call.without_alignment()
    known, key = private.notes(call.kernel), (kind, call.key())
    if key not in known:
        # The same kernel in another file shares the entry, and its messages name its own file.
        file = f'"{_escaped(private.file_of(call.kernel))}"'

        def make() -> str:
            with _diagnosed():
                return call.intermediate_code().replace(file, _OWN_FILE)

        text = _stored(call, "ttir", make).replace(_OWN_FILE, file)
        with own_fault():
            known[key] = kind(Code(ttir.parse(text, private.LIBRARY)))
    call.check_globals()
    translation: T = known[key]
    return translation


def check_fit(call: Call, target: Target) -> None:
    """Raises as a launch on the target would, if it does not compile or is too large."""

    def make() -> str:
        try:
            with _diagnosed(), redirect_stdout(StringIO()):  # a failure prints all of the PTX
                return json.dumps({"needs": call.compile()})
        except private.PTXASError as error:
            if not _PTXAS_ERROR.search(str(error)):  # it was killed, which may not happen again
                raise
            return json.dumps({"ptxas": error.error_message})
        except RuntimeError as error:
            return json.dumps({"passes": str(error)})

    known, key = private.notes(call.kernel), ("verdict", call.key())
    if key not in known:
        known[key] = json.loads(_stored(call, "json", make))
    verdict = known[key]
    if "ptxas" in verdict:
        raise private.PTXASError(verdict["ptxas"])
    if "passes" in verdict:
        raise RuntimeError(verdict["passes"])
    for name, limit in target.limits().items():
        if verdict["needs"][name] > limit:
            raise private.OutOfResources(verdict["needs"][name], limit, name)


def reason(error: BaseException) -> str:
    """The root cause, in a few words."""
    if isinstance(error, private.OutOfResources):
        unit = {"shared memory": "bytes of ", "tensor memory": "columns of "}.get(error.name, "")
        return f"it needs {error.required} {unit}{error.name}, and the limit is {error.limit}"
    *_, root = error, *filter(private.message_of, private.causes(error))
    text = private.message_of(root) or type(root).__name__
    if isinstance(root, KeyError):  # whose message is the `repr` of its argument
        text = str(root.args[0])
        if isinstance(root.args[0], tuple):
            text = f"the function does not take ({', '.join(map(str, root.args[0]))})"
    if isinstance(error, private.PTXASError) and (found := _PTXAS_ERROR.search(text)):
        text = f"ptxas says {found[2]}"
    text = " ".join(text.split()).rstrip(".")
    return text if len(text) <= 200 else text[:200].rpartition(" ")[0] + " ..."


def _stored(call: Call, suffix: str, make: Callable[[], str]) -> str:
    name = hashlib.sha256(f"{_EDITION} {call.fingerprint()}".encode()).hexdigest()
    path = private.cache_folder() / "trueport" / f"{name}.{suffix}"
    if path.is_file():
        return path.read_text(encoding="utf-8")
    text = make()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("wb", dir=path.parent, delete=False) as file:
            file.write(text.encode())
        Path(file.name).replace(path)
    except OSError as error:
        log_error("keeping a compiled kernel", error)
    return text


def _escaped(text: str) -> str:
    """As MLIR writes it."""
    return "".join(
        "\\\\" if byte == 92 else chr(byte) if 32 <= byte < 127 and byte != 34 else f"\\{byte:02X}"
        for byte in os.fsencode(text)
    )


@contextmanager
def _diagnosed() -> Iterator[None]:
    """MLIR writes the cause of a failure to standard error, with pages of code. Keep the cause."""
    sys.stderr.flush()
    with tempfile.TemporaryFile() as capture:
        saved = os.dup(2)
        os.dup2(capture.fileno(), 2)
        try:
            yield
        except RuntimeError as error:
            capture.seek(0)
            if found := re.search(rb"error: (.+)", capture.read()):
                error.args = (f"{error}: {found[1].decode(errors='replace')}",)
            raise
        finally:
            os.dup2(saved, 2)
            os.close(saved)
