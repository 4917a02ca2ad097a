"""How PPO continues from a clone or a loaded actor. It has no effect without one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lab.formats.actor import Actor
from lab.formats.model import Model
from lab.games.action_masks import mask_logits
from lab.nn import Array
from lab.nn.distributions.categorical import softmax
from lab.nn.growth import add_gru_layers
from lab.nn.inputs import EncodedBatch
from lab.nn.network import Network
from lab.settings import Settings, setting

_TEACHER_PROGRESS_RANGE = (0.25, 0.5)
_SHRINK_PROGRESS_RANGE = (0.25, 0.35)


@dataclass(frozen=True)
class WarmStartSettings(Settings):
    """After cloning or loading an actor."""

    warm_up: int = setting(
        8, "The number of initial iterations that train only the critic.", 0, 1000
    )
    fine_tune_rate: float = setting(
        0.1,
        "The learning rate multiplier after the warm-up, if the initial actor plays well.",
        0,
        1,
    )
    shrink: float = setting(
        0.25,
        "If the cloned actor plays poorly, its weights are multiplied by this after the warm-up, "
        "which raises its entropy.",
        0.01,
        1,
    )
    kickstart: float = setting(
        0.3,
        "The weight of the kickstarting loss: the cross-entropy from a good initial actor's "
        "discrete policy.",
        0,
        100,
    )
    kickstart_decisions: int = setting(
        300_000,
        "The number of decisions over which the kickstarting weight decays linearly to 0.",
        1,
        10**9,
    )


class WarmStart:
    """Loads an initial actor into the network's actor head, and keeps a copy as the teacher."""

    def __init__(
        self,
        settings: WarmStartSettings,
        network: Network,
        initial_model: Model | None,
        is_cloned: bool = False,
    ) -> None:
        self._settings, self._network, self._is_cloned = settings, network, is_cloned
        self._teacher: Network | None = None
        self._is_continuous = False
        if isinstance(initial_model, Actor):
            teacher = initial_model.remove_gru()
            self._is_continuous = bool(teacher.game.bounds)
            self._teacher = Network(teacher.architecture, [teacher.output_size])
            self._teacher.load_head(0, teacher.layers)
            layers, new_layers = initial_model.layers, network.export_head(0)
            adds_gru = len(layers) < len(new_layers)
            network.load_head(0, add_gru_layers(layers, new_layers) if adds_gru else layers)
        self.teacher_weight = 1.0
        """From 0 to 1, by the progress that the initial actor made during the critic's warm-up."""

    def is_critic_only(self, iteration: int) -> bool:
        return self._teacher is not None and iteration < self._settings.warm_up

    def get_learning_rate_scale(self, iteration: int) -> float:
        """Return the learning rate multiplier, which is `fine_tune_rate` for a good teacher."""
        if not self._teacher or self.is_critic_only(iteration):
            return 1.0
        return 1 - self.teacher_weight * (1 - self._settings.fine_tune_rate)

    def get_kickstart_weight(self, iteration: int, decisions: int) -> float:
        """Return the weight of the cross-entropy from the teacher, which decays linearly."""
        if not self._teacher or self._is_continuous or self.is_critic_only(iteration):
            return 0.0
        remaining_fraction = max(1 - decisions / self._settings.kickstart_decisions, 0.0)
        return self._settings.kickstart * self.teacher_weight * remaining_fraction

    def compute_teacher_probabilities(
        self, inputs: Sequence[EncodedBatch], action_masks: Array | None
    ) -> Array:
        """Return the teacher's policy for the concatenated `inputs`, as [actions, samples]."""
        assert self._teacher
        logits = np.hstack([self._teacher.forward(step_inputs)[0] for step_inputs in inputs])
        return softmax(mask_logits(logits, action_masks))[0]

    def end_iteration(self, iteration_count: int, progress: float | None) -> None:
        """At the end of the warm-up, set `teacher_weight` from the episodes' mean `progress`.

        A poor clone's weights are also shrunk, because its confidence only slows learning.
        """
        if not self._teacher or iteration_count != self._settings.warm_up:
            return
        progress = progress or 0.0
        self.teacher_weight = float(np.interp(progress, _TEACHER_PROGRESS_RANGE, (0, 1)))
        min_weight_scale = self._settings.shrink if self._is_cloned else 1
        weight_scale = float(np.interp(progress, _SHRINK_PROGRESS_RANGE, (min_weight_scale, 1)))
        layers = self._network.export_head(0)
        self._network.load_head(
            0, [(weight * weight_scale, bias * weight_scale) for weight, bias in layers]
        )
