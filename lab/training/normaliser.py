"""Observation normalisation. The learner gets normalised inputs, and actor files take raw ones."""

from dataclasses import dataclass, replace
from itertools import cycle
from typing import Final

import numpy as np

from lab.envs.training_levels import TrainingLevels
from lab.formats.actor import Actor
from lab.formats.model import Model
from lab.games.action_masks import choose_legal_action, get_action_mask
from lab.games.interface import Game
from lab.games.seen_levels import SeenLevels
from lab.games.task import Task
from lab.games.wrappers import TransformedGame, unwrap_game
from lab.learners.interface import NetworkSettings
from lab.nn import Array
from lab.nn.distributions.gaussian import Bounds, compute_action_scaling
from lab.settings import Settings, setting

_CALIBRATION_DECISIONS: Final = 2000
_RELATIVE_EPSILON: Final = 2e-7
"""A float32 feature whose relative variation is below this varies only by rounding error."""


@dataclass(frozen=True)
class NormaliserSettings(Settings):
    """Observations."""

    normalise: bool = setting(
        False,
        "Standardise the observation's continuous features, with statistics from "
        f"{_CALIBRATION_DECISIONS:,} random decisions. The actor file still takes raw "
        "observations.",
    )


def needs_normalisation(settings: Settings, game: Game) -> bool:
    """Return whether `normalise` is set and the network has continuous input features."""
    if not (isinstance(settings, NetworkSettings) and getattr(settings, "normalise", False)):
        return False
    layout = settings.build_architecture(game.layout).layout
    return len(layout.floats) > len(layout.binary_indices)


class ObservationNormaliser:
    def __init__(self, game: Game, levels: TrainingLevels, seed: int, bounds: Bounds) -> None:
        """Estimate each feature's mean and standard deviation from random play on `levels`.

        `bounds` are the limits of the random actions, or () for discrete actions. `statistics`
        holds the result, with shape [2, features].
        """
        self._bounds = bounds
        self._game, self._floats_offset = game, game.layout.floats_offset
        self.seen_levels = SeenLevels()
        features = np.array(
            self._collect_random_features(levels, np.random.default_rng(seed)), np.float64
        )
        mean, std = features.mean(0), features.std(0)
        # A large constant feature is scaled down, or its rounding error would dominate the sums of
        # the saved actor.
        is_constant = std <= np.maximum(_RELATIVE_EPSILON * abs(mean), 1e-30)
        std = np.where(is_constant, np.maximum(abs(mean) / 1000, 1), std)
        binary_indices = sorted(game.layout.binary_indices)
        # Binary features are not scaled, because a rare one would become very large.
        mean[binary_indices], std[binary_indices] = 0, 1
        self.statistics = np.array([mean, std], "f4")
        self._mean, self._std = self.statistics
        self.game: Game = TransformedGame(game, self.normalise_observation)
        """The game with normalised observations."""

    def normalise_observation(self, observation: bytes) -> bytes:
        """Return `observation` with each float feature x replaced by (x - mean) / std."""
        scaled_features: Array = (self._extract_floats(observation) - self._mean) / self._std
        return observation[: self._floats_offset] + scaled_features.tobytes()

    def fold_into_model(self, model: Model) -> Model:
        """Convert an actor for normalised observations to one for raw observations."""
        return self._apply_input_affine(model, self._game, 1 / self._std, -self._mean / self._std)

    def unfold_from_model(self, model: Model) -> Model:
        """Convert an actor for raw observations to one for normalised observations."""
        return self._apply_input_affine(model, self.game, self._std, self._mean)

    def _apply_input_affine(self, actor: Model, game: Game, scale: Array, offset: Array) -> Actor:
        """Return the actor g for `game` with g(x) = actor(scale * x + offset).

        `scale` and `offset` have shape [features]. The first dense layer becomes W' = W diag(scale)
        and b' = b + W offset.
        """
        assert isinstance(actor, Actor)
        actor = replace(actor, game=game)
        architecture, layers = actor.architecture, list(actor.layers)
        scales, offsets = np.ones(architecture.feature_count), np.zeros(architecture.feature_count)
        scales[architecture.float_columns] = np.tile(scale, actor.frames)
        offsets[architecture.float_columns] = np.tile(offset, actor.frames)
        weight, bias = layers[index := len(architecture.kernels)]
        layers[index] = (weight * scales).astype("f4"), (bias + weight @ offsets).astype("f4")
        return replace(actor, layers=layers)

    def _extract_floats(self, observation: bytes) -> Array:
        return np.frombuffer(observation, np.float32, offset=self._floats_offset)

    def _collect_random_features(
        self, levels: TrainingLevels, rng: np.random.Generator
    ) -> list[Array]:
        environment, level_indices = (
            self._game.environment(self._game.limits),
            cycle(range(len(levels))),
        )
        features, status, is_task = [], 1, isinstance(unwrap_game(self._game), Task)
        for action in self._sample_random_actions(rng).tolist():
            if status:
                level = levels[level_index := next(level_indices)]
                levels.mark_seen(level_index, self.seen_levels)
                observation = environment.reset(level)
            if (action_mask := get_action_mask(observation)) is not None:
                action = choose_legal_action(action_mask, rng.random())
            previous_observation, (observation, _, status) = observation, environment.step(action)
            # A task's terminal observation may be invalid, and its first may hold the only cue.
            features.append(
                self._extract_floats(previous_observation if is_task else observation).copy()
            )
        return features

    def _sample_random_actions(self, rng: np.random.Generator) -> Array:
        action_count = len(self._game.actions)
        if not (bounds := self._bounds):
            return rng.integers(action_count, size=_CALIBRATION_DECISIONS)
        centres, half_ranges = compute_action_scaling(bounds)
        actions: Array = centres + half_ranges * rng.uniform(
            -1, 1, (_CALIBRATION_DECISIONS, action_count)
        )
        return actions
