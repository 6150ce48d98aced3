"""What a kernel's code tells before it runs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from trueport.backends.triton.emulation.ttir import Op, Value

_WRITES = "tt.store", "tt.atomic_rmw", "tt.atomic_cas", "tt.atomic_store"


def is_signal(op: Op) -> bool:
    """Whether it is a way to learn what another program has done."""
    return op.name.startswith("tt.atomic") or op.attributes.get("isVolatile") == "true"


def may_wait(op: Op) -> bool:
    if op.name != "scf.while":
        return op.name == "tt.atomic_poll"
    used = {value for each in op.walk() for value in each.operands}
    asks = (each for each in op.walk() if is_signal(each) or each.name == "tt.call")
    # Only memory can end a loop that carries nothing.
    return not op.operands or any(used.intersection(each.results) for each in asks)


class Code:
    def __init__(self, functions: dict[str, Op]) -> None:
        self.functions = functions
        self.entry = next(iter(functions.values()))
        self.parameters = self.entry.regions[0][0].arguments
        ops = [op for function in functions.values() for op in function.walk()]
        shapes = [value.shape for op in ops for value in op.results]
        self.longest_block = max((side for shape in shapes for side in shape), default=1)
        self.largest_block = max(map(math.prod, shapes), default=1)
        self.used = {value for op in ops for value in op.operands}
        self.accesses = [op for op in ops if op.name in ("tt.load", *_WRITES) or is_signal(op)]
        has_signals = any(map(is_signal, ops))
        self.waits = any(may_wait(op) and (has_signals or not op.operands) for op in ops)
        # Only a pointer that changes its type, or was an integer, can be out of line.
        self.may_misalign = any(
            op.name in ("tt.bitcast", "tt.int_to_ptr") and op.results[0].pointee for op in ops
        )
        self.written = self._written(ops)

    def _written(self, ops: Sequence[Op]) -> set[Value]:
        """The parameters that it may write through, and some that it only seems to."""
        linked: defaultdict[Value, list[Value]] = defaultdict(list)
        for op in ops:
            for group in self._links(op):
                pointers = [each for each in group if each.pointee]
                for each in pointers:
                    linked[each] += pointers
        found = {op.operands[0] for op in ops if op.name in _WRITES}
        pending = list(found)
        while pending:
            fresh = set(linked[pending.pop()]) - found
            found |= fresh
            pending += fresh
        is_open = any(each.source and each.source.name == "tt.int_to_ptr" for each in found)
        return {each for each in self.parameters if is_open or each in found}

    def _links(self, op: Op) -> Iterator[Sequence[Value]]:
        """Groups of values that may point into the same tensor."""
        if op.name == "scf.for":
            body = op.regions[0][0]
            carried = op.operands[3:], body.arguments[1:], body.ops[-1].operands, op.results
            yield from zip(*carried, strict=True)
        elif op.name != "scf.yield":
            owner = self.functions[op.text("callee")] if op.name == "tt.call" else op
            group = [*op.operands, *op.results]
            for region in owner.regions:
                for block in region[1:] if op.name == "tt.func" else region:
                    group += [*block.arguments, *block.ops[-1].operands]
                if op.name == "tt.func":
                    group += region[0].ops[-1].operands
            yield group
