import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import require_program

QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=30_000)


# Not for the session: Playwright keeps an event loop running, which would be in the way of asyncio tests.
@pytest.fixture(scope="module")
def browser():
    program = require_program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET_CHROMIUM)


@pytest.fixture
def page(browser):
    """Fails the test if a script fails, the page breaks its own policy, or a request leaves the machine."""
    faults = []
    with browser.new_context(viewport={"width": 1400, "height": 900}, color_scheme="light") as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
        page.on("console", lambda line: is_expected(line.text) or faults.append(line.text))
        yield page
    assert faults == []


def is_expected(logged):
    return (
        "Failed to load resource" in logged or "Failed to fetch" in logged or "willReadFrequently" in logged
    )
