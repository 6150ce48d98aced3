"""Writing a model so that a failure leaves the old files whole."""

import tempfile
from pathlib import Path

import onnx_ir as ir

from trueport.errors import InputError
from trueport.int8.graph.loading import weight_files

_LARGEST_MESSAGE = 2**31 - 2**26  # protobuf's limit, less room for the nodes


def data_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def save_model(model: ir.Model, path: Path) -> list[Path]:
    """The weights go in a second file if they came from one, or do not fit. Gives the files."""
    tensors = (
        value.const_value for graph in model.graphs() for value in graph.initializers.values()
    )
    apart = weight_files(model) or sum(each.nbytes for each in tensors if each) > _LARGEST_MESSAGE
    files = [data_file(path), path] if apart else [path]
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: a model must go to an ordinary file")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as drafts:
            external = data_file(path).name if apart else None
            ir.save(model, Path(drafts, path.name), format="protobuf", external_data=external)
            for file in files:
                Path(drafts, file.name).replace(file)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None
    return files
