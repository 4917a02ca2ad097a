"""Minari datasets are written and read, with the real library as the oracle."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest

from lab import api
from lab.apps.cli import main
from lab.errors import LabError
from lab.formats import dataset
from lab.formats.demo import write_demo
from lab.formats.demonstrations import read_demonstration, write_demonstration
from lab.games.catalogue import GAMES
from lab.learners.cloning.config import CloningSettings
from lab.learners.cloning.labels import label_demo
from tests.examples import read_examples, run_example

FIXTURES = Path(__file__).parent.parent / "fixtures"
COLLECTED_DATASET = FIXTURES / "minari/cartpole-v0"
"""Recorded by Minari's DataCollector. See make.py beside it."""
CARTPOLE = "gym:CartPole-v1"


def copy_with_metadata(directory, **changes):
    data_path = shutil.copytree(COLLECTED_DATASET / "data", directory / "data")
    metadata = json.loads((data_path / "metadata.json").read_text()) | changes
    metadata = {key: value for key, value in metadata.items() if value is not None}
    (data_path / "metadata.json").write_text(json.dumps(metadata))
    return data_path


def assert_episodes_replay(minari_dataset):
    """Step the environment that Minari recovers, and compare every field."""
    env = minari_dataset.recover_environment()
    all_metadata = minari_dataset.storage.get_episode_metadata(minari_dataset.episode_indices)
    for episode, metadata in zip(minari_dataset, list(all_metadata), strict=True):
        seed = metadata.get("seed")
        options = {"level": metadata["level_name"]} if seed is None else None
        first_observation, _ = env.reset(seed=seed, options=options)
        observations, rewards, *flags, _ = zip(*map(env.step, episode.actions), strict=True)
        assert np.array_equal(episode.observations, [first_observation, *observations])
        assert episode.rewards == pytest.approx(rewards)
        assert np.array_equal([episode.terminations, episode.truncations], flags)


@pytest.mark.parametrize(
    ("source", "game"), [("robust", ""), ("random", ""), (lambda _: [3.0], "gym:Pendulum-v1")]
)
def test_written_episodes_replay_in_recovered_environment(tmp_path, source, game):
    path = api.export_dataset(source, tmp_path / "out", game, episodes=3, sticky=0.25)
    minari_dataset = minari.MinariDataset(path / "data")
    assert minari_dataset.total_episodes == 3
    assert_episodes_replay(minari_dataset)


def test_command_writes_dataset_that_minari_loads_by_id(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    monkeypatch.setattr(dataset, "_EPISODES_PER_WRITE", 2)
    arguments = ["dataset", "hold-right", "--episodes", "5", "--out", str(tmp_path / "right-v0")]
    assert main(arguments) == 0
    minari_dataset = minari.load_dataset("right-v0")
    assert f"5 episodes ({minari_dataset.total_steps:,} steps)" in capsys.readouterr().out
    all_metadata = list(minari_dataset.storage.get_episode_metadata(range(5)))
    assert len({metadata["level_text"] for metadata in all_metadata}) == 5
    assert not any(metadata["is_success"] for metadata in all_metadata)
    assert main(arguments) == 1
    assert "already exists" in capsys.readouterr().err


@pytest.mark.parametrize("model", ["robust", "flappy"])
def test_dataset_of_model_demo_equals_dataset_of_model(tmp_path, model):
    assert main(["record", model, "--levels", "training-0", "--out", str(tmp_path / "demos")]) == 0
    demo_path = api.export_dataset(tmp_path / "demos", tmp_path / "of-demo")
    model_path = api.export_dataset(model, tmp_path / "of-model", episodes=1, levels="training-0")
    [actual], [expected] = (minari.MinariDataset(path / "data") for path in (demo_path, model_path))
    assert np.array_equal(actual.observations, expected.observations)
    assert np.array_equal(actual.actions, expected.actions)
    assert actual.rewards == pytest.approx(expected.rewards)


def test_dataset_of_correction_has_only_teacher_decisions(tmp_path):
    path = api.export_dataset(FIXTURES / "0.5.0/correction.json", tmp_path / "data-v0")
    # The teacher played ticks 80 to 144, at 4 ticks per decision.
    assert minari.MinariDataset(path / "data").total_steps == 16


@pytest.mark.parametrize("teacher_finishes", [False, True])
def test_dataset_of_assisted_demo_has_samples_that_cloning_imitates(
    tmp_path, solved_demos, teacher_finishes
):
    demo = solved_demos[0]
    teacher_ticks = (10, 21), (22, 30), (60, len(demo.inputs) if teacher_finishes else 90)
    demo = replace(demo, metadata={"source": "assisted"}, teacher_ticks=teacher_ticks)
    (tmp_path / "demo.json").write_bytes(write_demo(demo))
    path = api.export_dataset(tmp_path / "demo.json", tmp_path / "data-v0")
    trajectories = dataset.read_dataset(path / "data", demo.game)
    expected = label_demo(demo, CloningSettings(projection="intent")).subsample_decisions(1)
    assert [item.terminated for item in trajectories] == [False, teacher_finishes]
    assert [action for item in trajectories for action in item.actions] == expected.actions
    assert expected.observations == [
        observation
        for item in trajectories
        for observation in item.decode_observations(demo.game)[:-1]
    ]


def test_episode_count_is_rejected_for_demos(tmp_path, solved_demos):
    (tmp_path / "demo.json").write_bytes(write_demo(solved_demos[0]))
    with pytest.raises(LabError, match="episodes has no effect"):
        api.export_dataset(tmp_path, tmp_path / "out", episodes=5)


def test_failed_export_leaves_no_data(tmp_path):
    with pytest.raises(LabError, match="not an action"):
        api.export_dataset(lambda _: 7, tmp_path, CARTPOLE)
    assert not list(tmp_path.iterdir())


def test_collected_dataset_is_read_exactly_without_levels():
    game = GAMES[CARTPOLE]
    trajectories = dataset.read_dataset(COLLECTED_DATASET / "data", game)
    episodes = minari.MinariDataset(COLLECTED_DATASET / "data")
    for trajectory, episode in zip(trajectories, episodes, strict=True):
        assert b"".join(trajectory.decode_observations(game)) == episode.observations.tobytes()
        assert trajectory.actions == episode.actions.tolist()
        assert trajectory.rewards == episode.rewards.tolist()
        assert (trajectory.terminated, trajectory.level) == (episode.terminations[-1], None)


def test_large_dataset_is_limited_to_max_decisions(monkeypatch):
    monkeypatch.setattr(dataset, "MAX_DECISIONS", 130)
    trajectories = dataset.read_dataset(COLLECTED_DATASET / "data", GAMES[CARTPOLE])
    assert sorted(len(trajectory.actions) for trajectory in trajectories) == [30, 100]


@pytest.mark.parametrize("env_id", ["Acrobot-v1", "Pendulum-v1"])
def test_mismatched_spaces_are_rejected_with_both_named(env_id):
    with pytest.raises(LabError) as raised:
        dataset.read_dataset(COLLECTED_DATASET / "data", GAMES[f"gym:{env_id}"])
    for env in map(gymnasium.make, ["CartPole-v1", env_id]):
        assert str(env.observation_space) in str(raised.value)
        assert str(env.action_space) in str(raised.value)


def test_env_spec_is_never_imported(tmp_path, monkeypatch):
    (tmp_path / "named_in_dataset.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    env_spec = gymnasium.envs.registration.EnvSpec("Named-v0", "named_in_dataset:Env").to_json()
    complete_path = copy_with_metadata(tmp_path / "complete", env_spec=env_spec)
    assert len(dataset.read_dataset(complete_path, GAMES[CARTPOLE])) == 3
    spaceless_path = copy_with_metadata(tmp_path / "bare", env_spec=env_spec, action_space=None)
    with pytest.raises(LabError, match="does not store its observation_space and action_space"):
        dataset.read_dataset(spaceless_path, GAMES[CARTPOLE])
    assert "named_in_dataset" not in sys.modules


@pytest.mark.parametrize(
    "changes",
    [{"total_episodes": 4}, {"total_episodes": 0}, {"data_format": "os"}, {"action_space": "{}"}],
)
def test_damaged_dataset_is_rejected_by_name(tmp_path, changes):
    with pytest.raises(LabError, match="The Minari dataset"):
        dataset.read_dataset(copy_with_metadata(tmp_path, **changes), GAMES[CARTPOLE])


def test_stored_trajectory_opens_unchanged():
    file_bytes = (FIXTURES / "0.5.0/trajectory.json").read_bytes()
    trajectory = read_demonstration(file_bytes)
    assert len(trajectory.decode_observations(GAMES[CARTPOLE])) == 101
    assert write_demonstration(trajectory) == file_bytes


def test_manual_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_example(read_examples("datasets.md")[0])["dataset"].total_episodes == 3
