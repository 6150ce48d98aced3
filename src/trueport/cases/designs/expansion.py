"""The default generator: from a design to its cases, as the objects of a case file."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from random import Random
from typing import Any

from trueport.cases.designs.boundaries import Edge, edges
from trueport.cases.designs.inputs import Descriptor, Input
from trueport.cases.designs.model import Copied, Design
from trueport.cases.designs.quota import Band, assign_bands
from trueport.cases.designs.sizes import Shape

MAX_CASES = 200_000
MAX_DESCRIPTORS = 4_000_000


class Expansion:
    """Raises ValueError, before any case is drawn, if the design asks for the impossible."""

    def __init__(
        self, design: Design, seed: int, dtypes: set[str], respell: Callable[[str], str | None]
    ) -> None:
        self.design, self._random = design, Random(f"cases {seed}")
        self._copied = {key: getattr(design, key) for key in Copied.model_fields}
        self._inputs: list[Input] = []
        for place, each in design.every_input():
            try:
                self._inputs.append(Input(each, respell))
            except ValueError as error:
                raise ValueError(f"{place}.{error}") from None
        if dtypes:
            self._keep_dtypes(dtypes)
        longest = max((len(each.dtypes) for each in self._inputs), default=1)
        self.ordinary = design.dtype_numbers * longest
        wants_edges = design.extra_numbers != 0
        self._edges = edges(self._inputs, min(longest, 32)) if wants_edges else []
        self.boundary = len(self._edges) if design.extra_numbers == "all" else design.extra_numbers
        self._refuse_bad_counts()
        decks = [each.deal_dtypes(self._random, self.ordinary) for each in self._inputs]
        self._dtypes = [[deck[case] for deck in decks] for case in range(self.ordinary)]
        self._bands, self.remark = assign_bands(design, self._inputs, self._dtypes, self._random)

    def __len__(self) -> int:
        return self.ordinary + self.boundary

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Going through it again gives further cases."""
        for dtypes, band in zip(self._dtypes, self._bands, strict=True):
            yield self._case(self._ordinary(dtypes, band), is_boundary=False)
        for edge in islice(cycle(self._edges), self.boundary):
            yield self._case([self._at_edge(each, edge) for each in self._inputs], is_boundary=True)

    def _keep_dtypes(self, wanted: set[str]) -> None:
        """Inputs that have none of them, such as indices, stay as they are."""
        data = [each for each in self._inputs if not each.design.type.startswith("attr")]
        if missing := wanted.difference(*(each.known.values() for each in data)):
            raise ValueError(f"--dtype: no tensor or scalar has the dtype {min(missing)}")
        for each in data:
            each.keep_dtypes(wanted)

    def _refuse_bad_counts(self) -> None:
        if self.boundary and not self._edges:
            raise ValueError("extra_numbers: no tensor has a boundary case; set it to 0")
        total = self.ordinary + self.boundary
        if not total:
            raise ValueError("dtype_numbers and extra_numbers leave no case")
        if total > MAX_CASES:
            raise ValueError(f"asks for {total:,} cases; the limit is {MAX_CASES:,}")
        if total * sum(each.lengths.most for each in self._inputs) > MAX_DESCRIPTORS:
            raise ValueError(f"asks for over {MAX_DESCRIPTORS:,} tensors and values in all")

    def _ordinary(self, dtypes: Sequence[str], band: Band) -> list[list[Descriptor]]:
        random, pairs = self._random, list(zip(self._inputs, dtypes, strict=True))
        able = [each for each, dtype in pairs if band.least and band.is_within_reach(each, dtype)]
        large = random.choice(able) if able else None
        arguments: list[list[Descriptor]] = []
        for each, first in pairs:
            others = each.lengths.draw(random) - 1
            members = [first, *random.choices(each.dtypes, each.dtype_weights or None, k=others)]
            arguments.append([])
            for at, dtype in enumerate(members):
                is_large = each is large and not at
                shape = self._shape(each, dtype, band, is_large)
                values = each.draw_values(random, only_valid=is_large)  # "null" would empty it
                arguments[-1].append(each.describe(dtype, shape, values))
        return arguments

    def _shape(self, tensor: Input, dtype: str, band: Band, is_large: bool) -> Shape | None:
        if tensor.shapes is None:
            return None
        least, below = band.elements(tensor, dtype)
        least *= is_large
        shape = tensor.shapes.draw(self._random, least, below)
        if shape is None:
            shape = tensor.shapes.draw(self._random, least, tensor.most_elements(dtype))
        return shape

    def _at_edge(self, each: Input, edge: Edge) -> list[Descriptor]:
        """Inputs that are designed alike get one dtype and shape, so that the operator runs."""
        dtype = each.dtypes[edge.turn % len(each.dtypes)]
        members = []
        for _ in range(each.lengths.draw(self._random)):
            shape, values = edge.shape_for(each, dtype), edge.values
            if shape is None:
                shape, values = self._shape(each, dtype, Band(), False), None
            values = values or each.draw_values(self._random, only_valid=True)
            members.append(each.describe(dtype, shape, values))
        return members

    def _case(self, drawn: list[list[Descriptor]], is_boundary: bool) -> dict[str, Any]:
        design = self.design
        written = [
            members if each.design.is_sequence else members[0]
            for each, members in zip(self._inputs, drawn, strict=True)
        ]
        inputs, constructor = len(design.inputs), len(design.method_inputs)
        return {
            "id": 0,
            **self._copied,
            "inputs": written[:inputs],
            "method_inputs": written[inputs : inputs + constructor] or None,
            "tensor_input": written[-1] if design.tensor_input else None,
            "is_boundary": is_boundary,
        }
