from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trueport.check.search.rules import fit, roundest
from trueport.check.search.space import Dimension, Extent, Space

SPACE = Space(
    (Dimension("m", 8), Dimension("n", 8)), shapes={"x": (Extent(8, (0,)), Extent(8, (1,)))}
)
SIZES = list(product([1, 2, 3, 4, 5, 6, 8, 9, 12, 16, 17, 24, 32, 33, 48, 64, 65, 96], repeat=2))


def fitted(fails):
    verdicts = {sizes: bool(fails(*sizes)) for sizes in SIZES}
    return fit(SPACE, verdicts), verdicts


def clauses(at):
    name = f"`{SPACE.dimensions[at].name}` is"
    forms = [
        lambda n: (lambda size: size % n != 0, f"{name} not a multiple of {n}"),
        lambda n: (lambda size: size > n, f"{name} over {n}"),
        lambda n: (lambda size: size >= n, f"{name} at least {n}"),
    ]
    return st.builds(lambda form, n: form(n), st.sampled_from(forms), st.sampled_from([4, 8, 16]))


@settings(max_examples=15)
@given(clauses(0), clauses(1))
def test_a_planted_rule_is_recovered(first, second):
    rule, verdicts = fitted(lambda m, n: first[0](m) and second[0](n))
    assert rule.is_exact
    assert sorted(rule.words(verdicts)) == [first[1], second[1]]


@given(st.dictionaries(st.sampled_from(SIZES), st.booleans(), max_size=12), st.sampled_from(SIZES))
def test_every_failure_meets_the_rule_and_exact_means_that_no_pass_does(verdicts, failing):
    verdicts[failing] = True
    rule = fit(SPACE, verdicts)
    assert all(rule.holds(sizes) for sizes, fails in verdicts.items() if fails)
    assert rule.is_exact == all(rule.holds(sizes) == fails for sizes, fails in verdicts.items())


@pytest.mark.parametrize(
    ("fails", "words"),
    [
        (lambda m, n: m != n, ["`m` is not equal to `n`"]),
        (lambda m, n: n < m, ["`n` is less than `m`"]),
        (lambda m, n: n == 1, ["`n` is 1"]),
        (lambda m, n: m % 2, ["`m` is odd"]),
        (lambda m, n: n & (n - 1), ["`n` is not a power of two"]),
        (lambda m, n: m * n > 1024, ["the number of elements of `x` is over 1,024"]),
        (lambda m, n: True, []),
    ],
)
def test_the_simplest_rule_is_chosen(fails, words):
    rule, verdicts = fitted(fails)
    assert rule.words(verdicts) == words


@given(st.integers(1, 5000), st.integers(0, 300))
def test_the_roundest_number_has_the_most_factors_of_two(low, more):
    assert roundest(low, low + more) == max(range(low, low + more + 1), key=lambda n: n & -n)
