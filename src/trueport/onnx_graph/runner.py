"""Running a model on ONNX Runtime: in short segments, whole, or one node alone."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime
from numpy.typing import NDArray

from trueport.errors import InputError, located
from trueport.onnx_graph.constants import constant_values
from trueport.onnx_graph.data.batches import Batch
from trueport.onnx_graph.files import weight_folder
from trueport.onnx_graph.operators import QUANTIZE
from trueport.onnx_graph.traversal import operands

FLOATS = {ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.DOUBLE}
# Fewer would cost calls; more would push a segment's tensors out of the processor's cache.
NODES_IN_SEGMENT = 4
_AROUND = "; try --exclude for the layers around that place"


@dataclass(frozen=True)
class _Segment:
    session: onnxruntime.InferenceSession
    inputs: list[str]
    outputs: list[str]
    shown: list[str]  # outputs that the caller wants
    kept: set[str]  # what later segments read


class Runner:
    """Shows the inputs, and the `wanted` tensors that hold floats or are outputs.

    It is thread-safe. Each run uses one core, which is faster than sharing a run, and gives the
    same bits on any number of cores. The model's weights move into the runner, so that they are
    in memory once.
    """

    def __init__(self, model: ir.Model, wanted: Collection[str], provider: str) -> None:
        self.peak_bytes = 0  # the most that a run has held
        self._model, self._wanted, self._folder = model, wanted, weight_folder(model)
        self._provider = _provider(provider)
        groups = _grouped(model)
        last_read = {v: n for n, nodes in enumerate(groups) for v in _all_operands(nodes)}
        self._segments = []
        for number, nodes in enumerate(groups):
            kept = {str(value.name) for value, place in last_read.items() if place > number}
            self._segments.append(self._segment(nodes, kept))

    def run(self, feeds: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """The feeds, then each segment's tensors."""
        alive = dict(feeds)
        yield dict(feeds)
        for segment in self._segments:
            if segment.outputs:
                alive.update(zip(segment.outputs, _infer(segment, alive), strict=True))
            held = sum(value.nbytes for value in alive.values() if isinstance(value, np.ndarray))
            self.peak_bytes = max(self.peak_bytes, held)
            shown = {name: alive[name] for name in segment.shown}
            alive = {name: value for name, value in alive.items() if name in segment.kept}
            yield shown

    def _segment(self, nodes: list[ir.Node], kept: set[str]) -> _Segment:
        made = [value for node in nodes for value in node.outputs if value.name]
        read = _all_operands(nodes)
        inputs = [value for value in read if not value.is_initializer() and value not in made]
        for value in made:  # ONNX Runtime infers these, and stored shapes are often stale
            value.type = value.shape = None
        graph = ir.GraphView(
            inputs,
            made,
            nodes=nodes,
            initializers=[value for value in read if value.is_initializer()],
            opset_imports=self._model.opset_imports,
            name="segment",
        )
        session = self._session(graph)
        for value in graph.initializers.values():
            if value.name not in kept and not isinstance(value.const_value, ir.ExternalTensor):
                value.const_value = None
        for value, output in zip(made, session.get_outputs(), strict=True):
            value.type = _type(output.type)
            if output.shape and isinstance(value.type, ir.TensorType):
                value.shape = ir.Shape(n if isinstance(n, int) else None for n in output.shape)
        tensors = [v for v in made if isinstance(v.type, ir.TensorType) and v.name in self._wanted]
        shown = [str(v.name) for v in tensors if v.dtype in FLOATS or v.is_graph_output()]
        outputs = [str(value.name) for value in made if value.name in kept or value.name in shown]
        return _Segment(session, [str(value.name) for value in inputs], outputs, shown, kept)

    def _session(self, graph: ir.GraphView) -> onnxruntime.InferenceSession:
        model = ir.Model(
            graph,  # type: ignore[arg-type]
            ir_version=max(self._model.ir_version, 4),  # before 4, weights had to be inputs
            functions=list(self._model.functions.values()),
        )
        with _refused("cannot load the model"):
            session = onnxruntime.InferenceSession(
                ir.to_proto(model).SerializeToString(),
                _segment_options(self._folder),
                providers=[self._provider],
                enable_fallback=False,
            )
        if self._provider not in session.get_providers():  # ONNX Runtime itself only logs this
            raise InputError(
                f"--provider: {self._provider} did not start; are its libraries there?"
            )
        session._model_bytes = None  # a second copy of the weights, kept to change providers
        return session


class FusedRunner:
    """Gives the outputs as ONNX Runtime's own fused kernels compute them on this processor."""

    def __init__(self, model: ir.Model | Path) -> None:
        options = _options("" if isinstance(model, Path) else weight_folder(model))
        options.enable_cpu_mem_arena = False
        content = model if isinstance(model, Path) else ir.to_proto(model).SerializeToString()
        with _refused("refuses the model that would be written", _AROUND):
            self._session = onnxruntime.InferenceSession(
                content, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        self._names = [each.name for each in self._session.get_outputs()]

    def run(self, feeds: dict[str, Any]) -> list[dict[str, Any]]:
        with _refused("cannot run the model that would be written"):
            return [dict(zip(self._names, self._session.run(None, feeds), strict=True))]


class Operator:
    """One node as a function of arrays, for inputs of the types that `examples` have."""

    def __init__(self, node: ir.Node, examples: Sequence[NDArray[Any] | None]) -> None:
        assert node.graph
        inputs = [
            None
            if each is None
            else ir.Value(name=f"in{n}", type=ir.TensorType(ir.DataType.from_numpy(each.dtype)))
            for n, each in enumerate(examples)
        ]
        attributes = dict(node.attributes)
        if node.op_type == "Resize":  # its callers follow positions, which must not be blended
            attributes = {name: attributes[name] for name in attributes.keys() & {"axes"}}
        clone = ir.Node(
            "", node.op_type, inputs, attributes.values(), num_outputs=len(node.outputs)
        )
        opsets = {"": node.graph.opset_imports[""]}
        graph = ir.Graph(
            [*filter(None, inputs)], clone.outputs, nodes=[clone], opset_imports=opsets, name="node"
        )
        self._runner = FusedRunner(ir.Model(graph, ir_version=10))

    def __call__(self, inputs: Sequence[NDArray[Any] | None]) -> list[NDArray[Any]]:
        feeds = {f"in{n}": np.asarray(each) for n, each in enumerate(inputs) if each is not None}
        return list(self._runner.run(feeds)[0].values())


def arrays_of(runner: Runner | FusedRunner, batch: Batch) -> Iterator[tuple[str, NDArray[Any]]]:
    for tensors in runner.run(batch.feeds):
        yield from ((name, each) for name, each in tensors.items() if isinstance(each, np.ndarray))


def outputs_of(
    runner: Runner | FusedRunner, batch: Batch, names: Sequence[str]
) -> dict[str, NDArray[Any]]:
    with located(batch.title):
        found = {name: each for name, each in arrays_of(runner, batch) if name in names}
    return {name: batch.without_filling(found[name]).copy() for name in names if name in found}


def _grouped(model: ir.Model) -> list[list[ir.Node]]:
    """A node that no input affects joins its first reader, where ONNX Runtime computes it once.

    So does one that makes a type which numpy lacks, and which so cannot leave a segment.
    """
    constant = constant_values(model)
    varying = [
        node for node in model.graph if not (constant.issuperset(node.outputs) or _is_foreign(node))
    ]
    places = {node: number // NODES_IN_SEGMENT for number, node in enumerate(varying)}
    last = max(places.values(), default=0)
    for node in reversed(model.graph):
        place = places.setdefault(node, last)
        for source in filter(None, (value.producer() for value in operands(node))):
            places[source] = min(place, places.get(source, last))
    groups: list[list[ir.Node]] = [[] for _ in range(last + 1)]
    for node in model.graph:
        groups[places[node]].append(node)
    return groups


def _is_foreign(node: ir.Node) -> bool:
    dtype = ir.DataType(node.attributes.get_int("to", 0)) if node.op_type == "Cast" else None
    if node.op_type == QUANTIZE:
        zero = node.inputs[2] if len(node.inputs) > 2 else None
        dtype = zero.dtype if zero else ir.DataType(node.attributes.get_int("output_dtype", 0))
    return bool(dtype and dtype != ir.DataType.STRING and dtype.numpy().isbuiltin != 1)


def _all_operands(nodes: list[ir.Node]) -> list[ir.Value]:
    return [*dict.fromkeys(each for node in nodes for each in operands(node))]


def _options(folder: str, **entries: str) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # errors arrive as exceptions
    for key, value in {"model_external_initializers_file_folder_path": folder, **entries}.items():
        options.add_session_config_entry(f"session.{key}", value)
    return options


def _segment_options(folder: str) -> onnxruntime.SessionOptions:
    _share_arena()
    options = _options(
        folder,
        disable_quant_qdq="1",  # Q/DQ computes what ONNX says, not what this CPU's kernels do
        use_env_allocators="1",
        use_device_allocator_for_initializers="1",  # so that the arena does not keep weights
    )
    options.enable_mem_pattern = False
    return options


@cache
def _share_arena() -> None:
    """With an arena each, the segments together would hold the memory of every tensor."""
    arena = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo("Cpu", arena, 0, onnxruntime.OrtMemType.DEFAULT)
    with suppress(RuntimeError):  # the caller's program has registered one already
        onnxruntime.create_and_register_allocator(memory, None)


def _infer(segment: _Segment, alive: dict[str, Any]) -> Any:
    with _refused("cannot run the model on it"):
        return segment.session.run(segment.outputs, {name: alive[name] for name in segment.inputs})


@contextmanager
def _refused(what: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its exceptions have no other common base
        raise InputError(f"ONNX Runtime {what}: {_cause(error)}{advice}") from None


def _provider(name: str) -> str:
    suffix = "ExecutionProvider"
    known = {
        each.removesuffix(suffix).lower(): each for each in onnxruntime.get_available_providers()
    }
    if found := known.get(name.lower().removesuffix(suffix.lower())):
        return str(found)
    raise InputError(f"--provider: this ONNX Runtime has {', '.join(known)}, but not {name!r}")


def _type(text: str) -> ir.TypeProtocol | None:
    """A type from ONNX Runtime's spelling, such as seq(tensor(float))."""
    kind, _, rest = text.removesuffix(")").partition("(")
    if kind == "tensor":
        return ir.TensorType(ir.DataType[rest.upper()])
    wrapper = {"seq": ir.SequenceType, "optional": ir.OptionalType}.get(kind)
    element = _type(rest) if wrapper else None
    return wrapper(element) if wrapper and element else None


def _cause(error: Exception) -> str:
    """ONNX Runtime's message on one line, without its status code and C++ locations."""
    text = " ".join(str(error).split())
    text = re.sub(r"^.*\[ONNXRuntimeError\] : \d+ : \w+ : (?:\w+\.\w+:\d+ \w+ )?", "", text)
    return re.sub(r"\S+\.(?:cc|h|cpp):\d+ .*?\)(?: const)?(?: \[with [^]]*\])? ", "", text)[:400]
