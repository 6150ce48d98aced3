"""Reductions, scans and maps, whose regions say what becomes of single elements."""

from collections.abc import Callable, Sequence

import numpy as np

from trueport.backends.triton.emulation.arithmetic import FUNCTIONS
from trueport.backends.triton.emulation.formats import Array, format_of, spread, whole
from trueport.backends.triton.emulation.frames import Action, Body, Frame
from trueport.backends.triton.emulation.ttir import Op
from trueport.backends.triton.log import CannotEmulateError


def _on_elements(frame: Frame, body: Body, arrays: Sequence[Array]) -> list[Array]:
    """Each element runs as a program of its own, so that the region may branch."""
    shape = arrays[0].shape
    elements = frame.part(np.arange(shape[0]).repeat(arrays[0].size // shape[0]))
    results = body(elements, [each.reshape(-1) for each in arrays])
    return [spread(each, (arrays[0].size,)).reshape(shape) for each in results]


def _full(frame: Frame, op: Op, operands: Sequence[Array]) -> list[Array]:
    return [spread(each, (len(frame.programs), *op.operands[0].shape)) for each in operands]


def _known(op: Op) -> np.ufunc | None:
    """NumPy's function, if the region is nothing else."""
    block = op.regions[0][0]
    if len(block.ops) != 2 or len(op.operands) != 1:
        return None
    kind, function = format_of(op.operands[0].element), FUNCTIONS.get(block.ops[0].name)
    is_plain = set(block.ops[0].operands) == set(block.arguments) and not kind.is_narrow
    is_ufunc = isinstance(function, np.ufunc) and function not in (np.subtract, np.divide)
    return function if is_plain and is_ufunc and kind.held.kind != "b" else None  # type: ignore[return-value]


def _reduce(op: Op, body: Body) -> Action:
    axis, shape, function = op.number("axis") + 1, op.operands[0].shape, _known(op)

    def at_once(frame: Frame, x: Array) -> Sequence[Array]:
        assert function
        x = whole(x, shape)
        # NumPy adds in pairs only along adjacent elements. A running sum in fp32 would be less
        # exact than a GPU's tree.
        is_running = function is np.add and x.dtype.kind == "f" and x.strides[axis] != x.itemsize
        total = function.reduce(x, axis, np.float64 if is_running else x.dtype)
        return [total.astype(x.dtype, copy=False)]

    def by_halves(frame: Frame, *operands: Array) -> Sequence[Array]:
        arrays = [np.moveaxis(each, axis, 1) for each in _full(frame, op, operands)]
        while half := arrays[0].shape[1] // 2:
            halves = [each[:, :half] for each in arrays] + [each[:, half:] for each in arrays]
            arrays = _on_elements(frame, body, halves)
        return [each[:, 0] for each in arrays]

    return at_once if function else by_halves


def _scan(op: Op, body: Body) -> Action:
    axis, function = op.number("axis") + 1, _known(op)
    direction = -1 if op.attributes["reverse"] == "true" else 1

    def scan(frame: Frame, *operands: Array) -> Sequence[Array]:
        arrays = [each.swapaxes(axis, -1)[..., ::direction] for each in _full(frame, op, operands)]
        if function:
            (x,) = arrays
            wide = np.float64 if function is np.add and x.dtype.kind == "f" else x.dtype
            arrays = [function.accumulate(x, -1, wide).astype(x.dtype, copy=False)]
        else:
            arrays, reach = [each.copy() for each in arrays], 1
            while reach < arrays[0].shape[-1]:
                pairs = [a[..., :-reach].copy() for a in arrays] + [
                    a[..., reach:].copy() for a in arrays
                ]
                for array, combined in zip(arrays, _on_elements(frame, body, pairs), strict=True):
                    array[..., reach:] = combined
                reach *= 2
        return [each[..., ::direction].swapaxes(axis, -1) for each in arrays]

    return scan


def _map(op: Op, body: Body) -> Action:
    if op.number("pack") != 1:
        raise CannotEmulateError("map_elementwise with packed elements")
    return lambda frame, *operands: _on_elements(frame, body, _full(frame, op, operands))


BUILDERS: dict[str, Callable[..., Action]] = {
    "tt.reduce": _reduce,
    "tt.scan": _scan,
    "tt.map_elementwise": _map,
}
