"""The axes of a definition: constant, variable or derived, and tied by constraints."""

from graphlib import CycleError, TopologicalSorter

from trueport.check.sources.generated.formats.base import Sizes
from trueport.check.sources.generated.formats.expressions import Expression
from trueport.check.sources.generated.listing.documents import (
    MOST_LENGTH,
    Constant,
    Definition,
    Derived,
    Workload,
)
from trueport.errors import InputError, located


class Axes:
    def __init__(self, definition: Definition) -> None:
        axes = definition.axes
        self.constants = {k: axis.value for k, axis in axes.items() if isinstance(axis, Constant)}
        self._free = [name for name, axis in axes.items() if not isinstance(axis, Derived)]
        with located("axes"):
            derived = {
                name: Expression(axis.expression)
                for name, axis in axes.items()
                if isinstance(axis, Derived)
            }
        with located("constraints"):
            constraints = list(map(Expression, definition.constraints or ()))
        # The others speak of the inputs' values.
        self._constraints = [
            each for each in constraints if each.is_arithmetic and each.names <= axes.keys()
        ]
        try:
            order = TopologicalSorter({name: each.names for name, each in derived.items()})
            self._derived = {
                name: derived[name] for name in order.static_order() if name in derived
            }
        except CycleError as error:
            raise InputError(f"the axis {error.args[1][0]} is derived from itself") from None

    def of(self, workload: Workload) -> dict[str, int]:
        """Without the derived ones."""
        given = workload.axes | self.constants
        return {name: given[name] for name in self._free}

    def resolved(self, sizes: Sizes) -> dict[str, int]:
        """With the derived ones. Raises InputError for sizes that the definition rules out."""
        lengths = {name: sizes[name] for name in self._free}
        for name, expression in self._derived.items():
            value = expression.value(lengths)
            if value != int(value) or not 0 <= value <= MOST_LENGTH:
                raise InputError(f"the axis {name} would be {value}")
            lengths[name] = int(value)
        for each in self._constraints:
            if not each.value(lengths):
                values = ", ".join(f"{name}={lengths[name]}" for name in sorted(each.names))
                raise InputError(f"{values} breaks the constraint {each.text!r}")
        return lengths
