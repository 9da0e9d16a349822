import pytest

from dimfuse import view
from dimfuse._view.page import Page
from support.browser import Tab, chromium, find_chromium


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright", reason="the browser tests need Playwright")
    if find_chromium() is None:
        pytest.skip("the browser tests need Chromium on the PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, or that of a model. No test may leave a message in the console, or make a request."""
    tabs = []

    def opened(model, sizes=None, **options):
        path = tmp_path / f"{len(tabs)}.html"
        (model if isinstance(model, Page) else view(model, sizes, **options)).save(path)
        tabs.append(Tab(browser, path).wait())
        return tabs[-1]

    yield opened
    for tab in tabs:
        tab.settle()
        tab.page.close()
        assert tab.complaints == []
