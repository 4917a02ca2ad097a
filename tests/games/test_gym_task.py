import json
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from lab import api
from lab.apps.cli import main
from lab.errors import LabError
from lab.formats.actor import read_actor
from lab.formats.safetensors import read_tensors, write_tensors
from lab.games.catalogue import GAMES
from lab.games.gymnasium_adapter import make_factory_task
from lab.training.config import resolve_run_settings
from lab.training.loop import train_run
from lab.training.trainer import Trainer

CARTPOLE = "gym:CartPole-v1"
SHORT_RUN = {"decisions": 4096, "validate_every": 1024, "validation_levels": 5}


class Signal(gymnasium.Env):
    """Rewards the action that is encoded by a small change in a large feature."""

    def __init__(self, actions=None, observations=None):
        self.action_space = spaces.Discrete(2, start=5) if actions is None else actions
        self.observation_space = observations or spaces.Box(0, 200, (2, 2), np.float64)
        self.received = []

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.target = int(self.np_random.integers(2))
        self.observation = np.array([[7, 7], [100 + self.target / 10, 7]])
        return self.observation, {}

    def step(self, action):
        self.received.append(action)
        return self.observation, float(np.all(action == 5 + self.target)), True, False, {}


@pytest.mark.parametrize(
    ("space", "action_count"),
    [
        (spaces.Discrete(3, start=-1), 3),
        (spaces.MultiDiscrete([[2, 3], [1, 2]], start=[[0, -1], [4, 1]]), 12),
        (spaces.MultiBinary([2, 2]), 16),
    ],
)
def test_actions_enumerate_discrete_space(space, action_count):
    envs = []
    game = make_factory_task(lambda: envs.append(Signal(space)) or envs[-1])
    environment = game.environment(game.limits)
    for action in range(len(game.actions)):
        environment.reset(game.generate("training", 0, 0, ""))
        environment.step(action)
    assert all(action in space for action in envs[-1].received)
    assert len({str(action) for action in envs[-1].received}) == action_count == len(game.actions)


@pytest.mark.parametrize(
    ("game", "cause"),
    [
        (lambda: Signal(spaces.Tuple([spaces.Discrete(2)])), "Tuple actions"),
        (lambda: Signal(None, spaces.Sequence(spaces.Discrete(2))), "Sequence observations"),
        (lambda: Signal(None, spaces.Text(4)), "Text observations"),
        ("gym:CartPole", "no task 'CartPole'"),
        ("pong", "no game 'pong'"),
        (lambda: Signal(spaces.MultiBinary(40)), "2 to 256"),
        (lambda: Signal(None, spaces.Box(0, 1, (210, 160, 3))), "100,800 values"),
        (lambda env=Signal(): env, "new environment"),  # noqa: B008
    ],
)
def test_unsupported_task_is_rejected_with_cause(game, cause, tmp_path):
    with pytest.raises(LabError, match=cause):
        api.train(game, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_taxi_computes_action_mask_from_observation():
    observation, info = gymnasium.make("Taxi-v4").reset(seed=0)
    mask = GAMES["gym:Taxi-v4"].compute_action_mask(observation)
    assert mask.tolist() == info["action_mask"].tolist()
    assert GAMES[CARTPOLE].compute_action_mask is None


def test_model_file_cannot_import_module(tmp_path, monkeypatch):
    (tmp_path / "named_by_a_file.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    tensors, metadata = read_tensors(
        Trainer(resolve_run_settings({"game": CARTPOLE})).serialise_actor(), "It"
    )
    with pytest.raises(LabError, match="no task"):
        read_actor(write_tensors(tensors, metadata | {"game": "gym:named_by_a_file:CartPole-v1"}))
    assert "named_by_a_file" not in sys.modules


def test_reported_returns_match_gymnasium_rollout_of_actor_file(tmp_path):
    report = api.train(CARTPOLE, tmp_path, normalise=True, **SHORT_RUN)
    *hidden_layers, output_layer = read_actor((tmp_path / "actor.safetensors").read_bytes()).layers
    environment = gymnasium.make("CartPole-v1")
    for level, row in zip(report["suites"][1]["levels"], report["rows"], strict=False):
        observation, episode_return, done = (
            environment.reset(seed=int(level["text"].split()[1]))[0],
            0,
            False,
        )
        while not done:
            for weight, bias in hidden_layers:
                observation = np.tanh(weight @ observation.astype(float) + bias)
            observation, reward, *done_flags, _ = environment.step(
                int((output_layer[0] @ observation + output_layer[1]).argmax())
            )
            episode_return, done = episode_return + reward, any(done_flags)
        assert row["return"] == episode_return
    assert report["verdict"].endswith("on 200 seeds that it has not trained on.")
    summary = json.loads((tmp_path / "run.json").read_text())
    returns = [
        evaluation["return"]
        for evaluation in summary["checks"]
        if evaluation["kind"] == "validation"
    ]
    assert summary["best"]["return"] == max(returns) > min(returns)


def test_normalisation_learns_weak_signal_and_survives_warm_start(tmp_path):
    def train_and_get_return(run_name, **settings):
        return api.train(Signal, tmp_path / run_name, **SHORT_RUN | settings)["results"][-1][
            "return"
        ]

    assert train_and_get_return("raw", normalise=False) < 0.7
    assert train_and_get_return("scaled", frames=2) == 1
    assert (
        train_and_get_return("on", init=tmp_path / "scaled", learning_rate=0, decisions=16, seed=2)
        == 1
    )
    with pytest.raises(LabError, match="created by a factory"):
        api.evaluate(tmp_path / "scaled")
    with pytest.raises(LabError, match="is for skyline, not gym:factory"):
        api.evaluate("robust", Signal)


@pytest.mark.usefixtures("short_final_evaluation")
def test_stopped_run_resumes_exactly_without_duplicate_log_rows(tmp_path, capsys):
    settings = SHORT_RUN | {"normalise": True}
    api.train(CARTPOLE, tmp_path / "uninterrupted", **settings)
    run, output_directory = (
        Trainer(resolve_run_settings(settings | {"game": CARTPOLE})),
        tmp_path / "resumed",
    )
    assert not train_run(run, output_directory, lambda _: run.iteration < 2, tensorboard=True)
    api.resume(output_directory, tensorboard=True)
    actors = [
        (tmp_path / name / "actor.safetensors").read_bytes()
        for name in ("uninterrupted", "resumed")
    ]
    assert actors[0] == actors[1]

    events = EventAccumulator(
        str(next((output_directory / "tensorboard").iterdir())), {"tensors": 0}
    ).Reload()
    rows = [
        json.loads(line) for line in (output_directory / "metrics.jsonl").read_text().splitlines()
    ]
    tags = set(events.Tags()["tensors"])
    assert {"settings", "validation/return"} <= tags
    assert not {"validation/clears", "validation/clear_rate"} & tags
    scalars = events.Tensors("training/return")
    assert [event.step for event in scalars] == [row["decisions"] for row in rows]
    values = [make_ndarray(event.tensor_proto).item() for event in scalars]
    assert values == pytest.approx([row["return"] for row in rows])
    assert len(events.Tensors("validation/return")) == 4

    assert main(["eval", str(output_directory), "--wide", "5"]) == 0
    output = capsys.readouterr().out
    assert output.startswith("Mean return")
    assert "clear" not in output
