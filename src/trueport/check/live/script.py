"""Running a user's script in this process, as `python script.py` would."""

import runpy
import sys
import traceback
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

from trueport.errors import describe
from trueport.report import Finding


def run_script(script: Path, arguments: Sequence[str]) -> Finding | None:
    """A finding if it fails. Ctrl-C passes through."""
    argv, path = sys.argv, list(sys.path)
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        with chdir(Path.cwd()):  # so that our own files go where they were asked for
            runpy.run_path(str(script), run_name="__main__")
    except SystemExit as error:
        return _failure(script, f"exited with {error.code!r}") if error.code else None
    except Exception as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename != str(script):
            trace = trace.tb_next
        traceback.print_exception(type(error), error, trace)
        return _failure(script, f"raised {describe(error)}")
    finally:
        sys.argv, sys.path[:] = argv, path
    return None


def _failure(script: Path, message: str) -> Finding:
    return Finding(
        code="script-failed",
        severity="error",
        subject=str(script),
        message=f"the script {message}",
        why="Only the calls before that point were seen.",
    )
