"""Tests whether a policy uses its tile window, by replacing it and keeping the other inputs."""

from collections.abc import Sequence
from random import Random
from typing import Any

from lab.errors import LabError
from lab.evaluation.policies import Policy, make_policy
from lab.evaluation.suites import EvaluationSettings
from lab.formats.model import Model
from lab.games.interface import Game, Level

_DECOY_SEEDS = range(10**6, 10**6 + 16)
"""Validation seeds far beyond those of any run's periodic evaluation."""


def make_evaluation_policy(model: Model, settings: EvaluationSettings) -> Policy:
    """Return the policy of `model`, with the ablation that `settings.blindfold` names."""
    game, policy = model.game, make_policy(model, settings.sampled)
    if settings.blindfold == "none":
        return policy
    if not game.layout.cell_count:
        raise LabError(f"blindfold does not apply to {game.name}, which has no window of tiles.")
    if settings.blindfold == "blank":
        max_envs = getattr(policy, "copies", game.copies)
        return _BlankWindowPolicy(policy, game.layout.cell_count, max_envs)
    if getattr(policy, "copies", 0) == 1:
        raise LabError("blindfold 'other-level' requires a policy that can interleave episodes.")
    style = settings.resolve_for_game(game).style
    decoy_levels = [
        game.generate("validation", seed, settings.difficulty, style) for seed in _DECOY_SEEDS
    ]
    return _OtherLevelPolicy(policy, make_policy(model, settings.sampled), game, decoy_levels)


class _BlankWindowPolicy:
    def __init__(self, policy: Policy, cell_count: int, max_envs: int) -> None:
        self.deterministic, self.copies = policy.deterministic, max_envs
        self._policy, self._cell_count = policy, cell_count

    def start_episode(self, env_index: int, rng: Random) -> None:
        self._policy.start_episode(env_index, rng)

    def act(self, env_indices: Sequence[int], observations: Sequence[bytes]) -> list[int]:
        blank_window = bytes(self._cell_count)
        ablated_observations = [
            blank_window + observation[self._cell_count :] for observation in observations
        ]
        return self._policy.act(env_indices, ablated_observations)


class _DecoyEpisode:
    def __init__(self, game: Game, level: Level) -> None:
        self._environment, self._level = game.environment(game.limits), level
        self.observation = self._environment.reset(level)

    def step(self, action: Any) -> None:
        self.observation, _, status = self._environment.step(action)
        if status:
            self.observation = self._environment.reset(self._level)


class _OtherLevelPolicy:
    """Substitutes the window of a second copy of the policy, which plays another level.

    The input is therefore in distribution, but uninformative.
    """

    deterministic = False

    def __init__(
        self, policy: Policy, decoy_policy: Policy, game: Game, levels: Sequence[Level]
    ) -> None:
        self._policy, self._decoy_policy = policy, decoy_policy
        self._game, self._levels = game, levels
        self._decoys: dict[int, _DecoyEpisode] = {}

    def start_episode(self, env_index: int, rng: Random) -> None:
        level = self._levels[int(rng.random() * len(self._levels))]
        self._decoys[env_index] = _DecoyEpisode(self._game, level)
        self._decoy_policy.start_episode(env_index, Random(rng.random()))
        self._policy.start_episode(env_index, rng)

    def act(self, env_indices: Sequence[int], observations: Sequence[bytes]) -> list[int]:
        # `env_indices` lists every running episode, so the other episodes have ended.
        self._decoys = {env_index: self._decoys[env_index] for env_index in env_indices}
        decoy_observations = [decoy.observation for decoy in self._decoys.values()]
        decoy_actions = self._decoy_policy.act(env_indices, decoy_observations)
        for decoy, action in zip(self._decoys.values(), decoy_actions, strict=True):
            decoy.step(action)
        cell_count, observation_pairs = (
            self._game.layout.cell_count,
            zip(decoy_observations, observations, strict=True),
        )
        return self._policy.act(
            env_indices,
            [
                decoy_view[:cell_count] + actual_view[cell_count:]
                for decoy_view, actual_view in observation_pairs
            ],
        )
