"""A vector environment, which resets each environment on a new level when its episode ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from operator import call
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

from lab.envs.episode_statistics import EpisodeStatistics, EpisodeStatisticsState
from lab.envs.level_samplers import LevelSample
from lab.envs.start_states import StartStates
from lab.envs.training_levels import TrainingLevels
from lab.envs.wrappers.frame_stack import FrameStack
from lab.envs.wrappers.reward_shaping import RewardShaper
from lab.envs.wrappers.sticky_actions import VectorStickyActions
from lab.errors import LabError
from lab.games.action_masks import attach_action_mask, get_action_mask, stack_action_masks
from lab.games.interface import TRUNCATED, Environment, Game, Limits
from lab.games.seen_levels import SeenLevels
from lab.nn import Array
from lab.settings import Settings, setting
from lab.state import Count, require_valid, restore_array, validate_saved_state


@dataclass(frozen=True)
class EpisodeSettings(Settings):
    """Training episodes."""

    environments: int = setting(
        64, "The number of environments that are stepped in parallel.", 1, 1024, main=True
    )
    pin: bool = setting(
        False,
        "Make environment 0 play one fixed level: the value of pinned, or else the first level. "
        "It is on by default if pinned is set, and with several environments also in the page "
        "and in the recipe classic.",
    )
    lives: int = setting(1, "The number of deaths that terminates a training episode.", 1, 100)
    patience: int = setting(
        40,
        "The number of decisions without progress after which a training episode times out.",
        1,
        4500,
    )
    time_out_cost: float = setting(
        0.0,
        "The penalty for an episode that times out. If it is positive, a timeout is a "
        "termination. With 0, it is a truncation, and the value is bootstrapped.",
        0,
        1000,
    )
    checkpoint_starts: bool = setting(
        True, "Start each episode at a random one of the level's checkpoints or its start."
    )
    sticky: float = setting(
        0.0,
        "Sticky actions in training: the probability that the previous action replaces the "
        "chosen one.",
        0,
        0.9,
    )
    reward_weights: str = setting(
        "",
        "Multipliers for the reward's named terms, such as death=3,checkpoint=0. Metrics and "
        "reports use the unweighted reward.",
    )
    action_bonus: str = setting(
        "",
        "A reward for each action whose name contains the given word, such as "
        "right=0.01,jump=-0.005. Semicolons separate the bonuses of successive lives.",
    )

    def get_limits(self, game: Game) -> Limits:
        return Limits(self.lives, self.patience, game.limits.decisions)


class StepResult(NamedTuple):
    rewards: Array
    """The rewards, including any shaping, with shape [envs]."""
    actions: Array
    """The executed actions, which sticky actions may have changed."""
    done_indices: list[int]
    """The indices of the environments whose episode ended."""
    truncations: list[tuple[int, bytes]]
    """The index and the final observation of each environment whose episode was truncated."""


class VectorEnvState(TypedDict):
    environments: list[Any]
    observations: bytes
    level_of: list[object]
    start_of: list[Count]
    returns: Array
    last_actions: Array
    decisions: Count
    pinned: tuple[Count | None, Count | None]
    seen: str
    levels: object
    recent: EpisodeStatisticsState
    has_action_masks: NotRequired[bool]
    start_states: NotRequired[object]


class VectorEnv:
    """Steps `settings.environments` environments of one game together."""

    def __init__(
        self,
        game: Game,
        levels: TrainingLevels,
        settings: EpisodeSettings,
        pinned: str,
        rng: np.random.Generator,
        frames: int = 1,
        first_env: Environment | None = None,
        start_states: StartStates | None = None,
    ) -> None:
        """Create the environments and reset them.

        Args:
            game: The game.
            levels: The training levels and their sampler.
            settings: The episode settings.
            pinned: The name of the pinned level, or "" for the first level.
            rng: The generator for start positions and sticky actions.
            frames: The number of stacked observations.
            first_env: Environment 0, if the caller has wrapped it.
            start_states: The source of episodes that begin in the middle of a level. Neither the
                statistics nor the sampler receive their outcomes.
        """
        self.game, self.levels, self.start_states = game, levels, start_states
        self._settings, self.rng = settings, rng
        env_count = settings.environments
        for name, value in (("sticky", settings.sticky), ("action_bonus", settings.action_bonus)):
            if value and game.bounds:
                raise LabError(
                    f"{name} needs discrete actions, and {game.name} has continuous actions.", name
                )
        self.environments: list[Environment] = [first_env] if first_env else []
        while len(self.environments) < env_count:
            self.environments.append(game.environment(settings.get_limits(game)))
        if frames > 1:
            self.environments = [FrameStack(env, frames) for env in self.environments]
        self._step_functions = [environment.step for environment in self.environments]
        self._sticky = VectorStickyActions(settings.sticky, env_count, rng)
        shaping_settings = settings.reward_weights, settings.action_bonus
        self._reward_shaper = (
            RewardShaper(game, *shaping_settings, env_count) if any(shaping_settings) else None
        )

        self.observations = [b""] * env_count
        self.decisions = 0
        self.has_action_masks = False
        """Whether `get_action_masks` has ever returned a mask."""
        self.on_episode_end: Callable[[int], None] = lambda _: None
        """A callback that receives an environment's index after its episode, before the reset."""
        self.recent = EpisodeStatistics(game)
        self.seen_levels = SeenLevels()
        self.pinned_index, self.is_pinned = levels.find_index(pinned), settings.pin
        """The index of the pinned level, and whether environment 0 always plays it."""
        self.pending_pin: int | None = None
        self._episodes: dict[int, tuple[LevelSample, int]] = {}
        """The level and the start position of each environment's episode."""
        self._episode_returns = np.zeros(env_count)
        for env_index in range(env_count):
            self.reset_env(env_index)

    def get_action_masks(self, indices: Sequence[int] | None = None) -> Array | None:
        """Return the masks of all environments, or of `indices`, as [actions, environments]."""
        observations = self.observations
        masks = stack_action_masks(
            observations if indices is None else [observations[index] for index in indices]
        )
        self.has_action_masks |= masks is not None
        return masks

    def get_memory_targets(self) -> list[Sequence[float]]:
        """Return each environment's targets, for a game whose `memory_target_count` is above 0."""
        environments: list[Any] = self.environments
        return [environment.get_memory_targets() for environment in environments]

    def step(self, actions: Array) -> StepResult:
        """Apply one of `actions` to each environment, and reset those whose episode ended."""
        result = self.step_without_reset(actions)
        for env_index in result.done_indices:
            self.reset_env(env_index)
        if self.start_states:
            self.start_states.advance(self.environments, self.decisions // len(actions))
        return result

    def step_without_reset(
        self, actions: Array, env_indices: Sequence[int] | None = None
    ) -> StepResult:
        """Apply `actions` to all environments, or to those in `env_indices`, without resets."""
        is_full_batch = env_indices is None
        env_selection = slice(None) if env_indices is None else list(env_indices)
        env_indices = range(len(actions)) if env_indices is None else env_indices
        if self._sticky.probability:
            actions = self._sticky.apply(
                actions,
                env_selection,
                self.get_action_masks(None if is_full_batch else env_indices),
            )
        self.decisions += len(actions)
        step_functions = self._step_functions
        if not is_full_batch:
            step_functions = [step_functions[env_index] for env_index in env_indices]
        observations, raw_rewards, statuses = zip(
            *map(call, step_functions, actions.tolist(), strict=True), strict=True
        )
        if is_full_batch:
            self.observations = list(observations)
        else:
            for env_index, observation in zip(env_indices, observations, strict=True):
                self.observations[env_index] = observation

        rewards = np.array(raw_rewards, float)
        self._episode_returns[env_selection] += rewards
        if self._reward_shaper:
            rewards += self._reward_shaper.compute_bonus(
                self.environments, list(env_indices), actions
            )
        result = StepResult(rewards, actions, [], [])
        for batch_index in compress(range(len(actions)), statuses):
            env_index = env_indices[batch_index]
            result.done_indices.append(env_index)
            if statuses[batch_index] == TRUNCATED and self._settings.time_out_cost:
                rewards[batch_index] -= self._settings.time_out_cost
            elif statuses[batch_index] == TRUNCATED:
                result.truncations.append((env_index, self.observations[env_index]))
            self._record_episode(env_index)
        return result

    def reset_env(
        self, env_index: int, sample: LevelSample | None = None, start: int | None = None
    ) -> None:
        """Begin an episode in environment `env_index`.

        `sample` defaults to the level of a start state, the pinned level or the sampler's next
        level. `start` defaults to a random checkpoint if `checkpoint_starts` is set, and else to 0.
        """
        levels, environment = self.levels, self.environments[env_index]
        state = None
        if sample is None and self.start_states:
            sample, state = self.start_states.begin_episode(env_index, self.rng) or (None, None)
        if sample is None:
            is_pinned = self.is_pinned and not env_index
            sample = levels.get_sample(self.pinned_index) if is_pinned else levels.sampler.sample()
        if start is None:
            has_random_start = self._settings.checkpoint_starts and not state
            start = int(self.rng.random() * sample.level.starts) if has_random_start else 0
        levels.sampler.mark_seen(sample, self.seen_levels)
        self._episodes[env_index] = sample, start
        self.observations[env_index] = environment.reset(sample.level, state or start)
        self._episode_returns[env_index] = 0
        self._sticky.reset_env(env_index)
        if self._reward_shaper:
            self._reward_shaper.reset_env(env_index, environment)

    def request_pin(self, name: str) -> None:
        """Request that level `name` be pinned. The learner calls `apply_pin` between iterations."""
        self.pending_pin = self.levels.find_index(name)

    def apply_pin(self) -> bool:
        """Apply a pending request. Return whether environment 0 was reset on another level."""
        level_index, self.pending_pin = self.pending_pin, None
        if level_index is None or (self.is_pinned and level_index == self.pinned_index):
            return False
        self.pinned_index, self.is_pinned = level_index, True
        self.reset_env(0)
        return True

    def _record_episode(self, env_index: int) -> None:
        environment, (sample, start) = self.environments[env_index], self._episodes[env_index]
        if self.start_states:
            self.start_states.end_episode(env_index, sample, environment.cleared)
            if env_index in self.start_states.active:
                return
        is_pinned = not env_index and self.is_pinned and sample.id == self.pinned_index
        # Short episodes on one level would dominate the means, unless no other environment exists.
        has_separate_metrics = is_pinned and len(self.environments) * self.levels.shard_count > 1
        self.recent.add_episode(
            environment, self._episode_returns.item(env_index), start == 0, has_separate_metrics
        )
        self.on_episode_end(env_index)
        # The sampler did not choose the pinned level, so it ignores that level's outcomes.
        if not is_pinned:
            self.levels.sampler.record_outcome(sample, environment)

    def save(self) -> VectorEnvState:
        """Return the state, except for the random generator, which the learner saves."""
        sampler = self.levels.sampler
        return {
            "environments": [environment.save() for environment in self.environments],
            "observations": b"".join(self.observations),
            "level_of": [sampler.serialise_sample(sample) for sample, _ in self._episodes.values()],
            "start_of": [start for _, start in self._episodes.values()],
            "returns": self._episode_returns,
            "last_actions": self._sticky.last_actions,
            "decisions": self.decisions,
            "pinned": (self.pinned_index if self.is_pinned else None, self.pending_pin),
            "seen": self.seen_levels.to_text(),
            "levels": sampler.save(),
            "recent": self.recent.save(),
            "has_action_masks": self.has_action_masks,
            "start_states": self.start_states and self.start_states.save(),
        }

    @validate_saved_state
    def restore(self, saved: VectorEnvState) -> None:
        sampler, observation_size = self.levels.sampler, len(self.observations[0])
        sampler.restore(saved["levels"])
        byte_count = observation_size * len(self.environments)
        is_valid = len(saved["observations"]) == byte_count
        require_valid(is_valid, "observations", f"{byte_count} bytes")
        episodes = zip(
            self.environments,
            map(sampler.deserialise_sample, saved["level_of"]),
            saved["start_of"],
            saved["environments"],
            strict=True,
        )
        for env_index, (environment, sample, start, state) in enumerate(episodes):
            self._episodes[env_index] = sample, start
            action_mask = get_action_mask(environment.restore(sample.level, state))
            observation = saved["observations"][
                env_index * observation_size : (env_index + 1) * observation_size
            ]
            self.observations[env_index] = attach_action_mask(observation, action_mask)
            if isinstance(environment, FrameStack):
                environment.stack = self.observations[env_index]
            if self._reward_shaper:
                self._reward_shaper.reset_env(env_index, environment)
        if self.start_states:
            samples = [sample for sample, _ in self._episodes.values()]
            self.start_states.restore(saved["start_states"], samples)
        restore_array(self._episode_returns, saved["returns"], -1e300, 1e300, field="returns")
        last_actions, max_action = self._sticky.last_actions, len(self.game.actions) - 1
        restore_array(last_actions, saved["last_actions"], -1, max_action, field="last_actions")
        self.decisions = saved["decisions"]
        self.has_action_masks = saved.get("has_action_masks", False)
        pinned_index, self.pending_pin = saved["pinned"]
        self.pinned_index, self.is_pinned = pinned_index or 0, pinned_index is not None
        is_valid = max(self.pinned_index, self.pending_pin or 0) < len(self.levels)
        require_valid(is_valid, "pinned", f"indices below {len(self.levels)}", saved["pinned"])
        seen_levels = SeenLevels.from_text(saved["seen"])
        require_valid(seen_levels, "seen", "a record of levels", saved["seen"])
        self.seen_levels = seen_levels or SeenLevels()
        self.recent.restore(saved["recent"])
