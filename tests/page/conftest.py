"""One real browser for all the page's tests."""

import itertools

import pytest
from playwright.sync_api import sync_playwright

from tests.support.command import need

SCREENS = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 844}}
_VISITS = itertools.count()


@pytest.fixture(scope="module")
def tabs():
    """A tab for each screen, of which the phone's takes touches."""
    chromium = need("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield {
            name: browser.new_page(viewport=size, has_touch=name == "phone")
            for name, size in SCREENS.items()
        }
        browser.close()


@pytest.fixture
def visit(tabs):
    """Opens a page afresh. The test fails if the page reports an error or fetches anything."""
    problems = []

    def note_request(request):
        if not request.is_navigation_request():
            problems.append(request.url)

    listeners = {
        "pageerror": lambda error: problems.append(str(error)),
        "console": lambda message: problems.append(message.text),
        "request": note_request,
    }

    def open_page(path, screen="desktop", fragment=""):
        # With no new query, a browser would only scroll within a page that it already shows.
        tabs[screen].goto(f"{path.as_uri()}?{next(_VISITS)}{fragment}")
        return tabs[screen]

    for tab in tabs.values():
        for event, listener in listeners.items():
            tab.on(event, listener)
    yield open_page
    for tab in tabs.values():
        for event, listener in listeners.items():
            tab.remove_listener(event, listener)
    assert problems == []
