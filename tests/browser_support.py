"""Opens a report in Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def open_report(path, image_count):
    """Yield the page at `path`. Assert that its images render, and that it has no script and makes no request."""
    assert "<script" not in path.read_text()
    browser = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * image_count
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        yield page
