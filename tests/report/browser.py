"""Chromium from PATH, with its own use of the network switched off, and reading a page."""

import shutil
from contextlib import contextmanager

PHONE = {"viewport": {"width": 360, "height": 700}}

_QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
    if not path:
        raise FileNotFoundError("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def listed(page):
    """The codes of the findings, and the ids of the results."""
    ids = texts(page, "#results td:nth-child(2)")
    return texts(page, "summary .code"), [int(each) for each in ids]


def cell(page, title):
    return page.locator(f"#grid [title^='{title}:']")


def middle(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def is_in_view(locator):
    box = locator.bounding_box()
    return 0 <= box["y"] <= locator.page.viewport_size["height"] - box["height"]
