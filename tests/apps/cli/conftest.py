import pytest

from lab.apps.cli import main


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def skyline(capsys):
    """A function that runs a command in this process, and returns its exit status and output."""

    def run_command(command, *extra_arguments):
        exit_code = main([*command.split(), *extra_arguments])
        stdout, stderr = capsys.readouterr()
        return exit_code, stdout + stderr

    return run_command
