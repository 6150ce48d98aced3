"""What a narrow type would break: masks, positions, running sums, and each tensor's range."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from trueport.onnx_graph.constants import constant_values, scalar, stored
from trueport.onnx_graph.float16.magnitudes import Magnitudes, divisors, weight_behind
from trueport.onnx_graph.float16.scaling import ADDING, SELECTING, Port, ports_of
from trueport.onnx_graph.float16.types import NarrowType, is_single
from trueport.onnx_graph.layers import is_layer
from trueport.onnx_graph.operators import COMPARISONS, MOVING, NORMS
from trueport.onnx_graph.traversal import bodies, operands, operator_of, values_of

HEADROOM = 4.0  # for samples that were not seen
_MORE_TERMS = 16  # that a sum may have in them
_MOST_SHIFT = 40
_SPARE_BITS = 4  # above the least normal number, for the bulk of a shifted tensor
_DROWNED = 16  # a term this much smaller than its sum may lose digits
_ANGLE = 16  # from here on, FP16 is off by half a degree
_POSITION_STEPS = 8  # back through data; sizes and indices are followed all the way
_SURELY_MASK = 1e6

_FLATTENING = {"Softmax", "Sigmoid", "Exp"}  # these make nothing of a huge negative number
_MASK_ENDS = {*_FLATTENING, *COMPARISONS, "Tanh", "ArgMax", "ArgMin", "Attention", "Cast", "IsInf"}
_MASK_CARRIERS = {*MOVING, *ADDING, *SELECTING, "Mul", "Div", "LogSoftmax"}
_BOUNDING = {"Where", "Clip", "Min", "Max", *COMPARISONS}
_SUMS = {"ReduceSum", "ReduceL1", "ReduceSumSquare"}
_STEPS = {"Floor", "Ceil", "Round", "Mod", "Range"}
_COORDINATES = {"Resize": (1, 2), "Upsample": (1,), "GridSample": (1,), "RoiAlign": (1,)}


class Cause(NamedTuple):
    kind: str
    tensor: ir.Value


class Span(NamedTuple):
    """The shifts at which a tensor fits."""

    least: int
    most: int


class Hazards:
    """A tensor without magnitudes is taken to fit as it is."""

    def __init__(
        self, model: ir.Model, magnitudes: Mapping[str, Magnitudes], narrow: NarrowType
    ) -> None:
        self._narrow, self._nodes = narrow, list(model.graph.all_nodes())
        floats = [value for value in values_of(model) if is_single(value)]
        self._known = {v: magnitudes[str(v.name)] for v in floats if v.name in magnitudes}
        self._constant, self._divisors = constant_values(model), divisors(model)
        self.wide: dict[ir.Node, Cause] = {}
        self.masks: list[ir.Value] = []  # the constants and inputs to clamp
        self.masked: set[ir.Value] = set()  # and all that they flow into
        for value in floats:
            if value.is_initializer() or value in model.graph.inputs:
                self._follow_mask(value)
        self._keep_positions(model)
        self._faint = self._harmless_if_faint()

    def span(self, port: Port) -> Span:
        value, narrow = port.value, self._narrow
        if value in self.masked or value not in self._known:
            return Span(0, 0)
        known, least, most = self._known[value], -_MOST_SHIFT, _MOST_SHIFT
        if not known.peak or self._is_idle_bound(port):
            return Span(least, most)
        least = max(
            least, math.ceil(math.log2(known.peak * self._headroom(value) / narrow.largest))
        )
        sums = (node.outputs[0] for node in value.consumers() if node.op_type == "Add")
        for each in (value, *sums):  # a variance is a divisor but for its epsilon
            if each in self._divisors and 0 < self._peak(each) < math.inf:
                most = min(most, _bits(self._known[each].least, narrow.smallest_normal))
        if value not in self._faint and not self._drowns(port):
            # Few values carry a power, and the rest may be lost.
            is_power = self._degree(value) > 1
            safe = (
                _bits(known.typical if is_power else known.bulk, narrow.smallest_normal)
                - _SPARE_BITS
            )
            is_fine = 2 * known.typical >= narrow.smallest_normal
            most = min(most, max(safe, 0) if is_fine else max(safe, min(least, 0)))
        return Span(least, most)

    def fits(self, value: ir.Value) -> bool:
        """Whether the type holds what was measured, as it is."""
        known, narrow = self._known.get(value), self._narrow
        if not known or not known.peak or value in self.masks:
            return True
        return narrow.smallest_normal <= known.peak <= narrow.largest

    def is_delicate(self, node: ir.Node) -> bool:
        """Powers and divisors use up the range, and force shifts on the tensors around them."""
        return self._degree(node.outputs[0]) > 1 or node.outputs[0] in self._divisors

    def _headroom(self, value: ir.Value) -> float:
        if value in self._constant:
            return 1.0
        terms = _MORE_TERMS if operator_of(value) in _SUMS else 1
        return float(terms * HEADROOM ** self._degree(value))

    def _degree(self, value: ir.Value) -> float:
        """A square grows twice as fast as what it is the square of."""
        node = value.producer()
        if node and node.op_type == "Pow":
            return min(3, max(1, scalar(node.inputs[1]) or 1))
        is_square = node and node.op_type == "Mul" and node.inputs[0] is node.inputs[1]
        return 2 if is_square or operator_of(value) == "ReduceSumSquare" else 1

    def _peak(self, value: ir.Value | None) -> float:
        return self._known[value].peak if value in self._known else math.inf

    def _is_binary(self, value: ir.Value | None) -> bool:
        return value in self._known and self._known[value].is_binary

    def _is_idle_bound(self, port: Port) -> bool:
        """A constant such as the 3.4e38 of a Clip, which the type's own limit can stand for."""
        node, value = port.node, port.value
        if port.is_output or not value.is_initializer() or node.op_type not in _BOUNDING:
            return False
        others = [v for v in (node.inputs if node.op_type in COMPARISONS else node.outputs) if v]
        return all(HEADROOM * self._peak(v) < self._peak(value) for v in others if v is not value)

    def _drowns(self, port: Port) -> bool:
        """Whether the node's result is so much larger than this input that its digits are lost."""
        node, kind = port.node, port.node.op_type
        if port.is_output:
            return False
        if kind in (*_FLATTENING, "Cos", "LogSoftmax"):
            return True
        if kind in COMPARISONS:
            return port.value.is_initializer()
        is_term = kind in (*MOVING, *ADDING, *SELECTING) or (
            port.place >= 2 and (is_layer(node) or kind in NORMS)
        )
        term, result = self._known.get(port.value), self._known.get(node.outputs[0])
        return bool(is_term and term and result and result.bulk > _DROWNED * term.bulk)

    def _harmless_if_faint(self) -> set[ir.Value]:
        """The tensors that only ever end as a small term of something larger."""
        faint: set[ir.Value] = set()
        made = [value for node in self._nodes for value in node.outputs]
        for value in [*reversed(made), *(v for v in self._known if not v.producer())]:
            reads = (Port(*use) for use in value.uses() if ports_of(use.node))
            is_lost = (self._drowns(each) or faint.issuperset(each.node.outputs) for each in reads)
            if not value.is_graph_output() and all(is_lost):
                faint.add(value)
        return faint

    def _follow_mask(self, origin: ir.Value) -> None:
        """A huge number that only switches places off may as well be merely large."""
        limit = self._narrow.mask
        is_idle = not self._peak(origin) and not origin.is_initializer()  # it masked nothing so far
        if not is_idle and not limit / 2 <= self._peak(origin) < math.inf:
            return
        if origin.is_initializer():
            sizes = np.abs(stored(origin))
            if np.unique(sizes[np.isfinite(sizes) & (sizes >= limit / 2)]).size > 1:
                return
        reached, carriers, is_mask = [origin], dict[ir.Node, None](), True
        for value in reached:
            is_mask &= not value.is_graph_output()
            for node, place in value.uses():
                kind = node.op_type
                if kind in _MASK_ENDS or node in carriers or not ports_of(node):
                    continue
                if kind in SELECTING and self._peak(node.outputs[0]) < limit / HEADROOM:
                    continue
                if kind not in _MASK_CARRIERS or not self._passes_product(node, place):
                    is_mask = False
                    continue
                carriers[node] = None
                reached += filter(is_single, node.outputs)
        scores = (port.value for node in carriers for port in ports_of(node))
        is_mask &= all(self._is_mask_or_small(each) for each in scores if each not in reached)
        if is_mask:
            self.masks.append(origin)
            self.masked.update(reached)
        elif self._peak(origin) >= max(_SURELY_MASK, limit) and origin.is_initializer():
            # A shift that made room for it would wipe out the places that it leaves on.
            for node in carriers:
                if (
                    not any(map(self._is_idle_bound, ports_of(node)))
                    and self._peak(node.outputs[0]) >= limit
                ):
                    self.wide[node] = Cause("constant", origin)

    def _passes_product(self, node: ir.Node, place: int) -> bool:
        """A mask may be switched by zeros and ones, or scaled with its scores."""
        if node.op_type not in ("Mul", "Div"):
            return True
        other = node.inputs[1 - place]
        if node.op_type == "Div":
            return place == 0 and abs(scalar(other) or 0) >= 1
        return self._is_binary(other) or 0 < abs(scalar(other) or 0) <= 1

    def _is_mask_or_small(self, value: ir.Value) -> bool:
        """Scores must stay far below a mask. They may hold another mask already."""
        limit, node = self._narrow.mask, value.producer()
        if self._peak(value) <= limit / HEADROOM:
            return True
        if not node:
            return limit / 2 <= self._peak(value) < math.inf
        reads = (port.value for port in ports_of(node) if not port.is_output)
        is_masked = limit / 2 <= self._peak(value) and node.op_type in _MASK_CARRIERS
        return is_masked and any(
            self._peak(v) >= limit / 2 and self._is_mask_or_small(v) for v in reads
        )

    def _keep_positions(self, model: ir.Model) -> None:
        """FP16 cannot count past 2,048, and other inputs may be longer than the samples."""
        data = set(filter(is_single, model.graph.inputs))
        for node in self._nodes:
            table = node.inputs[0] if node.op_type == "Gather" else None
            is_lookup = table and is_single(table) and weight_behind(table)
            if (
                is_lookup
                or bodies(node)
                or (ports_of(node) and not data.isdisjoint(operands(node)))
            ):
                inner = (value for body in bodies(node) for value in body.inputs)
                data.update(filter(is_single, (*node.outputs, *inner)))
        for node in self._nodes:
            if node.op_type == "CumSum" and ports_of(node):
                self.wide.setdefault(node, Cause("sum", node.outputs[0]))
            for value in self._positions(node, data):
                if node.op_type not in ("Resize", "Upsample"):  # they take FP32 beside any type
                    self.wide.setdefault(node, Cause("position", value))
                self._keep_ancestors(value, data, Cause("position", value), _POSITION_STEPS)

    def _positions(self, node: ir.Node, data: set[ir.Value]) -> Iterator[ir.Value]:
        kind = node.op_type
        reads = [port for port in ports_of(node) if not port.is_output]
        counted = [p.value not in data and p.value not in self._constant for p in reads]
        for port, is_counted in zip(reads, counted, strict=True):
            if port.value in self.masked or self._is_binary(port.value):
                continue
            if kind in ("Sin", "Cos", "Tan"):
                is_position = port.value not in data or self._peak(port.value) > _ANGLE
            elif kind == "Cast":
                is_position = bool(node.outputs[0].dtype and node.outputs[0].dtype.is_integer())
            elif kind == "Sub" or kind in COMPARISONS:
                is_position = all(counted) if kind == "Sub" else is_counted
            else:
                is_position = kind in _STEPS or port.place in _COORDINATES.get(kind, ())
            if is_position:
                yield port.value

    def _keep_ancestors(
        self, value: ir.Value, data: set[ir.Value], cause: Cause, steps: int
    ) -> None:
        node = value.producer()
        if not node or node in self.wide or not is_single(value):
            return
        if value in data and (not steps or is_layer(node) or node.op_type in (*NORMS, "Softmax")):
            return
        self.wide[node] = cause
        for port in ports_of(node):
            if not port.is_output:
                self._keep_ancestors(port.value, data, cause, steps - (value in data))


def _bits(magnitude: float, floor: float) -> int:
    return math.floor(math.log2(magnitude / floor))
