"""Tests the terminal under kills, signals, full disks and closed pipes."""

import errno
import os
import signal
import subprocess
import sys
from unittest.mock import Mock

import pytest

from lab.apps.cli import main
from lab.errors import LabError
from lab.formats.files import lock_directory
from lab.training.checkpoints import resume_run, save_run
from lab.training.loop import train_run
from lab.training.run_directory import read_checkpoint_file
from tests.fixtures.make import make_started_run

# This script kills itself after writing its Nth file, before renaming it.
KILL_DURING_SAVE_SCRIPT = """
import itertools, os, pathlib, signal, sys
from lab.training.loop import train_run
from tests.fixtures.make import make_started_run
saves = itertools.count(1)
os.fsync = lambda _: next(saves) == int(sys.argv[2]) and os.kill(os.getpid(), signal.SIGKILL)
train_run(make_started_run("ppo"), pathlib.Path(sys.argv[1]), lambda row: not row)
"""


def train_to_end(run):
    while run.stage != "finished":
        run.advance(10**6)
    return run.serialise_actor()


def request_stop(_):
    return False


@pytest.mark.parametrize(
    ("file_number", "has_checkpoint"), [(2, False), (4, True), (10, True), (12, True)]
)
def test_kill_during_save_leaves_run_resumable(tmp_path, file_number, has_checkpoint):
    process = subprocess.run(
        [sys.executable, "-c", KILL_DURING_SAVE_SCRIPT, tmp_path, str(file_number)]
    )
    assert process.returncode == -signal.SIGKILL
    run = (
        resume_run(read_checkpoint_file(tmp_path))[0] if has_checkpoint else make_started_run("ppo")
    )
    train_run(run, tmp_path, request_stop)
    assert (tmp_path / "metrics.jsonl").read_bytes() == run.history.metrics.read_bytes()
    assert train_to_end(run) == train_to_end(make_started_run("ppo"))


def test_full_disk_is_reported_and_preserves_files(tmp_path, monkeypatch, capsys):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    train_run(make_started_run("ppo"), tmp_path, request_stop)
    files_before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    assert main(["train", "--resume", str(tmp_path)]) == 1
    assert f"{tmp_path}: No space left" in (stderr := capsys.readouterr().err)
    assert "--resume" in stderr
    files_after = {path: path.read_bytes() for path in tmp_path.iterdir()}
    metrics_path = tmp_path / "metrics.jsonl"
    assert files_after.pop(metrics_path).startswith(
        files_before.pop(metrics_path)
    )  # It grows between saves.
    assert files_after == files_before


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_is_deferred_until_checkpoint(tmp_path, signum):
    run = make_started_run("ppo")
    original_step = run.envs.step_without_reset
    run.envs.step_without_reset = lambda *args: (signal.raise_signal(signum), original_step(*args))[
        1
    ]
    previous_handler = signal.signal(signum, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            train_run(run, tmp_path)
    finally:
        signal.signal(signum, previous_handler)
    resumed_run = resume_run(read_checkpoint_file(tmp_path))[0]
    assert make_started_run("ppo").decisions < resumed_run.decisions == run.decisions < 48
    assert train_to_end(resumed_run) == train_to_end(make_started_run("ppo"))


@pytest.mark.parametrize("error", [ZeroDivisionError, LabError("The task failed.")])
def test_training_exception_propagates_and_preserves_checkpoint(tmp_path, error):
    run = resume_run(save_run(make_started_run("ppo")))[0]
    run.envs._record_episode = run.learner.network.backward = Mock(side_effect=error)
    with pytest.raises((ZeroDivisionError, LabError)) as raised:
        train_run(run, tmp_path)
    assert "damaged" not in str(raised.value)
    assert train_to_end(resume_run(read_checkpoint_file(tmp_path))[0]) == train_to_end(
        make_started_run("ppo")
    )


def test_user_code_error_on_resume_propagates(monkeypatch):
    checkpoint = save_run(make_started_run("ppo"))
    monkeypatch.setattr(
        "lab.games.skyline.environment.SkylineEnvironment.restore", lambda *_: 1 / 0
    )
    with pytest.raises(ZeroDivisionError):
        resume_run(checkpoint)


def test_locked_directory_rejects_second_run(tmp_path):
    with lock_directory(tmp_path, "training"), pytest.raises(LabError, match="Another training"):
        train_run(make_started_run("ppo"), tmp_path)


def test_closed_pipe_exits_silently():
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    command = [sys.executable, "-m", "lab.apps.cli", "levels", "draw", "district-01"]
    process = subprocess.run(command, stdout=write_fd, stderr=subprocess.PIPE)
    os.close(write_fd)
    assert (process.returncode, process.stderr) == (141, b"")
