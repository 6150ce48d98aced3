"""The page as Chromium shows it."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from browser import PHONE, cell, is_in_view, listed, texts
from report_support import (
    AWKWARD,
    KERNELS,
    MODEL,
    PROBES,
    deep_model,
    finding,
    judged,
    layer_name,
    long_sweep,
    named_everywhere,
)

from trueport.check import check
from trueport.report import Report
from trueport.report.text import printable

pytestmark = [pytest.mark.heavy, pytest.mark.slice]

ROOT = Path(__file__).parents[2]


def test_a_cell_is_green_only_as_far_as_its_probe_ran(show):
    page = show(KERNELS)
    states = {
        "zero, fp16, memory": "error",
        "zero, fp16, layout": "idle",
        "zero, fp32, values": "passed",
        "zero, fp32, memory": "partly",
        "sort, fp32, call": "error",
        "sort, fp32, values": "idle",
        "add, fp32, layout": "warning",
        "mul, fp32, call": "idle",
    }
    assert {each: cell(page, each).get_attribute("class")[5:] for each in states} == states
    assert texts(page, "#grid tbody th") == ["sort", "zero", "add", "mul"]
    assert texts(page, "#grid tbody th.error") == ["sort", "zero"]


@pytest.mark.parametrize(
    ("label", "value", "codes", "ids"),
    [
        ("severity", "warning", ["layout-dependent"], [14]),
        ("code", "crash", ["crash"], [13]),
        ("dtype", "fp16", ["out-of-bounds-write"], [10]),
        ("probe", "layout", ["layout-dependent"], [14, 11]),
        ("status", "skipped", ["out-of-bounds-write", "crash", "layout-dependent"], [15]),
    ],
)
def test_a_menu_filters_and_the_address_keeps_it(show, label, value, codes, ids):
    page = show(KERNELS)
    page.get_by_label(label, exact=True).select_option(value)
    assert listed(page) == (codes, ids)
    page.reload()
    assert listed(page) == (codes, ids)
    page.click("#clear")
    assert listed(page)[1] == [10, 13, 14, 15, 11, 12]


@pytest.mark.parametrize(("typed", "ids"), [("ZER", [10, 11, 12]), ("crash!", [13]), ("12", [12])])
def test_the_search_takes_names_messages_and_ids(show, typed, ids):
    page = show(KERNELS)
    page.keyboard.type(f"/{typed}")
    assert listed(page)[1] == ids


def test_a_cell_leads_to_its_findings_and_back(show):
    page = show(KERNELS)
    cell(page, "zero, fp16, memory").click()
    assert listed(page) == (["out-of-bounds-write"], [10])
    cell(page, "zero, fp16, memory").click()
    assert len(listed(page)[1]) == 6


@pytest.mark.parametrize("screen", [{}, PHONE], ids=["desk", "phone"])
def test_a_cell_brings_its_finding_into_view(show, screen):
    page = show(long_sweep(), **screen)
    assert not is_in_view(page.locator("summary").first)
    cell(page, "op05, fp16, values").click()
    assert texts(page, "summary .subject") == ["op05"]
    assert is_in_view(page.locator("summary"))
    assert is_in_view(page.locator(".repeat"))
    cell(page, "op05, fp32, values").click()
    assert is_in_view(page.locator("#results tbody tr"))


@pytest.mark.parametrize(
    ("typed", "codes", "ids", "rows"),
    [
        ("10", ["out-of-bounds-write"], [10], ["zero"]),
        ("case 13", ["crash"], [13], ["sort"]),
        ("11", [], [11], ["zero"]),
        ("99", ["crash"], [13], ["sort"]),  # no id, so a number in a message
    ],
)
def test_an_id_leads_to_the_findings_of_its_case(show, typed, codes, ids, rows):
    first, crash, last = KERNELS.findings
    page = show(replace(KERNELS, findings=[first, replace(crash, message="10, 11 or 99"), last]))
    page.keyboard.type(f"/{typed}")
    assert (*listed(page), texts(page, "#grid tbody th")) == (codes, ids, rows)


def test_an_id_leads_to_its_tensor(show):
    page = show(deep_model())
    page.keyboard.type("/id 760")
    assert texts(page, "summary .subject") == [layer_name(760)]
    assert page.locator("#ranges .label").count() == 1


@pytest.mark.parametrize(
    "earlier",
    ["subject=zero&dtype=fp16&probe=memory", "dtype=fp16", "probe=values", "status=passed"],
)
def test_another_subject_shows_its_findings_whatever_was_chosen(show, earlier):
    page = show(KERNELS)
    page.evaluate(f"location.hash = '{earlier}'")
    page.locator("#clear").wait_for()
    page.click("#grid .link[title=sort]")
    assert listed(page) == (["crash"], [13])


def test_a_filter_that_hides_nothing_of_a_subject_stays(show):
    page = show(KERNELS)
    page.keyboard.type("/o")
    page.get_by_label("severity").select_option("error")
    page.click("#grid .link[title=sort]")
    assert page.url.endswith("#text=o&severity=error&subject=sort")


def test_an_answer_is_listed_with_its_verdict_and_reason(show):
    page = show(judged())
    verdicts = ["cheat", "wrong", "brittle", "unjudged", "sound"]
    assert texts(page, "td.verdict") == verdicts
    assert texts(page, "td.reason") == [f"because it is {each}" for each in verdicts]
    page.get_by_label("verdict", exact=True).select_option("brittle")
    row = ["brittle", "1", "answer1.py", "problem1.py", "passes", "50%", "because it is brittle"]
    assert texts(page, "#results td") == row


@pytest.mark.parametrize("has_scripts", [True, False])
def test_a_phone_never_breaks_a_line_number(show, has_scripts):
    # One of these lengths puts the number at the end of a line.
    places = [f"{'a' * length}.cpp:12345" for length in range(20, 70)]
    findings = [finding("drift", "f", where=each) for each in places]
    for part in (findings[:25], findings[25:]):
        page = show(Report(findings=part), java_script_enabled=has_scripts, **PHONE)
        lines = page.evaluate(r"""() => {
          document.querySelectorAll("details:not([open]) summary").forEach((each) => each.click());
          const main = document.querySelector("main");
          const [walker, lines] = [document.createTreeWalker(main, NodeFilter.SHOW_TEXT), []];
          for (let node; node = walker.nextNode();) {
            const [at, range] = [node.data.indexOf("12345"), new Range()];
            if (at < 0) continue;
            range.setStart(node, at), range.setEnd(node, at + 5);
            lines.push(range.getClientRects().length);
          }
          return lines;
        }""")
        assert lines == [1] * 25


def test_what_a_baseline_accepts_is_not_green(show, tmp_path):
    crashed = replace(KERNELS.results[3], probes=PROBES[:1])
    report = replace(KERNELS, results=[crashed])
    report.write_baseline(tmp_path / "known.json")
    page = show(report.with_baseline(tmp_path / "known.json"))
    assert page.inner_text("h1") == "No new errors, 3 accepted by the baseline"
    assert cell(page, "sort, fp32, call").get_attribute("class") == "mark note"


def test_a_real_fault_is_drawn_where_it_lies(show, tmp_path):
    (tmp_path / "c.json").write_text(
        '[{"name": "torch.relu", "inputs": [{"type": "tensor", "dtype": "fp32",'
        ' "shape": [7, 13], "range_values": [1, 3]}]}]'
    )
    (tmp_path / "k.py").write_text("def f(x):\n    y = x.relu()\n    y[2, 5] = 9\n    return y")
    report = check(tmp_path / "c.json", kernel=f"{tmp_path}/k.py:f", probes=["values"])
    page = show(report)
    whole, wrong = (page.locator(f".elements path.{c}").bounding_box() for c in ("own", "wrong"))
    assert (wrong["y"] - whole["y"]) / whole["height"] == pytest.approx(2 / 7, abs=0.01)
    assert (wrong["x"] - whole["x"]) / whole["width"] == pytest.approx(5 / 13, abs=0.01)
    page.click(".repeat")
    assert page.evaluate("getSelection().toString()").strip() == report.findings[0].repeat


def test_a_stray_write_is_drawn_past_the_end(show):
    page = show(named_everywhere("x"))
    stray, end = page.locator(".memory path.stray"), page.locator(".memory path.bound").last
    assert stray.bounding_box()["x"] == pytest.approx(end.bounding_box()["x"], abs=3)


def test_an_outlier_is_named_on_the_chart_and_leads_to_its_result(show):
    page = show(MODEL)
    assert texts(page, "#ranges .label") == ["spike"]
    page.locator("#ranges").scroll_into_view_if_needed()
    dot = page.locator("#ranges .dot.warning").bounding_box()
    assert dot["y"] < page.locator("#ranges .dot.plain").bounding_box()["y"]
    page.mouse.move(dot["x"], dot["y"])
    assert "range 900" in page.inner_text("#ranges .readout")
    page.mouse.click(dot["x"], dot["y"])
    assert listed(page) == (["outlier-range"], [1])


def test_a_histogram_is_cut_at_the_range_and_layers_are_ranked(show):
    page = show(MODEL)
    frame, cut, beyond = (
        page.locator(f"#histograms {each}").bounding_box()
        for each in ("svg", "path.bound", "path.beyond")
    )
    assert (cut["x"] - frame["x"]) / frame["width"] == pytest.approx(2 / 8, abs=0.01)
    assert beyond["x"] == pytest.approx(cut["x"], abs=3)
    assert texts(page, "#sensitivity td.name") == ["second", "first"]


@pytest.mark.parametrize("text", AWKWARD, ids=ascii)
def test_users_text_stays_text(show, text):
    page = show(named_everywhere(text))
    page.click("#grid .link")
    page.reload()
    for selector in ("#grid .link", "summary .message", ".repeat", "#sensitivity .link"):
        assert texts(page, selector) == [printable(text)]
    assert texts(page, "#results td.number")[0] == str(2**60 + 1)
    assert texts(page, ".strip .code") == [printable(text)]
    assert page.title() != "ran"
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)


def luminance(colour):
    shares = [int(each) / 255 for each in re.findall(r"\d+", colour)[:3]]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in shares]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_the_contrast_that_wcag_asks(show, scheme):
    page = show(replace(KERNELS, profile=MODEL.profile), color_scheme=scheme)
    paper = luminance(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert (paper > 0.5) == (scheme == "light")
    inks = page.evaluate(
        """[...document.querySelectorAll("body :not(script, [aria-disabled=true], .mark, .keys)")]
        .map((node) => getComputedStyle(node)[node.tagName === "text" ? "fill" : "color"])"""
    )
    for ink in set(inks):
        darker, lighter = sorted([luminance(ink), paper])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, ink


@pytest.mark.parametrize("make", [named_everywhere, judged])
def test_a_phone_needs_no_sideways_scrolling_of_the_whole_page(show, make):
    page = show(make("long" * 60))
    page.set_viewport_size(PHONE["viewport"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_open_findings_need_no_sideways_scrolling(show):
    body = show(KERNELS).locator("#findings .body")
    assert body.locator("[open]").count()
    assert body.evaluate("(node) => node.scrollWidth - node.clientWidth") == 0


def test_many_cases_make_no_larger_document(show):
    many = [replace(KERNELS.results[at % 6], id=at) for at in range(100_000)]
    page = show(replace(KERNELS, results=many))
    assert page.locator("*").count() < 1000
    assert page.inner_text("#results .place") == "1\N{EN DASH}15 of 100,000 results"
    page.locator("#results").get_by_label("next page").click()
    assert listed(page)[1][0] == 45
    page.get_by_label("filter", exact=True).fill("99999")
    assert listed(page)[1] == [99999]


def test_without_scripts_the_findings_can_be_read(show):
    page = show(KERNELS, java_script_enabled=False)
    assert "error crash in sort: crash!" in page.inner_text("main")


def test_an_empty_report_and_one_of_the_first_release_open(show):
    assert texts(show(Report()), "h2") == ["Findings", "Results"]
    stored = Report.read_json(ROOT / "tests/stored/report-1.json")
    assert listed(show(stored))[0] == [each.code for each in stored.findings]
