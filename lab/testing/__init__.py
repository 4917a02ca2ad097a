"""Drives the lab's page with Playwright. It needs `pip install "skyline-lab[testing]"`."""

from lab.testing.browser import open_browser
from lab.testing.page import LabPage, PageError
from lab.testing.server import serve_lab

__all__ = ["LabPage", "PageError", "open_browser", "serve_lab"]
