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
_WIDE_NODE_COST = 0.15  # in casts


class _Program:
    """Its variables are whole numbers."""

    def __init__(self) -> None:
        self._solver = highspy.Highs()  # type: ignore[no-untyped-call]
        self._bounds: list[tuple[float, float]] = []
        self._solver.setOptionValue("output_flag", False)

    def variable(self, cost: float, least: float = 0, most: float = np.inf) -> int:
        self._solver.addCol(cost, least, most, 0, np.empty(0, np.int32), np.empty(0))
        self._bounds.append((least, most))
        return len(self._bounds) - 1

    def signed(self, cost: float, most: float = _MOST_BITS) -> list[tuple[int, float]]:
        """A number of either sign, whose magnitude has this cost."""
        number, magnitude = self.variable(0, -most, most), self.variable(cost)
        for sign in (1, -1):
            self.require([(magnitude, 1), (number, sign)], 0)
        return [(number, 1)]

    def require(self, terms: Terms, least: float, most: float = np.inf) -> None:
        summed: dict[int, float] = {}
        for variable, factor in terms:
            summed[variable] = summed.get(variable, 0) + factor
        columns, factors = np.array([*summed], np.int32), np.array([*summed.values()], float)
        self._solver.addRow(least, most, len(summed), columns, factors)

    def solve(self) -> list[int]:
        """Only powers and roots make fractions, so rounding them one by one does well.

        The solver's own search for whole numbers takes minutes on a small transformer.
        """
        while self._cost() < np.inf:
            solution = np.array(self._solver.getSolution().col_value)
            fractions = np.flatnonzero(np.abs(solution - np.rint(solution)) > 1e-5)
            if not fractions.size:
                return [round(each) for each in solution]
            first = int(fractions[0])
            (least, most), below = self._bounds[first], math.floor(solution[first])
            ways = (least, below), (below + 1, most)
            self._bound(first, min(ways, key=lambda way: self._bound(first, way)._cost()))
        raise InputError("no way was found to rescale this model: --exclude its largest tensors")

    def _bound(self, variable: int, bounds: tuple[float, float]) -> "_Program":
        self._bounds[variable] = bounds
        self._solver.changeColBounds(variable, *bounds)
        return self

    def _cost(self) -> float:
        self._solver.run()
        is_solved = self._solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
        return float(self._solver.getObjectiveValue()) if is_solved else np.inf


def choose_shifts(
    nodes: Sequence[ir.Node], spans: Mapping[Port, Span]
) -> tuple[dict[Port, int], list[ir.Node]]:
    """Each port's shift, and the nodes for which none will do. `spans` has the narrow ports.

    A constant takes any shift for free. Where a tensor is read at another shift than it was
    written at, that costs a Mul.
    """
    if all(span.least <= 0 <= span.most for span in spans.values()):
        return {}, []
    program, shifts = _Program(), dict[Port, list[tuple[int, float]]]()
    misfits, written = dict[ir.Node, int](), dict[ir.Value, Port]()
    for node in nodes:
        for port in ports_of(node):
            value = port.value
            if port.is_output or value.is_initializer():
                shifts[port] = program.signed(_SHIFT_COST)
            else:
                is_narrow = port in spans and written.get(value) in spans
                change = program.signed(_MUL_COST, _MOST_MUL if is_narrow else _MOST_BITS)
                shifts[port] = [*(shifts[written[value]] if value in written else ()), *change]
            if port.is_output:
                written[value] = port
            if port.is_output and value.is_graph_output():
                program.require([*shifts[port], *program.signed(_MUL_COST)], 0, 0)
            if span := spans.get(port):
                cost = _LAYER_MISFIT_COST if is_layer(node) else _MISFIT_COST
                misfit = misfits[node] = misfits.get(node) or program.variable(cost)
                program.require([*shifts[port], (misfit, 1)], span.least)
                program.require([*shifts[port], (misfit, -1)], -np.inf, span.most)
        for equation in equations(node):
            terms = ((v, sign * n) for port, n in equation.items() for v, sign in shifts[port])
            program.require(terms, 0, 0)
    solution = program.solve()
    found = {port: sum(int(n) * solution[v] for v, n in terms) for port, terms in shifts.items()}
    unfit = (
        port.node for port, span in spans.items() if not span.least <= found[port] <= span.most
    )
    return found, list(dict.fromkeys(unfit))


def spare_casts(
    ports: Mapping[ir.Node, Collection[Port]],
    values: Iterable[ir.Value],
    narrow_ends: Collection[ir.Value],
) -> list[ir.Node]:
    """The nodes that had better be FP32 too. `ports` has those that are free to be narrow.

    This is a minimum cut, in which a tensor is cast once however many nodes need that.
    `narrow_ends` are the inputs and outputs of the model that are narrow.
    """
    program = _Program()
    is_wide = {node: program.variable(_WIDE_NODE_COST, 0, not is_layer(node)) for node in ports}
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
