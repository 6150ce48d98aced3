import pytest
from browser import chromium


@pytest.fixture(scope="session")
def tab():
    """Opening a tab takes longer than most tests do, so those with no options share this one."""
    with chromium() as browser:
        yield browser.new_page()


@pytest.fixture
def show(tab, tmp_path):
    """Opens a report's page. The test then also fails on a script's error or on a request."""
    faults, pages, path, size = [], [], tmp_path / "report.html", tab.viewport_size
    listeners = dict.fromkeys(
        ["pageerror", "console", "dialog"], lambda fault: faults.append(fault)
    )
    listeners["request"] = lambda sent: sent.url == path.as_uri() or faults.append(sent.url)

    def show(report, **options):
        report.write_html(path)
        page = tab.context.browser.new_page(**options) if options else tab
        if page not in pages:
            pages.append(page)
            for event, listener in listeners.items():
                page.on(event, listener)
        page.goto(path.as_uri())
        return page

    yield show
    for page in pages:
        if page is not tab:
            page.close()
            continue
        tab.mouse.move(0, 0)
        tab.set_viewport_size(size)
        tab.emulate_media(color_scheme="light")
        for event, listener in listeners.items():
            tab.remove_listener(event, listener)
    assert not faults
