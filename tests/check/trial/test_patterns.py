import pytest
import torch

from trueport.check.trial.patterns import describe_pattern

ALL = slice(None)


@pytest.mark.parametrize(
    ("shape", "where", "words"),
    [
        ((8, 64), 5, "row 5"),
        ((8, 64), slice(2, 5), "rows 2 to 4"),
        ((8, 64), [1, 3, 6], "rows 1, 3 and 6"),
        ((8, 64), slice(6, 8), "the last 2 of the 8 rows"),
        ((8, 64), (ALL, 9), "column 9"),
        ((8, 64), (ALL, slice(60, 64)), "the last 4 of every row"),
        ((8, 64), (5, slice(32, 48)), "row 5, columns 32 to 47"),
        ((3, 8, 64), (1, 5), "position 1 along axis 0, row 5"),
        ((3, 8, 64), (ALL, 7), "the last of the 8 rows"),
        ((3, 8, 64), 2, "the last of the 3 along axis 0"),
        ((64,), slice(9, 20), "positions 9 to 19 of the 64 elements"),
        ((8, 64), ([0, 3, 4], [7, 50, 21]), None),
    ],
)
def test_wrong_elements_are_placed_by_row_and_column(shape, where, words):
    wrong = torch.zeros(shape, dtype=torch.bool)
    wrong[where] = True
    actual, expected = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    assert describe_pattern(wrong, actual, expected) == words
