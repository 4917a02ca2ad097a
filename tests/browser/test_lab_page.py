"""Tests `lab.testing` against the server. test_static_site.py uses it on an exported site."""

import subprocess
import sys

import pytest

from lab.errors import LabError
from lab.testing import LabPage, PageError, serve_lab
from tests.examples import read_examples


def test_manual_example_passes(tmp_path):
    (tmp_path / "test_lab.py").write_text(read_examples("testing.md")[0])
    command = [sys.executable, "-m", "pytest", "-q", "test_lab.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "4 passed" in result.stdout, result.stdout


def test_url_without_lab_raises_with_status(browser, tmp_path):
    with serve_lab(tmp_path) as url, browser.new_page() as page:
        lab = LabPage(page, url)
        with pytest.raises(PageError, match=r"did not load .*status 404"):
            lab.train()
        with pytest.raises(LabError, match=r"inputs\[2\] is 'x'"):
            lab.record_demo("22x")


def test_serve_lab_rejects_missing_site(tmp_path):
    with pytest.raises(LabError, match="is not a directory"), serve_lab(tmp_path / "site"):
        pass
