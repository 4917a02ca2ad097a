"""Finds and launches a headless Chromium."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Playwright, sync_playwright

from lab.errors import LabError

_SYSTEM_NAMES = ("chromium", "google-chrome", "google-chrome-stable")


def find_chromium(playwright: Playwright) -> str | None:
    """Return the path of a Chromium on the PATH, or else of Playwright's, or None."""
    candidates = (*map(shutil.which, _SYSTEM_NAMES), playwright.chromium.executable_path)
    return next((path for path in candidates if path and Path(path).exists()), None)


@contextmanager
def open_browser(*flags: str) -> Iterator[Browser]:
    """Start a headless Chromium, yield its Playwright `Browser`, and close it on exit.

    Args:
        *flags: Additional command-line flags for Chromium.

    Raises:
        LabError: No Chromium is installed.
    """
    with sync_playwright() as playwright:
        path = find_chromium(playwright)
        if path is None:
            raise LabError("No Chromium was found. Install one with `playwright install chromium`.")
        with playwright.chromium.launch(executable_path=path, args=flags) as browser:
            yield browser
