import pytest

from lab.apps.cli import main
from tests.apps.cli.conftest import skyline, use_temporary_directory  # noqa: F401
from tests.experiments.sweeps import STUDY


@pytest.fixture(scope="session")
def finished_sweep(tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    (directory / "study.toml").write_text(STUDY)
    assert main(["sweep", str(directory / "study.toml"), "--out", str(directory / "runs")]) == 0
    return directory / "runs"
