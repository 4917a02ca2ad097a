"""PPO with a GRU: its recurrent states, its files, and a task that an MLP cannot learn."""

import struct
from random import Random

import numpy as np
import pytest

from lab import api
from lab.errors import LabError
from lab.evaluation.episodes import EpisodeSpec, run_episodes
from lab.evaluation.policies import ActorPolicy
from lab.formats.actor import Actor, read_actor
from lab.formats.model import write_model
from lab.formats.onnx import write_onnx
from lab.formats.safetensors import read_tensors, write_tensors
from lab.games.interface import RUNNING, TERMINATED, Limits
from lab.games.task import Task
from lab.layout import Layout
from lab.nn.inputs import dense_view
from lab.nn.network import Architecture, Network
from lab.training.checkpoints import resume_run, save_run
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer

SMALL_SETTINGS = {
    "environments": 4,
    "horizon": 48,
    "minibatch": 96,
    "levels": 5,
    "patience": 9,
    "memory": 6,
}


@pytest.fixture
def actor(game):
    network = Network(Architecture(game.layout, (12, 10), "relu", memory=6), [8])
    network.parameters[:] = np.random.default_rng(0).normal(0, 0.3, network.parameters.shape)
    return Actor.from_architecture(game, network.shape, network.export_head(0))


def finish_run(run, budget=10**6):
    while run.stage != "finished":
        assert run.advance(budget).update_samples <= budget
    return read_actor(run.serialise_actor())


def test_update_reproduces_rollout_recurrent_states():
    """At a learning rate of 0, a ratio other than 1 means a wrongly kept or reset state."""
    run = Trainer(
        resolve_run_settings(SMALL_SETTINGS | {"decisions": 700, "learning_rate": 0, "block": 64})
    )
    network = run.learner.network
    network.parameters[:] = run.rng.normal(0, 0.3, network.parameters.shape)
    network.input_layer.refresh_table()
    finish_run(run, 64)
    assert len(run.envs.recent.save()["return"]) > 10
    assert max(row["approx_kl"] for row in run.history.metrics.read_rows()) < 1e-7


def test_recurrent_run_resumes_exactly():
    settings = resolve_run_settings(SMALL_SETTINGS | {"decisions": 400, "epochs": 2, "block": 64})
    run = Trainer(settings)
    while run.stage != "finished":
        run.advance(50)
        run, _ = resume_run(save_run(run))
    assert write_model(finish_run(run)) == write_model(finish_run(Trainer(settings)))


def test_episode_state_is_independent_of_batch(actor, game):
    episodes = [EpisodeSpec(level) for level in game.campaign()[:3]]
    policy = ActorPolicy(actor)
    batched = run_episodes(game, policy, episodes)
    assert batched == [run_episodes(game, policy, [episode])[0] for episode in episodes]
    assert batched != run_episodes(game, ActorPolicy(actor.remove_gru()), episodes)


def test_onnx_model_propagates_recurrent_state(actor, game, observations):
    onnxruntime = pytest.importorskip("onnxruntime")
    session, policy = onnxruntime.InferenceSession(write_onnx(actor)), ActorPolicy(actor)
    expected_state, onnx_state = np.zeros((6, 30)), np.zeros((30, 6), np.float32)
    for step in range(5):
        observation_bytes = b"".join(observations[step::5])
        logits, expected_state = policy.forward(observation_bytes, expected_state)
        inputs = {"observation": dense_view(game.layout, observation_bytes), "state": onnx_state}
        onnx_logits, onnx_state = session.run(["logits", "next_state"], inputs)
        np.testing.assert_allclose(onnx_logits, logits.T, atol=1e-4)


def test_gru_file_uses_pytorch_names_and_is_validated(actor):
    tensors, metadata = read_tensors(write_model(actor), "It")
    assert (metadata["kind"], tensors["gru.weight_ih_l0"].shape) == ("gru", (18, 10))
    assert tensors["layers.2.weight"].shape == (8, 16)
    assert read_actor(write_model(actor)).architecture == actor.architecture
    for name, tensor in tensors.items():
        with pytest.raises(LabError, match="must"):
            read_actor(write_tensors(tensors | {name: tensor[:-1]}, metadata))


def test_adding_gru_preserves_logits(random_actor, observations):
    parent_actor, observation_bytes = random_actor(), b"".join(observations)
    run = Trainer(
        resolve_run_settings(SMALL_SETTINGS, parent_actor), parent=write_model(parent_actor)
    )
    state = np.ones((6, len(observations)))
    logits, _ = ActorPolicy(read_actor(run.serialise_actor())).forward(observation_bytes, state)
    assert run.stage == "training"
    np.testing.assert_allclose(logits, ActorPolicy(parent_actor).compute_logits(observation_bytes))


@pytest.mark.parametrize(
    ("overrides", "demo_count", "memory_size"),
    [({}, 0, 6), ({}, 1, 6), ({"memory": 0}, 0, 0), ({"learner": "dqn"}, 0, 0)],
)
def test_recurrent_actor_initialises_any_run(
    actor, solved_demos, overrides, demo_count, memory_size
):
    settings = {"decisions": 64, "levels": 5, "validation_levels": 2}
    settings |= {"clone_updates": 5} if demo_count else {}
    run = Trainer(
        resolve_run_settings(settings | overrides, actor),
        solved_demos[:demo_count],
        write_model(actor),
    )
    assert finish_run(run).architecture.memory == memory_size


class RecallEnvironment:
    """Shows a cue, and rewards the action that equals it four decisions later."""

    cleared, deaths, progress, fatalities = False, 0, 0.0, ()

    def reset(self, level, start=0):
        return self.restore(level, [0, Random(level.number).randrange(2)])

    def step(self, action):
        self.decisions += 1
        terminated = self.decisions == 5
        return (
            bytes(4),
            float(terminated and action == self.cue),
            TERMINATED if terminated else RUNNING,
        )

    def save(self):
        return [self.decisions, self.cue]

    def restore(self, level, saved):
        self.decisions, self.cue = saved
        return struct.pack("<f", 2 * self.cue - 1)


class RecallTask(Task):
    name, actions, layout = "recall", ("a", "b"), Layout(floats=("cue",))
    limits = Limits(deaths=1, stalled=5, decisions=5)

    def environment(self, limits):
        return RecallEnvironment()


@pytest.mark.parametrize(("memory_size", "min_return", "max_return"), [(0, 0.35, 0.65), (8, 1, 1)])
def test_recalling_cue_requires_memory(tmp_path, memory_size, min_return, max_return):
    report = api.train(RecallTask(), tmp_path, decisions=20_000, memory=memory_size, hidden=8)
    assert min_return <= report["results"][-1]["return"] <= max_return
