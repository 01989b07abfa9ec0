"""The inspector in headless Chromium, against a real server."""

import os

import pytest
from playwright.sync_api import expect

from tests.support.browser import CHROMIUM, NO_CHROMIUM, chromium

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(NO_CHROMIUM)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Any test fails on a script error, a blocked resource, or a request to another origin."""
    page, faults, origins = browser.new_page(), [], set()
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: origins.add(request.url.split("/")[2]))
    yield page
    page.close()
    assert not faults
    assert len(origins) == 1
