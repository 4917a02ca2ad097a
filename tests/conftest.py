"""Fixtures that several parts of the suite share."""

import signal
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import settings

from lab.evaluation.suites import EvaluationSettings
from lab.formats.actor import Actor
from lab.formats.demo import verify_demo
from lab.games.catalogue import GAMES
from lab.games.skyline.solver import solve

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A suite started in the background inherits an ignored SIGINT, and so would the commands that
# tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def short_final_evaluation(monkeypatch):
    """End each run with 10 further held-out levels instead of 200, which dominate a short run.

    A worker process would not see this change, so runs also evaluate in the test's process.
    """
    short_protocol = partial(EvaluationSettings, wide=10)
    monkeypatch.setattr("lab.training.evaluation_jobs.EvaluationSettings", short_protocol)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture
def skip_figure_files(monkeypatch):
    """Omit a report's SVG and PDF files, which take half of its time. Its page keeps its charts."""
    monkeypatch.setattr("lab.experiments.report.figures.render_figure_files", lambda *_: {})


@pytest.fixture(scope="session")
def game():
    return GAMES["skyline"]


@pytest.fixture(scope="session")
def solved_demos(game):
    """The solver's demos of the first three districts."""
    return [
        verify_demo(game, level, game.inputs_of(level, bytes(solve(level))), {})
        for level in game.campaign()[:3]
    ]


@pytest.fixture(scope="session")
def observations(game):
    """150 compact observations from random play on cluttered levels."""
    rng, samples = np.random.default_rng(0), []
    environment = game.environment(game.limits)
    for seed in range(30):
        level = game.generate("training", seed, 1.0, "mixed")
        environment.reset(level, seed % level.starts)
        steps = [environment.step(action) for action in rng.choice([2, 5, 6, 7], 25)]
        samples += [observation for observation, _, _ in steps[::5]]
    return samples


@pytest.fixture(scope="session")
def random_actor(game):
    def make_actor(hidden=(48,), activation="tanh", frames=1, seed=0, **options):
        rng = np.random.default_rng(seed)
        layer_sizes = [frames * game.layout.dense_size, *hidden, len(game.actions)]
        layers = [
            (rng.normal(0, 0.2, (output_size, input_size)), rng.normal(0, 0.2, output_size))
            for input_size, output_size in pairwise(layer_sizes)
        ]
        layers = [(weight.astype("f4"), bias.astype("f4")) for weight, bias in layers]
        return Actor(game, layers, activation, frames, **options)

    return make_actor
