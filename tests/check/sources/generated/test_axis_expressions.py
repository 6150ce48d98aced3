import random

import pytest

from trueport.check.sources.generated.formats.expressions import Expression
from trueport.errors import InputError

SIZES = {"a": 12, "b": 5, "c": 0}


def written(draw, depth):
    if not depth or draw.random() < 0.2:
        return draw.choice([*SIZES, "1", "2", "7"])
    first, second = written(draw, depth - 1), written(draw, depth - 1)
    sign = draw.choice(["+", "-", "*", "/", "//", "%", "==", "<", ">=", "!=", "and", "or"])
    return draw.choice([f"({first} {sign} {second})", f"{first} {sign} {second}", f"-{first}"])


def test_values_are_pythons():
    draw = random.Random(1)
    for text in (written(draw, 4) for _ in range(1000)):
        try:
            expected = eval(text, {}, SIZES)
        except ZeroDivisionError:
            with pytest.raises(InputError, match="divides by zero"):
                Expression(text).value(SIZES)
        else:
            assert Expression(text).value(SIZES) == expected, text


def test_any_text_gives_a_number_or_one_line():
    draw = random.Random(2)
    pieces = [*"ab9()+-*/%<.,[]'\\\0\n ", "**", "<<", "99", "1e308", "0.5", "not ", "lambda:", "é"]
    refusals = []
    for _ in range(3000):
        text = "".join(draw.choices(pieces, k=draw.randint(0, 7)))
        try:
            assert isinstance(Expression(text).value(SIZES), int | float)
        except InputError as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < 3000
    assert not any("\n" in each for each in refusals)


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        ("print(a)", "more than arithmetic"),
        ("a.real", "more than arithmetic"),
        ("'a' * 9", "more than arithmetic"),
        ("d + 1", "names d"),
        ("9 ** 9 ** 9", "64 bits"),
        ("1 << 10 ** 9", "64 bits"),
        ("(-1) ** 0.5", "no real value"),
        ("-" * 60 + "a", "50 deep"),
        ("a" + " + a" * 200, "500 characters"),
        ("a +", "not an expression"),
    ],
)
def test_refusals(text, refusal):
    with pytest.raises(InputError, match=refusal):
        Expression(text).value(SIZES)
