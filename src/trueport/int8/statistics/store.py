"""Statistics on disk: an .npz of two tables of counts and a JSON index, with no pickle."""

import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from trueport.errors import InputError, describe, located, reading
from trueport.int8.statistics.histograms import DoublingHistogram, LogHistogram
from trueport.int8.statistics.summary import NonFinite, Occurrence, Statistics, TensorStatistics
from trueport.report.files import refuse_over, replacing

FORMAT = 1
MAX_BYTES = 4 << 30  # unpacked
_FOREIGN = "damaged, or not written by --save-statistics"

_Finite = Annotated[float, Field(allow_inf_nan=False)]


class _Version(BaseModel):
    format: int


class _Tensor(BaseModel):
    ends: tuple[_Finite, _Finite] | None
    first: int = Field(ge=0, le=0xFF00 - LogHistogram.BINS)
    top: _Finite | None = Field(ge=0)  # None once shards are merged
    oddities: dict[NonFinite, Occurrence]  # `non_finite`, under its key in format 1


class _Index(_Version):
    model: str
    samples: int = Field(gt=0)
    preprocessing: str | None
    integer_inputs: dict[str, tuple[int, int]]
    tensors: dict[str, _Tensor]


def save(statistics: Statistics, fingerprint: str, path: Path) -> None:
    entries, logarithmic, doubling = {}, [], []
    for name, tensor in sorted(statistics.tensors.items()):
        assert tensor.logarithmic
        entries[name] = _Tensor(
            ends=None if tensor.is_empty else (tensor.lowest, tensor.highest),
            first=tensor.logarithmic.first,
            top=tensor.doubling.top if tensor.doubling else None,
            oddities=tensor.non_finite,
        )
        logarithmic.append(tensor.logarithmic.counts)
        doubling.append((tensor.doubling or DoublingHistogram()).counts)
    index = _Index(
        format=FORMAT,
        model=fingerprint,
        samples=statistics.samples,
        preprocessing=statistics.preprocessing,
        integer_inputs=statistics.integer_inputs,
        tensors=entries,
    )
    text = np.frombuffer(index.model_dump_json().encode(), np.uint8)
    with replacing(path) as file:
        np.savez_compressed(file.buffer, index=text, logarithmic=logarithmic, doubling=doubling)


def load_all(paths: Sequence[Path], fingerprint: str, constants: Collection[str]) -> Statistics:
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("--statistics: a file is named twice, so it would count twice")
    statistics = Statistics()
    for path in paths:
        more = load(path, fingerprint)
        with located(path):
            statistics = statistics.joined(more, constants)
    return statistics


def load(path: Path, fingerprint: str) -> Statistics:
    """Open statistics that this release or an earlier one saved for this model."""
    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            refuse_over(MAX_BYTES, sum(each.file_size for each in archive.infolist()), "statistics")
            text, *tables = (
                np.lib.format.read_array(archive.open(f"{key}.npy"), allow_pickle=False)
                for key in ("index", "logarithmic", "doubling")
            )
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy's header parser raise a dozen kinds
        raise InputError(f"{path}: {_FOREIGN} ({describe(error)})") from None
    try:
        if (version := _Version.model_validate_json(text.tobytes()).format) != FORMAT:
            raise InputError(f"{path}: statistics of format {version} need a newer trueport")
        index = _Index.model_validate_json(text.tobytes())
    except ValidationError:
        raise InputError(f"{path}: {_FOREIGN}") from None
    for table, bins in zip(tables, (LogHistogram.BINS, DoublingHistogram.BINS), strict=True):
        if table.shape != (len(index.tensors), bins) or table.dtype != np.int64 or table.min() < 0:
            raise InputError(f"{path}: {_FOREIGN}")
    if index.model != fingerprint:
        raise InputError(f"{path}: these statistics are of another model, or another export of it")

    statistics = Statistics({}, index.integer_inputs, index.samples, index.preprocessing)
    for (name, entry), logarithmic, doubling in zip(index.tensors.items(), *tables, strict=True):
        tensor = statistics.tensors[name] = TensorStatistics(
            logarithmic=LogHistogram(logarithmic, entry.first),
            doubling=None if entry.top is None else DoublingHistogram(doubling, entry.top),
            non_finite=entry.oddities,
        )
        if entry.ends:
            tensor.lowest, tensor.highest = entry.ends
    return statistics
