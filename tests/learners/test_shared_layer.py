"""With `shared_layer`, the actor and the critic have one first hidden layer."""

import numpy as np
import pytest

from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer

SETTINGS = {"environments": 4, "horizon": 8, "minibatch": 16, "levels": 3, "shared_layer": True}


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"hidden": "8,6", "memory": 4, "preconditioner": "soap"},
        {"network": "cnn"},
        {"game": "gym:Pendulum-v1", "normalise": False},
    ],
    ids=str,
)
def test_shared_layer_is_frozen_only_during_warm_up(overrides):
    settings = resolve_run_settings(SETTINGS | overrides | {"warm_up": 1})
    run = Trainer(settings, parent=Trainer(settings).serialise_actor())
    initial_layers = run.learner.model().layers
    for is_warm_up in (True, False):
        run.advance(10**6)
        actor_layers, critic_layers = map(run.learner.network.export_head, (0, 1))
        np.testing.assert_array_equal(actor_layers[0][0], critic_layers[0][0])
        for (weight, _), (initial_weight, _) in zip(actor_layers, initial_layers, strict=True):
            assert (weight == initial_weight).all() == is_warm_up
