"""Atomic updates. Lanes that share an address take their turns in order."""

from collections.abc import Sequence

import numpy as np

from trueport.backends.triton.emulation.arithmetic import FUNCTIONS
from trueport.backends.triton.emulation.formats import Array, Function, format_of
from trueport.backends.triton.emulation.ttir import Op

# In the order of their numbers, from 1. The next is the exchange.
_UPDATES = "andi", "ori", "xori", "addi", "addf", "maxsi", "minsi", "maxui", "minui"


def _function(op: Op) -> Function:
    if op.name == "tt.atomic_cas":
        encode = format_of(op.operands[0].pointee).encode
        return lambda old, wanted, new: np.where(encode(old) == encode(wanted), new, old)
    if op.name == "tt.atomic_rmw" and op.number("atomic_rmw_op") <= len(_UPDATES):
        return FUNCTIONS[f"arith.{_UPDATES[op.number('atomic_rmw_op') - 1]}"]
    return lambda old, new: new


def apply(
    op: Op, cells: Array, index: Array, operands: Sequence[Array], is_used: bool
) -> Array | None:
    """Gives what each lane found, if that is used."""
    kind, function = format_of(op.operands[0].pointee), _function(op)
    if isinstance(function, np.ufunc) and not kind.is_narrow and not is_used:
        function.at(cells.view(kind.held), index, operands[0])
        return None
    order = np.argsort(index, kind="stable")
    index, operands = index[order], [each[order] for each in operands]
    starts = np.flatnonzero(np.diff(index, prepend=-1))
    counts = np.diff(starts, append=len(index))
    found = np.empty(len(index), kind.held)
    if function is np.add and kind.held.kind == "i":  # a counter, which may have very many turns
        added = np.cumsum(operands[0], dtype=kind.held) - operands[0]
        found[order] = cells[index] + added - added[starts].repeat(counts)
        np.add.at(cells, index, operands[0])
        return found
    for turn in range(counts.max()):
        starts, counts = starts[counts > turn], counts[counts > turn]
        lanes = starts + turn
        old = found[order[lanes]] = kind.decode(cells[index[lanes]])
        cells[index[lanes]] = kind.encode(function(old, *(each[lanes] for each in operands)))
    return found
