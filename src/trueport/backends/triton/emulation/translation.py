"""A kernel's code as Python functions over NumPy arrays, made once and run for every launch."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from trueport.backends.triton.emulation import accesses, arithmetic, blocks, control, reductions
from trueport.backends.triton.emulation.analysis import Code
from trueport.backends.triton.emulation.formats import Function, same
from trueport.backends.triton.emulation.frames import Action, Body, Frame, either
from trueport.backends.triton.emulation.ttir import Block, Op, Value
from trueport.backends.triton.log import CannotEmulateError

Step = Callable[[Frame], None]

PURE = arithmetic.BUILDERS | blocks.BUILDERS
_WITH_FRAME = control.BUILDERS | reductions.BUILDERS


class Translation:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.function = cache(lambda name: self.body(code.functions[name].regions[0]))
        self.run = self.body(code.entry.regions[0])

    def body(self, region: list[Block]) -> Body:
        if not region:
            return lambda frame, arguments: ()
        bodies: dict[str, Body] = {}
        for block in region:
            others = (op for other in region if other is not block for op in other.walk())
            kept = {value for op in others for value in op.operands}
            bodies[block.label] = self.block(block, kept, bodies)
        return bodies[region[0].label]

    def block(self, block: Block, kept: set[Value], bodies: dict[str, Body]) -> Body:
        *ops, last = block.ops
        spent = _last_uses(ops, kept | set(last.operands))
        steps = [(self.step(op), spent[op]) for op in ops]
        leave = self.exit(last, bodies)

        def run(frame: Frame, arguments: Sequence[Any]) -> Sequence[Any]:
            frame.update(zip(block.arguments, arguments, strict=True))
            for step, values in steps:
                step(frame)
                for value in values:  # so that the next array takes memory that is in the cache
                    del frame[value]
            return leave(frame)

        return run

    def exit(self, op: Op, bodies: dict[str, Body]) -> Callable[[Frame], Sequence[Any]]:
        def jump(label: str, values: Sequence[Value]) -> Callable[[Frame], Sequence[Any]]:
            return lambda frame: bodies[label](frame, [frame[each] for each in values])

        if op.name == "cf.br":
            return jump(op.successors[0], op.operands)
        if op.name == "cf.cond_br":
            split = 1 + op.numbers("operandSegmentSizes")[1]
            then = jump(op.successors[0], op.operands[1:split])
            otherwise = jump(op.successors[1], op.operands[split:])
            return lambda frame: either(frame, frame[op.operands[0]], then, otherwise)
        return lambda frame: [frame[each] for each in op.operands]

    def step(self, op: Op) -> Step:
        try:
            if op.name in PURE and len(op.results) == 1:
                return _single(PURE[op.name](op), op)
            return general(self.action(op), op)
        except CannotEmulateError as error:
            message = f"{error} at {op.place}"

        def refuse(frame: Frame) -> None:  # only if some program gets there
            raise CannotEmulateError(message)

        return refuse

    def action(self, op: Op) -> Action:
        if op.name in PURE:
            function = PURE[op.name](op)
            return lambda frame, *operands: function(*operands)
        if op.name in _WITH_FRAME:
            return _WITH_FRAME[op.name](op, *map(self.body, op.regions))
        if op.name in accesses.BUILDERS:
            return accesses.BUILDERS[op.name](op, self.code)
        if op.name == "tt.call":
            callee = op.text("callee")
            return lambda frame, *operands: self.function(callee)(frame, operands)
        raise CannotEmulateError(f"the operation {op.name}")


def general(action: Action, op: Op) -> Step:
    def step(frame: Frame) -> None:
        results = action(frame, *[frame[each] for each in op.operands])
        frame.update(zip(op.results, results, strict=True))

    return step


def _single(function: Function, op: Op) -> Step:
    """Most steps are of this kind, and on small blocks their overhead is what takes the time."""
    (result,), operands = op.results, op.operands
    a, b = (operands[0], operands[-1]) if operands else (result, result)

    def unary(frame: Frame) -> None:
        frame[result] = function(frame[a])

    def binary(frame: Frame) -> None:
        frame[result] = function(frame[a], frame[b])

    def alias(frame: Frame) -> None:
        frame[result] = frame[a]

    def other(frame: Frame) -> None:
        frame[result] = function(*[frame[each] for each in operands])

    return alias if function is same else {1: unary, 2: binary}.get(len(operands), other)


def _last_uses(ops: Sequence[Op], kept: set[Value]) -> dict[Op, list[Value]]:
    """For each operation, the blocks made by these operations that nothing later needs."""
    last = {value: op for op in ops for inner in op.walk() for value in inner.operands}
    spent: dict[Op, list[Value]] = {op: [] for op in ops}
    for op in ops:
        for value in op.results:
            if value.shape and value not in kept:
                spent[last.get(value, op)].append(value)
    return spent
