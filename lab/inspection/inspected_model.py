"""A model to inspect, with the learner name and the critic that only its checkpoint stores."""

from typing import NamedTuple

import numpy as np

from lab.formats.actor import Actor
from lab.formats.model import Model
from lab.formats.model_types import read_model
from lab.inspection.network_graphs import MlpGraph
from lab.training.checkpoints import read_networks


class InspectedModel(NamedTuple):
    model: Model
    learner: str | None = None
    critic: MlpGraph | None = None
    """Outputs the expected discounted return, in the game's reward units."""


def inspect_run(checkpoint: bytes, source_name: str) -> InspectedModel:
    """Read the networks of `checkpoint`, and fold any input normalisation into the critic."""
    networks = read_networks(checkpoint, source_name)
    model = read_model(networks.actor, source_name)
    if not networks.critic or not isinstance(model, Actor):
        return InspectedModel(model, networks.learner)
    (weight, bias), *later_layers = networks.critic
    if networks.normaliser_statistics is not None:
        mean, std = networks.normaliser_statistics
        tile_count = model.game.layout.dense_size - len(mean)
        weight = weight / np.tile(np.r_[np.ones(tile_count), std], model.frames)
        bias = bias - weight @ np.tile(np.r_[np.zeros(tile_count), mean], model.frames)
    return InspectedModel(
        model, networks.learner, MlpGraph([(weight, bias), *later_layers], model.activation)
    )
