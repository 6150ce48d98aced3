import pytest
from browser import chromium


@pytest.fixture(scope="session")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report's page. The test then also fails on a script's error or on a request."""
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
