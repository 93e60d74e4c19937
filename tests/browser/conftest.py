import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.fail("These tests need Debian's chromium; see .ci/browser.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
