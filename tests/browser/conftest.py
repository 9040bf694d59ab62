import shutil

import pytest
from django.conf import settings
from django.db import connections
from playwright.sync_api import expect, sync_playwright

from tests.browser.checks import PageChecks

# The first draws no window around a page, and so takes half the time.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="package")
def browser():
    chromium = next(filter(None, map(shutil.which, PROGRAMS)))
    expect.set_options(timeout=30_000)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright runs an event loop on this thread, which Django takes for an async view.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield playwright.chromium.launch(executable_path=chromium)
        connections.close_all()


@pytest.fixture(autouse=True)
def checks(browser, monkeypatch):
    """Every page of every test is checked, however the test opens it."""
    checks, new_context = PageChecks(), browser.new_context
    monkeypatch.setattr(browser, "new_context", lambda **options: checks.watch(new_context(**options)))
    yield checks
    for context in browser.contexts:
        context.close()
    assert not (faults := checks.take_faults()), "\n".join(map(str, faults))


@pytest.fixture
def visit(live_server, desk, signed_in, browser, checks):
    """Opens a page as a role."""

    def open_page(role, path, name=None, **options):
        context = browser.new_context(base_url=live_server.url, **{"timezone_id": "UTC", **options})
        session = signed_in(role, name).cookies[settings.SESSION_COOKIE_NAME]
        context.add_cookies([{"name": session.key, "value": session.value, "url": live_server.url}])
        page = context.new_page()
        page.goto(path)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    checks.check_links()  # while the database still has the users
