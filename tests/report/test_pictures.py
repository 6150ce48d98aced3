"""What the charts and maps show, measured on the screen."""

import math
from dataclasses import replace
from itertools import combinations

import pytest
from browser import PHONE, listed, middle, texts
from exploring import double, drops_the_tail, randn, search
from report_support import BF16, MODEL, deep_model, finding, halved, layer_name

from trueport.report import Report
from trueport.report.pictures import SizeMap, TensorProfile

pytestmark = [pytest.mark.heavy, pytest.mark.slice]

SCREENS = pytest.mark.parametrize("screen", [{}, PHONE], ids=["desk", "phone"])


def drawn_box(shape):
    """Within its picture, and without its outline."""
    return shape.evaluate("(node) => DOMRect.fromRect(node.getBBox()).toJSON()")


def overlap(one, other):
    sides = ("left", "right"), ("top", "bottom")
    return all(one[start] < other[end] and other[start] < one[end] for start, end in sides)


@SCREENS
def test_every_outlier_has_a_label_of_its_own_which_leads_to_it(show, screen):
    page = show(report := deep_model(), **screen)
    labels, frame = page.locator("#ranges .label").all(), page.locator(".chart").bounding_box()
    boxes = [drawn_box(each) for each in labels]
    assert not any(overlap(*pair) for pair in combinations(boxes, 2))
    assert all(0 < box["x"] < frame["width"] - box["width"] for box in boxes)
    for label, fault in zip(labels, report.findings, strict=True):
        assert fault.subject.endswith(label.text_content().lstrip("…"))
        page.mouse.click(*middle(label))
        assert texts(page, "summary .subject") == [fault.subject]


def test_a_name_on_the_axis_leads_to_its_tensor(show):
    page = show(MODEL)
    page.mouse.click(*middle(page.locator("#ranges text", has_text="calm")))
    assert listed(page) == ([], [0])


def test_a_point_that_a_filter_has_dimmed_can_be_chosen(show):
    page = show(MODEL)
    chart = page.locator("#ranges .chart")
    frame, spike = chart.bounding_box(), chart.locator(".dot.warning").bounding_box()
    page.get_by_label("filter", exact=True).fill("calm")
    chart.click(position={axis: spike[axis] - frame[axis] for axis in "xy"})
    assert listed(page) == (["outlier-range"], [1])


def heights(page, *selectors):
    """Of the middles of shapes in the chart of magnitudes."""
    boxes = (drawn_box(page.locator(f"#narrow .chart {each}")) for each in selectors)
    return [box["y"] + box["height"] / 2 for box in boxes]


@pytest.mark.parametrize(
    ("name", "shape", "magnitude"),
    [
        ("scores", ".cross", 3e5),
        ("residual", ".hollow", 1e6),
        ("residual", ".diamond", 1e6 / 256),
        ("gate", ".diamond", 1e-5 * 1024),
        ("squares", ".square", 4e7),
        ("faint", ".wedge", 1e-3),
    ],
)
def test_a_tensor_is_drawn_against_its_types_limits(show, name, shape, magnitude):
    page = show(halved(20))
    page.get_by_label("filter", exact=True).fill(name)
    top, bottom, mark = heights(page, ".guide.error", ".guide.warning", shape)
    share = math.log2(65504 / magnitude) / math.log2(65504 / 2**-14)
    assert mark == pytest.approx(top + share * (bottom - top), abs=2)


@SCREENS
def test_what_does_not_simply_fit_is_listed_and_the_worst_is_named(show, screen):
    page = show(halved(), **screen)
    assert texts(page, "#narrow .label") == ["squares", "scores"]
    rows = [
        each.locator("td").all_text_contents() for each in page.locator("#narrow tbody tr").all()
    ]
    assert [(*row[:2], *row[4:6]) for row in rows] == [
        ("scores", "overflows", "", "300,000"),
        ("faint", "underflows", "", "0.001"),
        ("residual", "rescaled", "÷ 256", "3,906"),
        ("gate", "rescaled", "\N{MULTIPLICATION SIGN} 1,024", "0.0102"),
        ("squares", "in FP32", "", "4e7"),
    ]
    page.mouse.click(*middle(page.locator("#narrow .label").first))
    assert listed(page) == (["kept-wide"], [0])


def test_a_wider_type_holds_them_all(show):
    page = show(halved(20, BF16))
    assert page.locator("#narrow :is(.cross, .wedge)").count() == 0
    top, mark, bottom = heights(page, ".guide.error", ".square", ".guide.warning")
    assert 0 < top < mark < bottom


def test_odd_magnitudes_and_noise_come_together(show):
    peaks = math.inf, math.nan, 0, None, 3e38
    tensors = [
        TensorProfile(name=layer_name(at), peak=p, typical=p, snr_db=40)
        for at, p in enumerate(peaks)
    ]
    report = halved()
    page = show(replace(report, profile=replace(report.profile, tensors=tuple(tensors))))
    assert texts(page, "h2")[:2] == ["Magnitudes in FP16", "Signal to noise"]
    assert texts(page, "#narrow td.name") == [layer_name(0), layer_name(4)]


def test_a_search_shows_its_sizes_and_where_the_error_lies(show):
    page = show(search(drops_the_tail, double, randn(6, 8)))
    fault = page.locator("details").first
    right, wrong = ([int(each) for each in texts(fault, f".size.{c}")] for c in ("pass", "fail"))
    assert texts(fault, ".strip .code") == ["x.shape[1]"]
    assert ({each % 4 for each in right}, {each % 4 for each in wrong}) == ({0}, {1, 2, 3})
    assert texts(fault, ".size.example") == ["8"]
    assert "[6, " in fault.locator(".errors figcaption").inner_text()
    assert fault.locator(".errors path[class^=level]").count()


def test_a_search_that_finds_nothing_shows_its_sizes_at_once(show):
    page = show(search(double, double, randn(6, 8)))
    assert texts(page, ".strip .code") == ["x.shape[0]", "x.shape[1]"]
    assert page.locator(".size.pass").count() == page.locator(".size").count() > 6


@SCREENS
def test_a_condition_on_two_sizes_is_drawn_as_a_plane(show, screen):
    sizes = SizeMap(
        dimensions=("m", "n"),
        example=(8, 8),
        blamed=(0, 1),
        passed=((8, 8), (8, 1025), (1024, 8)),
        failed=((1025, 1025),),
    )
    page = show(Report(findings=[finding("wrong-values", "f", size_map=sizes)]), **screen)
    right, wrong = (page.locator(f".sizes > svg .{c}").bounding_box() for c in ("square", "cross"))
    assert wrong["y"] < right["y"]
    assert wrong["x"] > right["x"] + right["width"] / 2
