"""What is learned from an example, as the inputs that are then drawn show it."""

from functools import partial
from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from exploring import randn

from trueport.backends.base import open_backend
from trueport.check.search.legal.example import Example
from trueport.check.search.legal.learning import learn_facts
from trueport.check.search.space import Variation
from trueport.check.search.ways import broadcasts
from trueport.check.settings import ExploreSettings
from trueport.check.sources.example import problem_of


class Learned:
    def __init__(self, reference, *args, pin=()):
        kernel = partial(reference)  # less is learned of a kernel that is its own reference
        self.example = Example(problem_of(kernel, reference, args, {}), open_backend("cpu"))
        self.facts = learn_facts(self.example, ExploreSettings(pin=pin), True)
        self.sizes = {each.name: each.size for each in self.facts.space.dimensions}

    def kind(self, slot):
        return self.facts.contents[slot].kind

    def larger(self, by=3):
        """The tensors when each dimension has grown."""
        sizes = tuple(2 * size + by + at for at, size in enumerate(self.sizes.values()))
        return self.facts.at(self.example, self.facts.space.settled(Variation(sizes)).sizes).tensors


def product(a, b):
    return a @ b


def test_axes_that_must_agree_are_one_dimension_and_those_equal_by_chance_are_not():
    learned = Learned(product, randn(8, 8), randn(8, 8, seed=1))
    assert list(learned.sizes) == ["a.shape[0]", "a.shape[1]", "b.shape[1]"]
    a, b = learned.larger()
    assert len({*a.shape, *b.shape}) == 3
    assert a.shape[1] == b.shape[0]


def test_a_pin_holds_the_axes_that_are_tied_to_it():
    a, b = Learned(product, randn(4, 8), randn(8, 6), pin=("b.shape[0]",)).larger()
    assert a.shape[1] == b.shape[0] == 8
    assert a.shape[0] > 4


def test_an_axis_stays_twice_another():
    x, gain = Learned(lambda x, gain: x.chunk(2, 1)[1] * gain, randn(3, 10), randn(5)).larger()
    assert x.shape[1] == 2 * len(gain) > 10


def test_an_axis_stays_a_multiple_of_the_references_block():
    (x,) = Learned(lambda x: x.view(len(x), -1, 4).amax(2), randn(3, 16)).larger()
    assert x.shape[1] > 16
    assert x.shape[1] % 4 == 0


def test_indices_stay_within_their_table():
    learned = Learned(lambda table, at: table[at], randn(20, 3), torch.tensor([7, 0, 7, 19, 2]))
    assert learned.kind(1) == "indices"
    table, at = learned.larger(by=60)
    assert at.min() >= 0
    assert 20 <= at.max() < len(table)


def test_a_permutation_stays_one():
    learned = Learned(lambda x, order: x[order], randn(6, 3), torch.tensor([4, 0, 5, 2, 1, 3]))
    x, order = learned.larger()
    assert len(x) > 6
    assert sorted(order.tolist()) == list(range(len(x)))


def test_offsets_rise_from_0_to_the_number_of_rows():
    def sums(x, edges):
        return torch.stack([x[low:high].sum(0) for low, high in pairwise(edges.tolist())])

    learned = Learned(sums, randn(12, 5), torch.tensor([0, 3, 4, 12]))
    assert learned.kind(1) == "offsets"
    x, edges = learned.larger()
    assert (edges[0], edges[-1], len(x) > 12) == (0, len(x), True)
    assert (edges.diff() > 0).all()


def test_counts_add_up_to_the_number_of_rows():
    def sums(x, counts):
        return torch.stack([each.sum(0) for each in x.split(counts.tolist())])

    x, counts = Learned(sums, randn(12, 5), torch.tensor([5, 3, 4])).larger()
    assert counts.sum() == len(x) > 12


def test_lengths_stay_within_their_axis_though_the_reference_takes_more():
    def sums(x, lengths):
        return (x * (torch.arange(x.shape[1]) < lengths[:, None])).sum(1)

    learned = Learned(sums, randn(3, 10), torch.tensor([9, 2, 6]))
    assert learned.kind(1) == "lengths"
    x, lengths = learned.larger(by=30)
    assert len(lengths) == len(x)
    assert 10 < lengths.max() <= x.shape[1]


def test_an_ignored_label_is_known():
    learned = Learned(F.cross_entropy, randn(5, 9), torch.tensor([3, -100, 8, 0, 3]))
    assert (learned.facts.contents[1].bound, learned.facts.contents[1].sentinel) == (9, -100)


def test_a_causal_mask_stays_causal():
    mask = torch.full((6, 6), -torch.inf).triu(1)
    x, mask = Learned(lambda x, mask: (x + mask).softmax(1), randn(6, 6), mask).larger()
    assert len(x) > 6
    assert torch.equal(mask == 0, torch.ones_like(x).tril(max(0, x.shape[1] - len(x))) > 0)


def test_a_padding_mask_stays_a_prefix():
    mask = torch.arange(8) < torch.tensor([[8], [3], [5]])
    _, mask = Learned(lambda x, mask: x * mask, randn(3, 8), mask).larger()
    assert mask[:, 0].all()
    assert (mask.int().diff() <= 0).all()
    assert not mask.all()


@pytest.mark.parametrize(
    ("example", "holds"),
    [
        (randn(4, 8).exp(), lambda x: (x > 0).all()),
        (randn(4, 8).softmax(1), lambda x: torch.allclose(x.sum(1), torch.ones(len(x)))),
        (randn(4, 8).sort().values, lambda x: (x.diff() >= 0).all()),
        (randn(4, 8), lambda x: x.min() < 0 < x.max()),
    ],
    ids=["positive", "probabilities", "sorted", "any"],
)
def test_floats_keep_their_domain(example, holds):
    (x,) = Learned(lambda x: x * 2, example).larger()
    assert x.shape != example.shape
    assert holds(x)


@pytest.mark.parametrize(
    ("reference", "is_broadcast"),
    [(lambda a, b: (a * b).sum(), True), (lambda a, b: (a * b)[: len(a)].sum(), False)],
    ids=["repeats it", "merely takes it"],
)
def test_an_axis_of_1_is_tried_where_the_reference_repeats_it(reference, is_broadcast):
    learned = Learned(reference, randn(4, 8), randn(4, 8, seed=1))
    changes = broadcasts.options(learned.example, learned.facts)
    assert (("a", 0) in {(each.target, each.value) for each in changes}) == is_broadcast
