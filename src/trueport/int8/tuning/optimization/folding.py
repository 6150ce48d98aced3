"""Finding the constants before a tensor that can scale and shift its channels for free."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from trueport.int8.tuning.linear import Floats
from trueport.int8.tuning.prepared import PreparedModel
from trueport.int8.tuning.rewrite import bias_slot, gain_index
from trueport.onnx_graph.constants import scalar
from trueport.onnx_graph.gradients import Array, Backward, content
from trueport.onnx_graph.traversal import key, operator_of, source

Labels = NDArray[np.intp]

_RESHAPES = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"}
_SLICERS = {"Split", "Slice", "Gather"}
_HOMOGENEOUS = {"Relu", "LeakyRelu"}  # a positive scale passes these, and a shift does not


@dataclass(frozen=True)
class Fold:
    into: str  # the node with the constants
    channels: int  # of that node
    labels: Labels  # for each element of the tensor, which of them; broadcastable
    gain: float  # the scalar factors on the way
    can_shift: bool
    attended: tuple[str, Labels, float] | None  # an attention's values on the way, and their gain

    def vectors(self, scale: Floats, shift: Floats) -> tuple[Floats, Floats]:
        """For the node's channels, from arrays in the order of `labels`."""
        scales, shifts = np.ones(self.channels, np.float32), np.zeros(self.channels, np.float32)
        scales[self.labels.ravel()] = scale.ravel()
        shifts[self.labels.ravel()] = shift.ravel() / self.gain
        return scales, shifts


class Tracer:
    """Walks up to such constants, then follows the number of each channel down again."""

    def __init__(
        self, prepared: PreparedModel, example: Mapping[str, Array], backward: Backward
    ) -> None:
        self._prepared, self._example, self._call = prepared, example, backward.call

    def fold(self, value: ir.Value, readers: Collection[ir.Node]) -> Fold | None:
        """None unless `readers` alone would notice, and each channel has a constant of its own."""
        if self._prepared.is_half or not _is_private(value, readers):
            return None
        path: list[tuple[ir.Value, ir.Value]] = []  # each step's input and output
        while not (owner := _owner(value)):
            before = self._step_up(value)
            if before is None:
                return None
            path.insert(0, (before, value))
            value = before
        shape, axis = self._shape(value), 1 if owner.op_type == "Conv" else -1
        numbers = np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - 2) * (axis == 1))
        labels: Labels | None = np.broadcast_to(numbers, shape)
        gain, can_shift, attended = 1.0, True, None
        for before, after in path:
            node = after.producer()
            assert node
            assert labels is not None
            if node.op_type == "MatMul":
                if attended:
                    return None
                attended = str(before.name), _compact(labels), gain
                can_shift &= _sums_to_one(node.inputs[0])
            elif node.op_type in ("Mul", "Div"):
                gain *= _factor(node, before) ** (1 if node.op_type == "Mul" else -1)
            can_shift &= node.op_type not in (*_HOMOGENEOUS, "MaxPool")
            if (labels := self._step_down(before, after, labels)) is None:
                return None
        assert labels is not None
        labels = _compact(labels)
        if np.unique(labels).size < labels.size:
            return None
        return Fold(key(owner), shape[axis], labels, gain, can_shift, attended)

    def _step_up(self, value: ir.Value) -> ir.Value | None:
        node = value.producer()
        if not node or node.domain or not node.inputs:
            return None
        before, kind = node.inputs[0], node.op_type
        if kind == "MatMul" and key(node) in self._prepared.products:
            before = node.inputs[1]
        elif kind in ("Mul", "Div"):
            before = node.inputs[1] if kind == "Mul" and before and before.const_value else before
            if not before or not 0 < abs(_factor(node, before)) < np.inf:
                return None
        elif kind not in (*_RESHAPES, *_SLICERS, *_HOMOGENEOUS, "Transpose", "MaxPool"):
            return None
        if not before or before.name not in self._example:
            return None
        # Another quantizer on the way would have a range for the old values.
        quantized_for = self._prepared.readers.get(str(before.name))
        if quantized_for is not None and quantized_for != [key(node)]:
            return None
        siblings = [each for each in before.consumers() if {kind, each.op_type} <= _SLICERS]
        return before if _is_private(before, [node, *siblings]) else None

    def _step_down(self, before: ir.Value, after: ir.Value, labels: Labels) -> Labels | None:
        node, shape = after.producer(), self._shape(after)
        assert node
        if node.op_type in _RESHAPES:
            return labels.reshape(shape)
        if node.op_type == "Transpose":
            return labels.transpose(node.attributes.get_ints("perm"))
        if node.op_type in _SLICERS:
            return self._picked(before, after, labels)
        compact = _compact(labels)
        mixed = {"MatMul": compact.shape[-2:-1], "MaxPool": compact.shape[2:]}.get(node.op_type, ())
        is_kept = set(mixed) <= {1} and compact.ndim == len(shape)
        return np.broadcast_to(compact, shape) if is_kept else None

    def _picked(self, before: ir.Value, after: ir.Value, labels: Labels) -> Labels | None:
        """As when one layer computes queries, keys and values: the parts must not overlap."""
        parts: dict[ir.Value, Any] = {}
        for node in before.consumers():
            if node.op_type in _SLICERS:
                rest = [content(each, self._example) for each in node.inputs[1:]]
                parts.update(zip(node.outputs, self._call(node, [labels, *rest]), strict=True))
        own: Labels = parts.pop(after)
        overlaps = any(np.isin(_compact(own), _compact(each)).any() for each in parts.values())
        return None if overlaps else own

    def _shape(self, value: ir.Value) -> tuple[int, ...]:
        return self._example[str(value.name)].shape


def _owner(value: ir.Value) -> ir.Node | None:
    """The node whose result this is, after its bias, if it has a constant for each channel."""
    if not (node := value.producer()) or value.index():
        return None
    if gain_index(node) is not None:
        return node
    before = (each.producer() for each in node.inputs if each and node.op_type == "Add")
    for each in filter(None, before):
        if gain_index(each) is not None and (slot := bias_slot(each)) and slot[0] is node:
            return each
    return None


def _is_private(value: ir.Value, readers: Collection[ir.Node]) -> bool:
    users = [node for node, _ in value.uses() if node.op_type not in ("Shape", "Size")]
    is_once = len(users) == len(set(users))
    return is_once and not value.is_graph_output() and all(node in readers for node in users)


def _factor(node: ir.Node, variable: ir.Value) -> float:
    return scalar(node.inputs[node.inputs[0] is variable]) or 0.0


def _sums_to_one(value: ir.Value | None) -> bool:
    assert value
    value = source(value, {"Identity", "Dropout", "Cast"})
    return operator_of(value) == "Softmax" and is_along_rows(value.producer(), value)


def is_along_rows(softmax: ir.Node | None, value: ir.Value) -> bool:
    last = len(value.shape) - 1 if value.shape is not None else -1
    return bool(softmax and softmax.attributes.get_int("axis", -1) in (-1, last))


def _compact(labels: Labels) -> Labels:
    """Without the axes along which nothing changes."""
    for axis in range(labels.ndim):
        first = labels[(*[slice(None)] * axis, slice(1))]
        if not labels.strides[axis] or (labels == first).all():
            labels = first
    return labels
