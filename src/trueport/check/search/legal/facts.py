"""All that is known of an example's arguments, and how to draw legal ones of other sizes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import torch

from trueport.check.search.legal.example import BOUND, Example, Place, with_integers
from trueport.check.search.legal.floats import Domain
from trueport.check.search.legal.integers import Role
from trueport.check.search.legal.masks import Mask
from trueport.check.search.space import Extent, Sizes, Space
from trueport.tensors.arguments import Arguments
from trueport.tensors.host import generator, same_bytes

Contents = Domain | Mask | Role


@dataclass
class Facts:
    contents: dict[int, Contents]  # by slot
    pinned: frozenset[str] = frozenset()  # arguments and parameters that stay as they are
    unread: frozenset[int] = frozenset()  # slots that the reference's answer does not depend on
    longest_of: dict[str, int] = field(default_factory=dict)  # a parameter, and a slot of segments
    overwritten: frozenset[int] = frozenset()  # indices whose repeats make one write undo another
    cut: Mapping[int, int] = field(default_factory=dict)  # they hold for the example so cut down
    huge: int = 0  # the elements of a huge input, if one is wanted
    most_memory: int = 0  # bytes
    space: Space = field(default_factory=Space)
    extents: dict[Place, Extent] = field(default_factory=dict)

    def remark(self, text: str) -> None:
        self.space = replace(self.space, remarks=(*self.space.remarks, text))

    def lengths(self, sizes: Sizes) -> dict[Place, int]:
        return {place: self.space.length(each, sizes) for place, each in self.extents.items()}

    def free(self, example: Example) -> Iterator[tuple[str, int, Contents]]:
        """The arguments whose values may change: each name, slot and contents."""
        for slot in example.inputs:
            operand = example.operands[slot]
            is_pinned = {operand.name, operand.argument} & self.pinned
            if not (is_pinned or operand.is_weight or slot in self.unread):
                yield operand.name, slot, self.contents[slot]

    def draw(
        self, example: Example, lengths: Mapping[Place, int], seed: int = 0, is_fresh: bool = False
    ) -> Arguments:
        """With other `lengths`. A tensor that none of them concerns is kept, unless `is_fresh`."""
        redrawn = {slot for _, slot, _ in self.free(example)} if is_fresh else set()
        tensors = list(example.tensors)
        for slot, like in enumerate(example.tensors):
            contents = self.contents[slot]
            shape = [lengths.get((slot, axis), size) for axis, size in enumerate(like.shape)]
            # Equal tensors of integers, such as the offsets of queries and of keys, stay equal.
            is_shared = isinstance(contents, Role) and contents.kind == "offsets"
            twins = (at for at, each in enumerate(example.tensors) if same_bytes(each, like))
            stream = -1 if is_shared else next(twins) if isinstance(contents, Role) else slot
            is_same = shape == list(like.shape) and slot not in redrawn
            if isinstance(contents, Role):
                bound = lengths.get((slot, BOUND), contents.bound)
                if not is_same or bound != contents.bound:
                    tensors[slot] = contents.draw(like, shape, bound, generator(seed, stream))
            elif not is_same:
                tensors[slot] = contents.draw(like, shape, generator(seed, stream))
        # Other geometries are the layout probe's business, but views of one memory stay so.
        shared = example.sharing.geometries
        geometries = [shared.get(slot) for slot in range(len(tensors))] if shared else ()
        arguments = replace(
            example.given, tensors=tensors, geometries=geometries, redraw=None, is_drawn=False
        )
        return with_integers(example, arguments, lengths)

    def at(self, example: Example, sizes: Sizes) -> Arguments:
        lengths = self.lengths(sizes)
        return self.with_longest(example, self.draw(example, lengths), lengths)

    def with_longest(
        self, example: Example, arguments: Arguments, lengths: Mapping[Place, int]
    ) -> Arguments:
        """With each parameter such as `max_seqlen` made true of the segments."""
        values = {}
        for name, slot in self.longest_of.items():
            role = self.contents[slot]
            assert isinstance(role, Role)
            bound = lengths.get((slot, BOUND), role.bound)
            values[name] = longest_segment(role, arguments.tensors[slot], bound)
        return example.with_values(arguments, values) if values else arguments


def longest_segment(role: Role, tensor: torch.Tensor, bound: int) -> int:
    is_shared_out = role.kind in ("offsets", "counts")
    return int((role.to_lengths(tensor, bound) if is_shared_out else tensor.numpy()).max(initial=0))
