"""The two choices that concern a whole graph, as integer programs: shifts, and where casts go."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import highspy
import numpy as np
import onnx_ir as ir

from trueport.errors import InputError
from trueport.onnx_graph.float16.hazards import Span
from trueport.onnx_graph.float16.scaling import Port, equations, ports_of
from trueport.onnx_graph.layers import is_layer

Terms = Iterable[tuple[int, float]]

# For each bit: of a shift, of a Mul that changes one, and by which a node's tensors do not fit.
_SHIFT_COST, _MUL_COST, _MISFIT_COST, _LAYER_MISFIT_COST = 0.001, 1.0, 1e3, 1e5
_MOST_MUL, _MOST_BITS = 14, 126  # a factor must be a normal number, in FP16 or in FP32
_COPY_COST, _LARGE = 3.0, 1 << 16  # for each bit between two copies of so many weights
_WIDE_NODE_COST, _DELICATE_NODE_COST = 0.15, -0.01  # in casts


class _Program:
    def __init__(self) -> None:
        self._solver = highspy.Highs()  # type: ignore[no-untyped-call]
        self._bounds: dict[int, tuple[float, float]] = {}  # of those that are whole numbers
        self._solver.setOptionValue("output_flag", False)

    def variable(self, cost: float, least: float = 0, most: float = np.inf) -> int:
        self._solver.addCol(cost, least, most, 0, np.empty(0, np.int32), np.empty(0))
        return self._solver.getNumCol() - 1

    def whole(self, cost: float, least: float, most: float) -> int:
        variable = self.variable(cost, least, most)
        self._bounds[variable] = least, most
        return variable

    def charge(self, terms: Terms, cost: float, most: float = np.inf) -> None:
        """For the magnitude of this sum."""
        parts = [(self.variable(cost, 0, most), sign) for sign in (1, -1)]
        self.require([*terms, *parts], 0, 0)

    def require(self, terms: Terms, least: float, most: float = np.inf) -> None:
        summed: dict[int, float] = {}
        for variable, factor in terms:
            summed[variable] = summed.get(variable, 0) + factor
        columns, factors = np.array([*summed], np.int32), np.array([*summed.values()], float)
        self._solver.addRow(least, most, len(summed), columns, factors)

    def solve(self) -> list[int]:
        """Only powers and roots make fractions, and equal ones are best rounded together.

        The solver's own search for whole numbers takes minutes on a small transformer.
        """
        while self._cost({}) < np.inf:
            solution = [round(each, 4) for each in self._solver.getSolution().col_value]
            fraction = next((solution[v] for v in self._bounds if solution[v] % 1), None)
            if fraction is None:
                return [round(each) for each in solution]
            equal = {v: bounds for v, bounds in self._bounds.items() if solution[v] == fraction}
            down = {v: (least, math.floor(fraction)) for v, (least, _) in equal.items()}
            up = {v: (math.ceil(fraction), most) for v, (_, most) in equal.items()}
            self._bound(min(down, up, key=self._cost))
        raise InputError("no way was found to rescale this model: --exclude its largest tensors")

    def _bound(self, bounds: Mapping[int, tuple[float, float]]) -> None:
        self._bounds |= bounds
        for variable, (least, most) in bounds.items():
            self._solver.changeColBounds(variable, least, most)

    def _cost(self, bounds: Mapping[int, tuple[float, float]]) -> float:
        self._bound(bounds)
        self._solver.run()
        is_solved = self._solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
        return float(self._solver.getObjectiveValue()) if is_solved else np.inf


def choose_shifts(
    nodes: Sequence[ir.Node], spans: Mapping[Port, Span]
) -> tuple[dict[Port, int], list[ir.Node]]:
    """Each port's shift, and the nodes for which none will do. `spans` has the narrow ports.

    A constant takes any shift for free, unless a large one has to be stored twice. Where another
    tensor is read at a shift that it was not written at, that costs a Mul.
    """
    if all(span.least <= 0 <= span.most for span in spans.values()):
        return {}, []
    program, shifts, first = _Program(), dict[Port, int](), dict[ir.Value, Port]()
    for node in nodes:
        misfit = program.variable(_LAYER_MISFIT_COST if is_layer(node) else _MISFIT_COST)
        for port in ports_of(node):
            value, shift = port.value, program.whole(0, -_MOST_BITS, _MOST_BITS)
            shifts[port], stored = shift, value.const_value
            if port.is_output or stored is not None:
                first.setdefault(value, port)
                is_end = port.is_output and value.is_graph_output()
                program.charge([(shift, 1)], _MUL_COST if is_end else _SHIFT_COST)
            change = [(shift, 1), (shifts[first[value]], -1)] if value in first else [(shift, 1)]
            if stored is None and not port.is_output:
                is_narrow = port in spans and first.get(value) in spans
                program.charge(change, _MUL_COST, _MOST_MUL if is_narrow else _MOST_BITS)
            elif stored is not None and stored.size >= _LARGE:
                program.charge(change, _COPY_COST)
            if span := spans.get(port):
                program.require([(shift, 1), (misfit, 1)], span.least)
                program.require([(shift, 1), (misfit, -1)], -np.inf, span.most)
        for equation in equations(node):
            program.require(((shifts[port], n) for port, n in equation.items()), 0, 0)
    solution = program.solve()
    found = {port: solution[shift] for port, shift in shifts.items()}
    unfit = (
        port.node for port, span in spans.items() if not span.least <= found[port] <= span.most
    )
    return found, list(dict.fromkeys(unfit))


def spare_casts(
    ports: Mapping[ir.Node, Collection[Port]],
    values: Iterable[ir.Value],
    narrow_ends: Collection[ir.Value],
    delicate: Collection[ir.Node],
) -> list[ir.Node]:
    """The nodes that had better be FP32 too. `ports` has those that are free to be narrow.

    This is a minimum cut, in which a tensor is cast once however many nodes need that.
    `narrow_ends` are the inputs and outputs of the model that are narrow. The `delicate`
    nodes are FP32 wherever that takes no more casts.
    """
    program = _Program()
    costs = {node: _DELICATE_NODE_COST if node in delicate else _WIDE_NODE_COST for node in ports}
    is_wide = {node: program.whole(cost, 0, not is_layer(node)) for node, cost in costs.items()}
    always, never = program.variable(0, 1, 1), program.variable(0, 0, 0)
    for value in values:
        node = value.producer()
        touching = [Port(*use) for use in value.uses() if ports_of(use.node)]
        touching += [Port(node, value.index() or 0, True)] if node else []
        sides = [is_wide[p.node] if p in ports.get(p.node, ()) else always for p in touching]
        if value.is_graph_input() or value.is_graph_output():
            sides.append(never if value in narrow_ends else always)
        widest, narrowest = program.variable(1, 0, 1), program.variable(-1, 0, 1)
        for side in sides:
            program.require([(widest, 1), (side, -1)], 0)
            program.require([(side, 1), (narrowest, -1)], 0)
    solution = program.solve()
    return [node for node, variable in is_wide.items() if solution[variable]]
