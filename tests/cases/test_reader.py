import io
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import attr, case, tensor, write_cases

from trueport.cases import reader
from trueport.cases.ranges import Absent, Choice, Empty, Normal, Uniform, parse_numbers
from trueport.cases.reader import read_cases
from trueport.cases.selection import select_cases, spell_ids
from trueport.errors import InputError

ADD = case("torch.add", tensor([2, 3]), attr(2.5))

documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)


class Trickle(io.StringIO):
    """Gives a few characters at a time, so that every token meets the window's edge."""

    def read(self, size):
        return super().read(3)


@given(st.lists(st.dictionaries(st.text(), documents, max_size=3), max_size=4), st.booleans())
def test_an_array_is_read_as_the_json_module_reads_it(items, indent):
    text = json.dumps(items, indent=indent or None)
    assert list(reader.array_items(Trickle(text))) == items


@given(st.data())
def test_any_cut_is_refused(data):
    text = json.dumps([ADD, ADD])
    cut = text[: data.draw(st.integers(0, len(text) - 1))]
    with pytest.raises(reader.MalformedError, match="line 1, column"):
        list(reader.array_items(io.StringIO(cut)))


@given(st.data(), documents)
def test_any_value_in_any_field_loads_or_is_refused_in_one_line(tmp_path_factory, data, value):
    written = json.loads(json.dumps(ADD))
    owner = data.draw(st.sampled_from([written, *written["inputs"]]))
    owner[data.draw(st.sampled_from([*owner, "standard", "outputs", "tensor_input"]))] = value
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(json.dumps([written]))
    try:
        outcome = f"{path}: {len(list(read_cases(path)))} case"
    except InputError as error:
        outcome = str(error)
    assert outcome.startswith(f"{path}: ")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_a_file_saved_on_windows_reads_as_a_clean_one(tmp_path, encoding):
    clean, saved = write_cases(tmp_path / "clean.json", ADD), tmp_path / "saved.json"
    saved.write_bytes(json.dumps([ADD], indent=2).replace("\n", "\r\n").encode(encoding))
    assert list(read_cases(saved)) == list(read_cases(clean))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty or cut off"),
        (json.dumps(ADD), "a case file is a JSON array"),
        (json.dumps([ADD, ADD])[:-30], "after case 0: line 1.*cut off"),
        (json.dumps([ADD]) * 2, "more text follows"),
        ("[" * 100_000, "nested too deeply"),
        ("[7]", "item 1: expected an object"),
        ('[{"id": 4}]', "case 4: inputs: missing"),
        (json.dumps([case("f", tensor([2], "fp33"))]), r"case 0: inputs\[0\].dtype: unknown dtype"),
        (json.dumps([case("f", tensor([-2]))]), r"inputs\[0\].shape\[0\]"),
        (json.dumps([case("f", tensor([1] * 65))]), r"inputs\[0\].shape"),
        (json.dumps([case("f", [tensor([2], values="x")])]), r"inputs\[0\]\[0\].range_values"),
        (json.dumps([case("f", tensor([2]), outputs="3")]), "outputs: 3 is not a tensor"),
    ],
    ids=lambda each: each[:30],
)
def test_bad_input_is_named(tmp_path, text, message):
    (path := tmp_path / "bad.json").write_text(text)
    with pytest.raises(InputError, match=f"bad.json: .*{message}"):
        list(read_cases(path))


def test_an_oversized_case_is_refused(monkeypatch):
    monkeypatch.setattr(reader, "MAX_ITEM_CHARACTERS", 1 << 20)
    with pytest.raises(reader.MalformedError, match="over 1 MiB"):
        list(reader.array_items(io.StringIO('["' + "x" * (4 << 20) + '"]')))


@pytest.mark.parametrize(
    ("spelled", "meaning"),
    [
        ([-1, 1], Uniform(-1, 1)),
        ([1, -1], Uniform(-1, 1)),
        (["-inf", "inf"], Uniform(-math.inf, math.inf)),
        ("(0, 1]", Uniform(0, 1, low_open=True)),
        (3, Choice((3,))),
        ([3, 3], Choice((3,))),
        (["1e-5"], Choice((1e-5,))),
        ([1, 2, 4], Choice((1, 2, 4))),
        ("True", Choice((True,))),
        (["null"], Empty()),
        ("default", Absent()),
        ({"name": "nd", "mean": [-1, 1], "std": 2}, Normal((-1, 1), (2, 2))),
    ],
)
def test_spellings_of_a_range(spelled, meaning):
    assert parse_numbers(spelled) == meaning


@pytest.fixture
def twenty(tmp_path):
    cases = [case("f", tensor([1], "fp16" if number % 2 else "int8")) for number in range(20)]
    return [write_cases(tmp_path / "twenty.json", *cases)]


def ids_of(paths, **selection):
    return [each.id for _, each in select_cases(paths, **selection)]


def test_selection(twenty):
    assert ids_of(twenty, ids="17,3-5") == [3, 4, 5, 17]
    assert ids_of(twenty, ids="0-5", dtypes=["float16"]) == [1, 3, 5]
    first, again, other = (ids_of(twenty, sample=5, seed=seed) for seed in (1, 1, 2))
    assert first == again == sorted(first) != other
    assert len(set(first)) == 5


@pytest.mark.parametrize(
    "selection", [{"ids": "5-3"}, {"ids": "99"}, {"ids": "1,99"}, {"dtypes": ["fp7"]}]
)
def test_a_useless_selection_is_refused(twenty, selection):
    with pytest.raises(InputError):
        ids_of(twenty, **selection)


def test_ids_are_spelled_as_they_are_read(twenty):
    assert ids_of(twenty, ids=spell_ids([9, 0, 1, 2, 7])) == [0, 1, 2, 7, 9]


@pytest.mark.shared
def test_public_files_load_whole(shared):
    paths = list((shared / "data/cases/public").glob("*.json"))
    assert paths
    for path in paths:
        assert len(list(read_cases(path))) == len(json.loads(path.read_bytes()))
