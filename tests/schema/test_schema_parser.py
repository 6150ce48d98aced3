import dataclasses
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from trueport.errors import InputError
from trueport.schema import Alias, Position, parse_schema, read_schemas

MARKS = ["", "", "!", "(a)", "(b!)", "(a -> *)", "(a|b)", "(*)", "(a! -> a|b)", " ( c ! ) "]
PLAIN = ["Tensor", "Tensor", "int", "SymInt", "float", "bool", "str", "Scalar", "ScalarType", "t"]
DEFAULTS = {
    "int": ["0", "-1", "Mean"],
    "float": ["1.", "1e-05", ".5", "-2.5"],
    "bool": ["True"],
    "str": ['"a,b)"', "'it\\'s'", '"# -> //"'],
    "Tensor?": ["None"],
    "int[]": ["[]", "[1, -2]"],
    "int[2]": ["1", "[0,1]"],
}


@st.composite
def types(draw):
    text = draw(st.sampled_from(PLAIN)) + draw(st.sampled_from(MARKS))
    for suffix in draw(st.sampled_from([(), (), ("?",), ("[]",), ("?", "[]"), ("[]", "?")])):
        text += suffix + (draw(st.sampled_from(MARKS)) if suffix == "[]" else "")
    return draw(st.sampled_from([text] * 8 + ["Dict(str, Tensor)", "(int, Tensor)", "int[2]"]))


@st.composite
def schemas(draw):
    arguments = [f"{t} x{n}" for n, t in enumerate(draw(st.lists(types(), max_size=4)))]
    if draw(st.booleans()):
        arguments.append("*")
    for number, name in enumerate(draw(st.lists(st.sampled_from(sorted(DEFAULTS)), max_size=3))):
        arguments.append(f"{name} y{number}={draw(st.sampled_from(DEFAULTS[name]))}")
    results = [t + draw(st.sampled_from(["", " r"])) for t in draw(st.lists(types(), max_size=3))]
    is_bare = len(results) == 1 and results[0][0] != "(" and draw(st.booleans())
    returned = results[0] if is_bare else f"({', '.join(results)})"
    name = draw(st.sampled_from(["f", "ns::f_", "_C::f.out", "__iand__.Scalar"]))
    comma = draw(st.sampled_from([",", ", ", " ,  "]))
    return f"{name}({comma.join(arguments)}) -> {returned}"


def facts(argument):
    return argument.name, argument.keyword_only, argument.default is not None, bool(argument.marks)


def torch_facts(argument):
    marked = argument.alias_info is not None
    return argument.name, argument.kwarg_only, argument.has_default_value(), marked


def assert_agrees(ours, theirs):
    assert ours.full_name == ".".join(filter(None, [theirs.name, theirs.overload_name]))
    pairs = zip([*ours.arguments, *ours.results], [*theirs.arguments, *theirs.returns], strict=True)
    for mine, other in pairs:
        assert facts(mine) == torch_facts(other)
        assert mine.type.holds_tensors == ("Tensor" in str(other.type))
        if len(mine.marks) == 1:
            assert mine.is_written == other.alias_info.is_write


@settings(max_examples=400)
@given(schemas())
def test_torch_reads_the_same_from_the_text_and_from_our_printing(text):
    ours, theirs = parse_schema(text), torch._C.parse_schema(text)
    assert_agrees(ours, theirs)
    assert parse_schema(str(ours)) == ours
    again = torch._C.parse_schema(str(ours))
    assert parse_schema(str(again)) == parse_schema(str(theirs))
    for mine, printed in zip(ours.arguments, parse_schema(str(theirs)).arguments, strict=True):
        assert (printed.is_written, printed.type.unmarked) == (mine.is_written, mine.type.unmarked)


@settings(max_examples=400)
@given(schemas(), st.data())
def test_damaged_text_is_read_as_torch_reads_it_or_refused_in_one_line(text, data):
    start = data.draw(st.integers(0, len(text)))
    insert = data.draw(st.text("()[]!?*,=->|.:$\"' a1\né\0", max_size=2))
    text = text[:start] + insert + text[start + data.draw(st.integers(0, 2)) :]
    try:
        ours = parse_schema(text)
    except InputError as error:
        assert str(error).isprintable()  # noqa: PT017
        return
    assert parse_schema(str(ours)) == ours
    try:
        theirs = torch._C.parse_schema(text)
    except (RuntimeError, ValueError, IndexError):
        return
    assert [a.name for a in ours.arguments] == [a.name for a in theirs.arguments]


def test_every_schema_that_torch_has_registered():
    registered = torch._C._jit_get_all_schemas()
    assert len(registered) > 3000
    for theirs in registered:
        ours = parse_schema(str(theirs))
        assert [a.name for a in ours.arguments] == [a.name for a in theirs.arguments]
        assert any(a.is_written for a in ours.arguments) == theirs.is_mutable


@pytest.mark.parametrize(
    ("spelling", "printed", "is_written"),
    [
        ("Tensor", "Tensor", False),
        ("Tensor(a)", "Tensor(a)", False),
        ("Tensor(a -> *)", "Tensor(a -> *)", False),
        ("Tensor(b|a)", "Tensor(a|b)", False),
        ("Tensor !", "Tensor!", True),
        ("Tensor($0! -> )", "Tensor!", True),
        ("Tensor($3! -> )?", "Tensor!?", True),
        ("Tensor![]", "Tensor![]", True),
        ("Tensor?(a!)[]", "Tensor(a!)?[]", True),
        ("Tensor?(a!)", "Tensor(a!)?", True),
        ("Tensor[](a!)?", "Tensor[](a!)?", True),
        ("Tensor?[](e!)", "Tensor?[](e!)", True),
        ("int!?", "int!?", True),
        ("Dimname[1]", "Dimname[1]", False),
        ("__torch__.torch.classes.c10d.Work", "__torch__.torch.classes.c10d.Work", False),
    ],
)
def test_spellings(spelling, printed, is_written):
    (argument,) = parse_schema(f"f({spelling} x) -> ()").arguments
    assert (str(argument.type), argument.is_written) == (printed, is_written)


def test_values_are_frozen_and_know_their_position():
    schema = parse_schema("f(int n,\n   Tensor(a!) x) -> ()", Position("ops.txt", 7, 3))
    assert schema.position == Position("ops.txt", 7, 3)
    assert schema.arguments[1].position == Position("ops.txt", 8, 4)
    assert schema.arguments[1].marks == [Alias(("a",), is_write=True)]
    assert len({schema, parse_schema(str(schema))}) == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        schema.name = "g"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("f(Tensor x)", "1:12: not a schema: expected '->', found nothing more"),
        ("f(Tesnor! x) -> ()", "1:3: unknown type Tesnor"),
        ("f(Tensor) -> ()", "1:9: not a schema: expected an argument's name"),
        ("f(Tensor x) -> () ;", "1:19: not a schema: expected the end"),
        ("f(..., int n) -> ()", "after '...'"),
        ('f(str s="a\nb") -> ()', "expected a default value"),
        ("f(Tensor é) -> ()", "expected an argument's name"),
        ("f(" + "(" * 5000 + ") -> ()", "nested more than 32"),
        ("f(str s=" + '"\\' * 200_000, "expected a default value"),
        ("f(int" + "[]" * 5000 + " x) -> ()", "nested more than 32"),
    ],
    ids=range(10),
)
def test_errors_name_the_place_and_the_cause(text, message):
    with pytest.raises(InputError) as raised:
        parse_schema(text)
    assert message in str(raised.value)


def test_parsing_does_not_import_torch():
    code = "import sys, trueport.schema; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.shared
def test_every_line_of_real_libraries(shared):
    files = sorted((shared / "data/layer/schemas").glob("*.txt"))
    assert files
    for path in files:
        lines, found = path.read_text().splitlines(), read_schemas(path)
        assert [schema.position.line for schema in found] == list(range(1, len(lines) + 1))
        for line, schema in zip(lines, found, strict=True):
            assert parse_schema(str(schema)) == schema
            if "Dimname" not in line and "$" not in line:
                assert_agrees(schema, torch._C.parse_schema(line))
