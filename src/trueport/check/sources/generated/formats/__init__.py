"""Problems and answers as live code, for workers. Each format has one module here."""

from pathlib import Path

from trueport.check.sources.generated.formats import flashinfer, gpumode, kernelbench
from trueport.check.sources.generated.formats.base import Build, Exercise, Sizes
from trueport.check.sources.generated.formats.loading import MissingEntry
from trueport.check.sources.generated.submission import Statement, Submission
from trueport.errors import InputError, describe

_FORMATS = {"flashinfer": flashinfer, "gpumode": gpumode, "kernelbench": kernelbench}


def open_exercise(statement: Statement, folder: Path) -> Exercise:
    """`folder` is empty, and lasts as long as the exercise."""
    try:
        exercise: Exercise = _FORMATS[statement.format].open_exercise(statement, folder)
    except (InputError, MissingEntry) as error:
        raise InputError(f"{statement.name}: {error}") from None
    except (Exception, SystemExit) as error:
        raise InputError(f"{statement.name}: {describe(error)}") from None
    return exercise


def load_answer(submission: Submission, folder: Path, sizes: Sizes) -> Build:
    """Once, in the answer's own process. Raises what its code raises, or `MissingEntry`."""
    build: Build = _FORMATS[submission.statement.format].load_answer(submission, folder, sizes)
    return build
