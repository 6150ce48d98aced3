"""Reading .npy and .npz a row at a time, so that their size costs no memory."""

import io
import math
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from trueport.errors import InputError, describe
from trueport.onnx_graph.data import pickled
from trueport.report.files import refuse_over

SUFFIXES = {".npy", ".npz"}


class StoredArray:
    """Has an array's `shape` and `dtype`, yields its rows, and converts with np.asarray."""

    def __init__(self, source: Path | bytes, member: str | None = None) -> None:
        self._source, self._member = source, member
        with self._opened() as file:
            self.shape, self._fortran, self.dtype = _header(file)

    def __array__(self, dtype: None = None, copy: None = None) -> NDArray[Any]:
        with self._opened() as file:
            return npy.read_array(file, allow_pickle=False)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        if self._fortran:  # its rows are not stored one after another
            yield from np.asarray(self)
            return
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        with self._opened() as file:
            _header(file)
            for _ in range(self.shape[0]):
                if len(row := file.read(size)) < size:
                    raise InputError("the file is cut short")
                yield np.frombuffer(row, self.dtype).reshape(self.shape[1:])

    def tolist(self) -> Any:
        """The content of an array of objects, which can only be read whole."""
        with self._opened() as file:
            _header(file)
            content = file.read(pickled.MAX_BYTES + 1)
            refuse_over(pickled.MAX_BYTES, len(content), "a ragged array")
            return pickled.read_objects(content)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with _explained(), ExitStack() as stack:
            file = stack.enter_context(_open(self._source))
            if self._member:
                archive = stack.enter_context(zipfile.ZipFile(file))
                file = stack.enter_context(archive.open(self._member))
            yield file


def open_arrays(source: Path | bytes) -> dict[str, StoredArray]:
    """The arrays of an .npz by name, or the array of an .npy under the empty name."""
    with _explained(), _open(source) as file:
        if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
            return {"": StoredArray(source)}
        with zipfile.ZipFile(file) as archive:
            members = [name for name in archive.namelist() if name.endswith(".npy")]
    return {name.removesuffix(".npy"): StoredArray(source, name) for name in members}


def _open(source: Path | bytes) -> IO[bytes]:
    return source.open("rb") if isinstance(source, Path) else io.BytesIO(source)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    first = npy.read_magic(file) == (1, 0)
    header = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    if not all(0 <= size < 2**48 for size in header[0]):
        raise ValueError(f"the shape is {header[0]}")
    return header


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read: {error.strerror or error}") from None
    except Exception as error:  # zipfile, zlib, pickle and NumPy raise a dozen kinds
        raise InputError(f"not a sound .npy or .npz file ({describe(error)})") from None
