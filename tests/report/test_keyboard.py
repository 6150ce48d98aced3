"""The page with no mouse."""

import pytest
from browser import is_in_view, listed, texts
from report_support import deep_model, halved, layer_name, long_sweep

pytestmark = [pytest.mark.heavy, pytest.mark.slice]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def tab_to(page, selector):
    """How many stops that takes."""
    for stops in range(1, 40):
        press(page, "Tab")
        if page.locator(f"{selector}:focus").count():
            return stops
    raise AssertionError(f"Tab does not reach {selector}")


def focused(page):
    return page.locator(":focus").get_attribute("title").partition(":")[0]


@pytest.mark.parametrize("make", [long_sweep, deep_model, halved])
def test_the_findings_are_a_few_stops_away_or_one_skip(show, make):
    assert tab_to(show(make()), "summary") <= 10
    page = show(make())
    press(page, "Tab")
    assert page.inner_text(":focus") == "Skip to the findings"
    press(page, "Enter")
    assert is_in_view(page.locator("summary").first)
    assert tab_to(page, "summary") <= 2


def test_a_command_is_copied(show):
    page = show(long_sweep(), permissions=["clipboard-read", "clipboard-write"])
    tab_to(page, "details:nth-child(4) summary")
    press(page, "Enter", "Tab", "Enter")
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == "trueport sweep --op op03"


def test_where_there_is_no_clipboard_a_command_is_selected(show):
    page = show(long_sweep())
    page.evaluate("delete Navigator.prototype.clipboard")  # as over plain HTTP
    tab_to(page, ".copy")
    press(page, "Enter")
    assert page.evaluate("getSelection().toString()") == "trueport sweep --op op00"
    assert "Selected" in page.locator(".of-repeat").first.inner_text()


def test_arrows_move_in_the_grid_which_keeps_its_place(show):
    page = show(long_sweep())
    tab_to(page, "#grid .link")
    assert page.locator("#grid .keys").is_visible()
    press(page, "ArrowRight", "ArrowRight", "ArrowDown", "ArrowDown", "ArrowUp")
    assert focused(page) == "op01, fp16, values"
    press(page, "Enter")
    assert texts(page, "summary .subject") == ["op01"]
    press(page, "Shift+Tab")
    assert focused(page) == "op01, fp16, values"
    press(page, "End", "ArrowDown", "ArrowLeft")
    assert focused(page) == "op19, fp32, memory"


def test_the_last_page_keeps_the_focus(show):
    page = show(long_sweep())
    tab_to(page, "#grid [aria-label='next page']")
    press(page, "Enter", "Enter", "Enter", "Shift+Tab", "Enter")
    assert page.inner_text("#grid .place").startswith("21")


def test_any_tensor_of_a_chart_can_be_read_and_chosen(show):
    page = show(deep_model())
    tab_to(page, ".chart")
    for keys, depth in [
        ((), 3),
        (["ArrowUp"] * 3, 702),
        (["ArrowRight"], 703),
        (["PageUp"], 853),
        (["End", "ArrowRight", "ArrowUp"], 1499),
        (["Home", "ArrowLeft"], 0),
        (["End", "ArrowDown"], 1200),
    ]:
        press(page, *keys)
        assert page.inner_text(".readout b") == layer_name(depth)
        assert page.get_attribute(".chart", "aria-valuetext").startswith(layer_name(depth))
    press(page, "Enter")
    assert listed(page) == (["outlier-range"], [1200])


def test_arrows_keep_to_the_tensors_that_a_filter_leaves(show):
    page = show(deep_model())
    page.keyboard.type("/77/")
    tab_to(page, ".chart")
    press(page, "ArrowRight")
    assert page.inner_text(".readout b") == layer_name(177)
