"""The page as Chromium shows it. Every test also fails on a script's error or on a request."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from browser import chromium
from report_support import AWKWARD, PROBES, named_everywhere

from trueport.check import check
from trueport.report import CaseResult, Finding, Report
from trueport.report.pictures import Histogram, LayerProfile, Profile, TensorProfile
from trueport.report.text import printable

pytestmark = pytest.mark.heavy

ROOT = Path(__file__).parents[2]


def finding(code, subject, severity="error", **more):
    return Finding(code=code, severity=severity, subject=subject, message=f"{code}!", **more)


KERNELS = Report(
    findings=[
        finding("out-of-bounds-write", "zero", probe="memory"),
        finding("crash", "sort"),
        finding("layout-dependent", "add", "warning", probe="layout"),
    ],
    results=[
        CaseResult("f", 10, "zero", "failed", (0,), dtype="fp16", probes=PROBES[:2]),
        CaseResult("f", 11, "zero", "passed", dtype="fp32", probes=PROBES),
        CaseResult("f", 12, "zero", "passed", dtype="fp32", probes=PROBES[:1]),
        CaseResult("f", 13, "sort", "failed", (1,), dtype="fp32", probes=()),
        CaseResult("f", 14, "add", "passed", (2,), dtype="fp32", probes=PROBES),
        CaseResult("f", 15, "mul", "skipped", dtype="fp32", probes=()),
    ],
    probes=PROBES,
)
MODEL = Report(
    findings=[finding("outlier-range", "spike", "warning")],
    results=[CaseResult("c", 0, "calm", "passed"), CaseResult("c", 1, "spike", "passed", (0,))],
    profile=Profile(
        order="model",
        tensors=(
            TensorProfile(
                name="calm", range=2, peak=8, histogram=Histogram(counts=(9, 5, 0, 1), clipped=0.4)
            ),
            TensorProfile(name="spike", range=900),
            TensorProfile(name="dead", range=0),
        ),
        layers=(
            LayerProfile(name="first", precision="int8", sensitivity=0.2),
            LayerProfile(name="second", precision="float", sensitivity=0.8),
        ),
    ),
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    faults, path = [], tmp_path / "report.html"

    def show(report, **options):
        report.write_html(path)
        page = browser.new_page(**options)
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.on("request", lambda sent: sent.url == path.as_uri() or faults.append(sent.url))
        page.goto(path.as_uri())
        return page

    yield show
    for context in browser.contexts:
        context.close()
    assert not faults


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def listed(page):
    """The codes of the findings, and the ids of the results."""
    ids = texts(page, "#results td:nth-child(2)")
    return texts(page, "summary .code"), [int(each) for each in ids]


def cell(page, title):
    return page.locator(f"#grid [title^='{title}:']")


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
    page.keyboard.press("Enter")
    assert len(listed(page)[1]) == 6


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
    page.click("dd.repeat")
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
    for selector in ("#grid .link", "summary .message", "dd.repeat", "#sensitivity .link"):
        assert texts(page, selector) == [printable(text)]
    assert texts(page, "#results td.number")[0] == str(2**60 + 1)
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
        """[...document.querySelectorAll("body :not(script, :disabled, .mark)")]
        .map((node) => getComputedStyle(node)[node.tagName === "text" ? "fill" : "color"])"""
    )
    for ink in set(inks):
        darker, lighter = sorted([luminance(ink), paper])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, ink


def test_a_phone_needs_no_sideways_scrolling_of_the_whole_page(show):
    page = show(named_everywhere("long" * 60))
    page.set_viewport_size({"width": 360, "height": 700})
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
    page.get_by_label("filter").fill("99999")
    assert listed(page)[1] == [99999]


def test_without_scripts_the_findings_can_be_read(show):
    page = show(KERNELS, java_script_enabled=False)
    assert "error crash: crash!" in page.inner_text("main")


def test_an_empty_report_and_one_of_the_first_release_open(show):
    assert texts(show(Report()), "h2") == ["Findings", "Results"]
    stored = Report.read_json(ROOT / "tests/stored/report-1.json")
    assert listed(show(stored))[0] == [each.code for each in stored.findings]
