"""Reading a model without its external weights, and writing one."""

import copy
import hashlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import onnx_ir as ir
from google.protobuf.message import DecodeError
from onnx_ir.passes.common import LiftConstantsToInitializersPass

from trueport.backports import file_sha256
from trueport.errors import InputError, describe, reading
from trueport.onnx_graph.data.batches import Input
from trueport.onnx_graph.data.embeddings import table_rows
from trueport.report.files import put_in_place, refuse_over

MAX_BYTES = 2 << 30  # protobuf's own
_QUANTIZED = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantize")  # with any vendor's prefix
_LARGEST_MESSAGE = 2**31 - 2**26  # protobuf's limit, less room for the nodes


def load_model(path: Path, *, may_be_quantized: bool = False) -> ir.Model:
    """The model in running order, with every constant an initializer and none an input."""
    try:
        with reading(path):
            refuse_over(MAX_BYTES, path.stat().st_size, "ONNX without external data")
            model = ir.load(path.absolute(), format="protobuf")
            model.graph.sort()
            LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
            _detach_tensors(model)
    except DecodeError:
        raise InputError(f"{path}: not an ONNX model, or cut short") from None
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path}: not a valid ONNX model: {describe(error)}") from None
    graph = model.graph
    for value in [value for value in graph.inputs if value.is_initializer()]:
        graph.inputs.remove(value)
    if not graph.inputs or not len(graph):
        raise InputError(f"{path}: not an ONNX model with inputs and nodes")
    found = next((node for node in graph if node.op_type.endswith(_QUANTIZED)), None)
    if found and not may_be_quantized:
        raise InputError(f"{path}: already quantized ({found.op_type}): give the float model")
    for file in weight_files(model):
        if not file.is_file():
            raise InputError(f"{path}: its weights should be in {file}, which is missing")
    return model


def save_model(
    model: ir.Model,
    path: Path,
    *,
    apart: bool = False,
    check: Callable[[Path], object] | None = None,
) -> list[Path]:
    """The weights go in a second file if they came from one, or do not fit. Gives the files.

    A failure leaves the old ones whole, and so does an error of `check`.
    """
    size = sum(each.nbytes for each in _weights(model))
    apart = apart or bool(weight_files(model)) or size > _LARGEST_MESSAGE
    files = [data_file(path), path] if apart else [path]
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: a model must go to an ordinary file")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as drafts:
            external = data_file(path).name if apart else None
            ir.save(model, Path(drafts, path.name), format="protobuf", external_data=external)
            if check:
                check(Path(drafts, path.name))
            for file in files:
                put_in_place(Path(drafts, file.name), file)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None
    return files


def data_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def model_inputs(model: ir.Model) -> list[Input]:
    inputs = []
    for value in model.graph.inputs:
        if not isinstance(value.type, ir.TensorType) or value.type.dtype.numpy().kind not in "fiub":
            raise InputError(f"the input {value.name!r} is {value.type}, which cannot be fed")
        shape = None if value.shape is None else tuple(map(_dimension, value.shape))
        inputs.append(Input(str(value.name), value.type.dtype.numpy(), shape, table_rows(value)))
    return inputs


def weight_files(model: ir.Model) -> list[Path]:
    return sorted({Path(each.path) for each in _external_tensors(model)})


def weight_folder(model: ir.Model) -> str:
    """What the locations of the external weights are relative to, if there are any."""
    return next((str(each.base_dir) for each in _external_tensors(model)), "")


def fingerprint(path: Path, model: ir.Model) -> str:
    """A digest of the model's files, which ties saved statistics to it."""
    digest = hashlib.sha256()
    for each in [path, *weight_files(model)]:
        digest.update(file_sha256(each))
    return digest.hexdigest()


def _weights(model: ir.Model) -> Iterator[ir.TensorProtocol]:
    values = (value for graph in model.graphs() for value in graph.initializers.values())
    return (value.const_value for value in values if value.const_value is not None)


def _external_tensors(model: ir.Model) -> Iterator[ir.ExternalTensor]:
    return (each for each in _weights(model) if isinstance(each, ir.ExternalTensor))


def _detach_tensors(model: ir.Model) -> None:
    """Give each tensor its own memory. While one points into the parsed file, all of it stays."""

    def detached(tensor: ir.TensorProtocol | None) -> ir.TensorProtocol | None:
        if not isinstance(tensor, ir.serde.TensorProtoTensor):
            return tensor
        if tensor.dtype == ir.DataType.FLOAT:  # an array is read without a copy, unlike a message
            return ir.Tensor(tensor.numpy(), name=tensor.name)
        return ir.serde.TensorProtoTensor(copy.deepcopy(tensor.raw))

    for graph in model.graphs():
        for value in graph.initializers.values():
            value.const_value = detached(value.const_value)
    for node in model.graph.all_nodes():
        for name, attribute in list(node.attributes.items()):
            if attribute.type == ir.AttributeType.TENSOR:
                node.attributes[name] = ir.Attr(name, attribute.type, detached(attribute.value))


def _dimension(size: int | ir.SymbolicDim) -> int | str:
    if isinstance(size, int):
        return size if size > 0 else "?"  # some exporters write -1 or 0 for a free dimension
    return size.value or "?"
