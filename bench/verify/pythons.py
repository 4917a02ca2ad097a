"""Runs the tests on the newest Python. The peers' dependencies keep .python-version older."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from bench.figures import Figure
from bench.plan import Plan, log_progress
from bench.processes import ROOT

NEWEST_VERSION = "3.15"
_UV_COMMAND = (sys.executable, "-m", "uv", "--quiet")


def verify_newest_python(_: Plan) -> Iterator[Figure]:
    """Every test that needs no browser, on the newest Python, with the newest of each dependency.
    PYTEST_ADDOPTS can narrow the tests, or add workers.
    """
    with TemporaryDirectory() as directory:
        venv_path, results_path = Path(directory) / "venv", Path(directory) / "results.xml"
        log_progress(f"installing the lab's dependencies on Python {NEWEST_VERSION}")
        _run_command(*_UV_COMMAND, "venv", "--python", NEWEST_VERSION, venv_path)
        _run_command(
            *_UV_COMMAND,
            "pip",
            "install",
            "--python",
            venv_path,
            "-r",
            "pyproject.toml",
            "--extra=dev",
        )
        options = ("-q", f"--junitxml={results_path}", "--ignore=tests/browser")
        _run_command(venv_path / "bin" / "python", "-m", "pytest", *options, check=False)
        counts = ElementTree.parse(results_path).getroot()[0].attrib
    failed_count = int(counts["failures"]) + int(counts["errors"])
    passed_count = int(counts["tests"]) - failed_count - int(counts["skipped"])
    yield Figure("Tests that passed", "", [passed_count], min_target=1)
    yield Figure("Tests that failed", "", [failed_count], max_target=0)


def _run_command(*command: str | Path, check: bool = True) -> None:
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run(command, cwd=ROOT, env=environment, stdout=sys.stderr, check=check)
