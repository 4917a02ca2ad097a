"""Weight averaging changes the exported actor, and nothing else."""

import numpy as np
import pytest

from lab.errors import LabError
from lab.formats.checkpoint import read_checkpoint, write_checkpoint
from lab.training.checkpoints import resume_run, save_run
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer

SETTINGS = {"environments": 4, "horizon": 8, "minibatch": 16, "levels": 3, "decisions": 192}


def make_run(**overrides):
    return Trainer(resolve_run_settings(SETTINGS | overrides))


def collect_output_weights(run):
    """Finish `run`, and return the exported actor's last weight matrix after each iteration."""
    weights = []
    while run.stage != "finished":
        run.advance(10**6)
        weights.append(run.learner.model().layers[-1][0])
    return np.array(weights)


@pytest.mark.parametrize(
    ("averaging", "coefficients"),
    [(1, [1, 1, 1, 1, 1, 1]), (0.5, [0, 1, 2, 3, 4, 5]), (0.1, [0, 0, 0, 0, 0, 1])],
)
def test_exported_actor_is_weighted_mean_of_iterates(averaging, coefficients):
    expected = np.average(collect_output_weights(make_run(averaging=0)), 0, coefficients)
    actual = collect_output_weights(make_run(averaging=averaging))[-1]
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(
    "overrides",
    [{}, {"memory": 4, "shards": 2}, {"network": "cnn"}, {"game": "gym:Pendulum-v1"}],
    ids=str,
)
def test_average_resumes_exactly_within_iteration(overrides):
    run = make_run(averaging=0.5, **overrides)
    while run.decisions < 110:
        run.advance(1)
    resumed_run, _ = resume_run(save_run(run))
    np.testing.assert_array_equal(collect_output_weights(resumed_run), collect_output_weights(run))


def test_resume_rejects_checkpoint_without_average():
    state = read_checkpoint(save_run(make_run(averaging=0.5)))
    del state["learner"]["average_parameters"]
    with pytest.raises(LabError):
        resume_run(write_checkpoint(state))
