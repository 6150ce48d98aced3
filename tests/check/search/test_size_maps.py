"""The data behind the pictures of a search."""

from itertools import product

import torch
from exploring import double, drops_the_tail, randn, search, the_error

from trueport.check.search.maps import map_sizes
from trueport.check.search.space import Dimension, Space
from trueport.report import Report

SPACE = Space((Dimension("m", 8), Dimension("n", 8)))


def test_the_sizes_are_those_that_the_kernel_was_called_with(tmp_path):
    def logged(x):
        with (tmp_path / "calls").open("a") as file:
            print(tuple(x.shape), file=file)
        return drops_the_tail(x)

    report = search(logged, double, randn(6, 8))
    drawn = the_error(report).size_map
    assert (drawn.dimensions[drawn.blamed[0]], drawn.example) == ("x.shape[1]", (6, 8))
    assert {columns % 4 for _, columns in drawn.passed} == {0}
    assert {columns % 4 for _, columns in drawn.failed} == {1, 2, 3}
    calls = (tmp_path / "calls").read_text().splitlines()
    assert {*map(str, drawn.passed + drawn.failed)} <= {*calls}
    report.write_json(tmp_path / "report.json")
    assert Report.read_json(tmp_path / "report.json") == report


def test_the_error_is_mapped_on_more_than_the_smallest_input():
    error = the_error(search(drops_the_tail, double, randn(6, 8)))
    drawn = error.error_map
    assert (error.elements.shape, drawn.shape[0]) == ((1, 1), 6)
    assert drawn.where == f"x fp32 {list(drawn.shape)}"
    whole = drawn.shape[1] // 4 * 4
    assert all(row.count(".") == row.rfind(".") + 1 == whole for row in drawn.rows)


def test_a_pass_shows_what_was_tried_and_what_was_refused():
    def picky(x):
        if x.dim() != 2 or x.shape[1] % 2:
            raise ValueError("only matrices of even width")
        return x * 2

    (note,) = search(picky, double, randn(6, 8)).findings
    assert ({n % 2 for _, n in note.size_map.passed}, note.size_map.failed) == ({0}, ())
    assert any(n % 2 for _, n in note.size_map.refused)


def test_inputs_do_not_show_as_right_beside_a_fault_that_is_passed_over():
    report = search(lambda x: x.mul_(2).clone(), double, torch.ones(6, 8))
    assert the_error(report).code == "undeclared-write"
    assert [each.size_map for each in report.findings if each.code == "explored"] == [None]


def test_many_inputs_are_cut_down_to_those_that_tell_most():
    tried = [((m, n), "passed" if n % 16 else "failed") for m, n in product(range(100), repeat=2)]
    drawn = map_sizes(SPACE, [*tried, ((1, 500), "illegal")], blamed={1})
    assert (len(drawn.passed + drawn.failed), drawn.left_out) == (160, 10_000 - 160)
    assert {n for _, n in drawn.failed} == {*range(0, 100, 16)}
    assert {n for _, n in drawn.passed + drawn.failed} == {*range(100)}


def test_one_size_makes_no_map():
    assert map_sizes(SPACE, [((8, 8), "passed"), ((8, 8), "failed")]) is None
