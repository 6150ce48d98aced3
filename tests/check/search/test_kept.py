import json
from pathlib import Path

import pytest
from exploring import double, errors, randn, search, the_error

from trueport.check.search.kept import Kept
from trueport.check.search.space import Change, Dimension, Extent, Space, Variation
from trueport.errors import InputError

STORED = (Path(__file__).parents[2] / "stored/failures-1.json").read_text()
X = randn(4, 8)
RANK = Change("rank", "x", 3)
SPACE = Space(
    (Dimension("x.shape[0]", 4), Dimension("x.shape[1]", 8)),
    {"x": (Extent(4, (0,)), Extent(8, (1,)))},
    (RANK,),
)
FAILURES = [[Variation((3, 77), (), 1)], [Variation((4, 8), (), 1), Variation((1, 1), (RANK,), 2)]]


@pytest.fixture
def kept(tmp_path):
    kept = Kept(tmp_path, "kernel", 0, SPACE)
    kept.write(FAILURES)
    return kept


@pytest.fixture
def file(kept, tmp_path):
    (file,) = tmp_path.iterdir()
    return file


def test_the_stored_format_is_what_is_written(file):
    assert json.loads(file.read_text()) == json.loads(STORED)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_stored_format_opens(kept, file, encoding):
    file.write_text(STORED, encoding=encoding)
    assert kept.read() == FAILURES


@pytest.mark.parametrize("size", ["-1", "1000000000000"])
def test_calls_that_make_no_sense_are_left_out(kept, file, size):
    file.write_text(STORED.replace("77", size).replace("rank", "colour"))
    assert kept.read() == [[], FAILURES[1][:1]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (STORED[:50], "mend or delete it"),
        ("", "mend or delete it"),
        ('{"name": "something else"}', "mend or delete it"),
        ("[" * 100_000, "mend or delete it"),
        ('{"format": 2}', "has format 2, not 1"),
        (STORED + " " * 2**20, "larger than 1 MiB"),
    ],
    ids=["cut", "empty", "foreign", "deep", "newer", "huge"],
)
def test_a_file_that_cannot_be_used_is_named(kept, file, text, words):
    file.write_text(text)
    with pytest.raises(InputError, match=f"{file.name}: .*{words}"):
        kept.read()


def test_tests_and_examples_do_not_share_a_file(kept, tmp_path, monkeypatch):
    Kept(tmp_path, "kernel", 1, SPACE).write([])
    monkeypatch.setenv("PYTEST_CURRENT_TEST", "another")
    Kept(tmp_path, "kernel", 0, SPACE).write([])
    assert kept.read() == FAILURES


def wrong_at(*widths):
    return lambda x: x * (3 if x.shape[-1] in widths else 2)


def test_a_failure_is_tried_first_until_it_is_mended(tmp_path):
    def again(*widths, budget=1):
        return search(wrong_at(*widths), double, X, budget=budget, keep=tmp_path)

    assert errors(again(9)) == []
    script = Path(the_error(again(9, budget=15)).saved[0])
    (file,) = tmp_path.glob("*.json")
    assert errors(again(9, budget=0)) == []
    assert "`x.shape[1]` is 9" in the_error(again(9)).message

    # More failures than the budget, of which only the last is left.
    (calls,) = json.loads(file.read_text())["failures"]
    written = json.dumps({"format": 1, "failures": [*json.loads(STORED)["failures"], calls]})
    file.write_text(written[:-1])
    with pytest.raises(InputError, match="mend or delete it"):
        again(9)
    assert file.read_text() == written[:-1]
    file.write_text(written)
    assert errors(again(8))  # the example itself fails, so the others have no turn
    assert file.read_text() == written
    assert "`x.shape[1]` is 9" in the_error(again(9)).message
    assert script.exists()

    assert errors(again()) == []
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_cannot_be_made_costs_only_a_warning(tmp_path):
    (tmp_path / "file").touch()
    report = search(wrong_at(9), double, X, keep=tmp_path / "file/kept", budget=15)
    assert the_error(report).saved is None
    assert [each.code for each in report.findings if each.severity == "warning"] == ["not-kept"]


def test_a_kernel_that_is_carried_to_a_new_process_gets_its_script(tmp_path, monkeypatch):
    monkeypatch.setattr("trueport.check.workers.inheriting._can_fork", lambda settings: False)
    assert the_error(search(wrong_at(9), double, X, budget=15, keep=tmp_path)).saved
