import errno
import json
import os
import shutil

import pytest

from lab import api
from lab.errors import LabError
from lab.training.config import resolve_run_settings
from lab.training.loop import train_run
from lab.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("short_final_evaluation")

GAME_NAME = "gym:CartPole-v1"
SETTINGS = {"decisions": 64, "environments": 2, "horizon": 8, "validation_levels": 1}


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    api.train(GAME_NAME, directory := tmp_path_factory.mktemp("finished"), **SETTINGS)
    return directory


@pytest.fixture
def output_directory(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")


def raise_error(*_):
    raise LabError("Misspelt name.")


@pytest.mark.parametrize("hook_name", ["reward", "observe", "policy_loss", "callback"])
def test_failing_hook_leaves_previous_run(output_directory, finished_run, hook_name):
    with pytest.raises(LabError, match="Misspelt"):
        api.train(
            GAME_NAME, output_directory, overwrite=True, **{hook_name: raise_error}, **SETTINGS
        )
    assert read_files(output_directory) == read_files(finished_run)


def test_stop_before_first_iteration_leaves_previous_run(output_directory, finished_run):
    run = Trainer(resolve_run_settings({"game": GAME_NAME, "environments": 64, "horizon": 256}))
    assert not train_run(run, output_directory, lambda _: False, overwrite=True)
    assert read_files(output_directory) == read_files(finished_run)


def test_full_disk_leaves_previous_run(output_directory, finished_run, monkeypatch):
    def fail_sync(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fail_sync)
    with pytest.raises(OSError, match="No space"):
        api.train(GAME_NAME, output_directory, overwrite=True, **SETTINGS)
    assert read_files(output_directory) == read_files(finished_run)


@pytest.mark.parametrize("save_interval", [0, 1000])
def test_replacement_equals_new_run(output_directory, tmp_path, monkeypatch, save_interval):
    monkeypatch.setattr(
        "lab.training.callbacks.checkpointing._SAVE_INTERVAL_SECONDS", save_interval
    )
    api.train(GAME_NAME, output_directory, overwrite=True, seed=2, **SETTINGS)
    api.train(GAME_NAME, tmp_path / "new", seed=2, **SETTINGS)
    actual, expected = read_files(output_directory), read_files(tmp_path / "new")
    assert actual.keys() == expected.keys()
    assert actual["actor.safetensors"] == expected["actor.safetensors"]
    assert actual["metrics.jsonl"].count(b"\n") == expected["metrics.jsonl"].count(b"\n")
    assert json.loads(actual["run.json"])["settings"]["seed"] == 2
