"""A real browser: the Chromium on PATH, driven by Playwright."""

import shutil

import pytest

from tests.support.needs import missing

_OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


@pytest.fixture(scope="module")
def browser():
    """For a module, not the session: Playwright keeps an event loop running, beside which no async test starts."""
    from playwright.sync_api import sync_playwright

    found = shutil.which("chromium") or shutil.which("chromium-browser")
    path = found or missing("Chromium", "apt-get install chromium")
    with sync_playwright() as playwright:
        running = playwright.chromium.launch(executable_path=path, args=_OFFLINE)
        yield running
        running.close()
