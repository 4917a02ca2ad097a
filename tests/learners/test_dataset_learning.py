"""Cloning and DQN learn from the episodes of a Minari dataset."""

import json
from functools import partial
from pathlib import Path

import autograd
import autograd.numpy as anp
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from lab import api
from lab.evaluation.contamination import classify_exposure
from lab.evaluation.suites import EvaluationSettings
from lab.formats.model_types import read_model
from lab.learners.cloning.continuous import compute_gaussian_cross_entropy
from lab.training.checkpoints import resume_run, save_run
from lab.training.start import create_run

COLLECTED_DATASET = Path(__file__).parent.parent / "fixtures/minari/cartpole-v0"
CARTPOLE = "gym:CartPole-v1"


@pytest.fixture(autouse=True)
def shorten_protocol(monkeypatch):
    short_protocol = partial(EvaluationSettings, wide=5, episodes=1)
    monkeypatch.setattr("lab.training.evaluation_jobs.EvaluationSettings", short_protocol)


class CueEnv(gymnasium.Env):
    """Shows one cue in an image and another in a tuple. The reward is for repeating both."""

    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (32, 32, 3), np.uint8),
        mission=spaces.Text(5),
        pair=spaces.Tuple([spaces.Discrete(2, start=3), spaces.Box(-1, 1, (2,), np.float64)]),
    )
    action_space = spaces.MultiDiscrete([2, 2])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.observe(), {}

    def observe(self):
        self.cues = self.np_random.integers(2, size=2)
        image = np.zeros((32, 32, 3), np.uint8)
        image[:6, :6, self.cues[0]] = 255
        return {"image": image, "mission": "go", "pair": (3 + self.cues[1], np.zeros(2))}

    def step(self, action):
        reward = float((action == self.cues).all())
        self.step_count += 1
        return self.observe(), reward, self.step_count == 8, False, {}


def read_cues(observation):
    return np.array([observation["image"][0, 0, 1] > 0, observation["pair"][0] - 3])


def finish_learning(run):
    while not run.learner.finished:
        run.advance(10_000)
    return run.serialise_actor()


def test_gaussian_cross_entropy_matches_quadrature_and_autograd():
    rng = np.random.default_rng(0)
    outputs, targets = rng.normal(size=(4, 5)), rng.uniform(0.1, 1, (4, 5))
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)

    def integrate_loss(outputs):
        actions = targets[:2] + targets[2:] * nodes[:, None, None]
        z_scores = (actions - outputs[:2]) / anp.exp(outputs[2:])
        losses = z_scores**2 / 2 + outputs[2:] + np.log(2 * np.pi) / 2
        return anp.sum(weights[:, None, None] * losses) / weights.sum()

    loss, gradient = compute_gaussian_cross_entropy(outputs, targets)
    assert loss == pytest.approx(integrate_loss(outputs))
    assert gradient == pytest.approx(autograd.grad(integrate_loss)(outputs))


def test_clone_imitates_continuous_actions(tmp_path):
    def push(observation):
        return [0.5 + observation[1]]

    game = "gym:Pendulum-v1"
    demos = api.export_dataset(push, tmp_path / "data-v0", game, episodes=4)
    settings = {"game": game, "decisions": 0, "clone_updates": 400, "hold_back": 0}
    (tmp_path / "clone").write_bytes(finish_learning(create_run(settings, demos, None, None)))
    clone, env = api.load(tmp_path / "clone"), gymnasium.make("Pendulum-v1")
    observations = [env.reset(seed=seed)[0] for seed in range(20)]
    assert np.mean([abs(clone(view) - push(view)) for view in observations]) < 0.15


@pytest.mark.parametrize("observe", [None, read_cues])
def test_clone_reads_nested_observation_with_image(tmp_path, observe):
    demos = api.export_dataset(read_cues, tmp_path / "data-v0", CueEnv, episodes=8)
    settings = {"decisions": 0, "clone_updates": 100, "clone_batch": 16, "hold_back": 0}
    report = api.train(CueEnv, tmp_path / "run", demos=demos, observe=observe, **settings)
    assert report["results"][-1]["return"] == 8


def test_levels_are_seen_for_lab_dataset_and_unknown_for_other(tmp_path):
    lab_dataset = api.export_dataset(lambda _: 0, tmp_path / "data-v0", CARTPOLE, episodes=2)
    settings = {"game": CARTPOLE, "decisions": 0, "clone_updates": 1, "normalise": False}
    for demos, expected in [
        (lab_dataset, ["seen", "unseen"]),
        (COLLECTED_DATASET, ["unknown"] * 2),
    ]:
        model = read_model(finish_learning(create_run(settings, demos, None, None)))
        levels = [model.game.generate(split, 1, 0, "") for split in ("training", "held-out")]
        assert [classify_exposure(model, level) for level in levels] == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"clone_updates": 40, "frames": 2, "memory": 8, "decisions": 1},
        {"learner": "dqn", "pretraining": 40, "frames": 2, "decisions": 300},
    ],
    ids=["ppo", "dqn"],
)
def test_run_with_dataset_resumes_exactly(settings):
    run = create_run({"game": CARTPOLE, **settings}, COLLECTED_DATASET, None, None)
    for _ in range(20):
        run.advance(64)
    resumed_run, _ = resume_run(save_run(run))
    assert finish_learning(resumed_run) == finish_learning(run)


@pytest.mark.parametrize(("reward_weights", "has_outcome"), [("", True), ("reward=2", False)])
def test_dqn_uses_rewards_of_dataset_unless_they_are_shaped(reward_weights, has_outcome):
    settings = {"game": CARTPOLE, "learner": "dqn", "reward_weights": reward_weights}
    demo_buffer = create_run(settings, COLLECTED_DATASET, None, None).learner.state.demo_buffer
    demo_buffer.load_next_demo()
    transitions = demo_buffer.replay_buffer.get_transitions(np.arange(100))
    assert set(transitions.has_outcome) == set(transitions.returns > 0) == {has_outcome}


@pytest.mark.parametrize("learner_settings", [{"clone_updates": 5}, {"learner": "dqn"}])
def test_skyline_run_learns_from_failed_episodes(tmp_path, learner_settings):
    demos = api.export_dataset("hold-right", tmp_path / "data-v0", episodes=2)
    run = create_run({"decisions": 0, **learner_settings}, demos, None, None)
    for _ in range(10):
        run.advance(64)
    assert len(read_model(run.serialise_actor()).seen_levels.fingerprints) == 2


def test_sweep_takes_first_episodes_of_dataset_and_reports(tmp_path):
    settings = {"game": CARTPOLE, "decisions": 0, "clone_updates": 5, "demos": "cartpole-v0"}
    plan = {"seeds": [1], "settings": settings, "grid": {"demo_count": [1, 3]}}
    api.sweep(plan, tmp_path / "sweep", inputs=COLLECTED_DATASET.parent)
    summaries = [path.read_text() for path in sorted(tmp_path.glob("sweep/**/run.json"))]
    assert [json.loads(text)["cloning"]["demos"] for text in summaries] == [1, 3]
    api.report(tmp_path / "sweep", out=tmp_path / "report", wide=5, episodes=1)
    assert "unknown" in (tmp_path / "report/runs.csv").read_text()
