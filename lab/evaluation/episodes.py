"""Runs batches of evaluation episodes, in increments whose size the caller chooses."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, NamedTuple

from lab.envs.wrappers.sticky_actions import StickyActions
from lab.evaluation.identical_episodes import RandomnessMonitor, hash_environment_state
from lab.evaluation.policies import Policy
from lab.games.interface import TRUNCATED, Action, Death, DeathRecord, Environment, Game, Level

_MAX_MONITORED_EPISODES = 4
"""The number of episodes after which a task whose initial state never recurs runs normally."""


class EpisodeSpec(NamedTuple):
    level: Level
    sticky: float = 0.0
    repeat_index: int = 0


class _ExplainedDeath(NamedTuple):
    death: Death

    def explain(self) -> Death:
        return self.death


@dataclass(frozen=True)
class EpisodeResult:
    cleared: bool
    deaths: int
    progress: float
    actions: bytes
    """The executed action of each decision. It is empty for continuous actions."""
    truncated: bool = False
    death_records: Sequence[DeathRecord] = field(default=(), compare=False)
    episode_return: float = 0.0
    """The undiscounted return."""
    reports_success: bool = False
    """Whether a task without a goal reported the episode's success or failure."""

    @property
    def flawless(self) -> bool:
        return self.cleared and not self.deaths

    def explain_deaths(self) -> EpisodeResult:
        """Return a copy whose death records no longer refer to the level, so that it is small."""
        records = [_ExplainedDeath(record.explain()) for record in self.death_records]
        return replace(self, death_records=records)


class _ActiveEpisode:
    """A running episode. Its random numbers depend only on the seed and the episode."""

    state_hash: bytes | None = None
    """The hash of the initial state, if the episode is monitored so that it can be reused."""

    def __init__(
        self, index: int, environment: Environment, episode: EpisodeSpec, seed_key: str
    ) -> None:
        self.index, self.environment, self.episode = index, environment, episode
        self.observation = environment.reset(episode.level)
        self.actions: list[Any] = []
        self._episode_return = 0.0
        self._sticky = StickyActions(episode.sticky) if episode.sticky else None
        if self._sticky:
            self._rng = Random(f"sticky {seed_key}")

    def step(self, action: Action) -> int:
        if self._sticky:
            action = self._sticky.apply(action, self._rng, self.observation)
        self.actions.append(action)
        self.observation, reward, status = self.environment.step(action)
        self._episode_return += reward
        return status

    def to_result(self, game: Game, status: int) -> EpisodeResult:
        environment = self.environment
        return EpisodeResult(
            environment.cleared,
            environment.deaths,
            environment.progress,
            bytes(self.actions) if isinstance(self.actions[0], int) else b"",
            truncated=status == TRUNCATED,
            death_records=tuple(environment.fatalities),
            episode_return=self._episode_return,
            reports_success=game.reports_success(environment),
        )


class EpisodeRunner:
    """Runs every episode to its end, so that short episodes are not overrepresented.

    It opens at most as many environments as the game allows, and reuses them. An episode that is
    known to be identical to another is not run.
    """

    def __init__(
        self, game: Game, policy: Policy, episodes: Sequence[EpisodeSpec], seed: int
    ) -> None:
        self._game, self._policy, self._seed = game, policy, seed
        self._pending = list(dict.fromkeys(map(self._get_canonical_episode, reversed(episodes))))
        self._episode_count = len(self._pending)
        self._active: list[_ActiveEpisode] = []
        self._idle_envs: list[tuple[int, Environment]] = []
        """An index is reused with its environment, so a policy's memory does not grow."""
        self._results: dict[EpisodeSpec, EpisodeResult] = {}
        self._max_envs: int = getattr(policy, "copies", game.copies)
        may_recur = self._episode_count > 2 and policy.deterministic and game.seed_effect == "none"
        self._monitor = RandomnessMonitor() if may_recur else None
        self._results_by_state: dict[bytes | None, EpisodeResult] = {}

    @property
    def finished(self) -> bool:
        return len(self._results) == self._episode_count

    @property
    def fraction_done(self) -> float:
        return len(self._results) / self._episode_count if self._episode_count else 1.0

    def advance(self, budget: float) -> None:
        """Run about `budget` decisions."""
        if not RandomnessMonitor.is_available():
            self._monitor = None
        while budget > 0 and not self.finished:
            self._start_pending_episodes()
            is_monitored = self._monitor and self._active and self._active[0].state_hash
            with self._monitor.activate() if self._monitor and is_monitored else nullcontext():
                budget = self._step_until_done(budget)
        if self.finished:
            self._idle_envs.clear()  # An environment closes when its last reference is dropped.

    def get_result(self, episode: EpisodeSpec) -> EpisodeResult:
        return self._results[self._get_canonical_episode(episode)]

    def _step_until_done(self, budget: float) -> float:
        """Step the active episodes until one ends or `budget` is spent. Return the remainder."""
        active_episodes = self._active
        statuses: list[int] = []
        env_indices = [active.index for active in active_episodes]
        while active_episodes and budget > 0 and not any(statuses):
            budget -= len(active_episodes)
            observations = [active.observation for active in active_episodes]
            actions = self._policy.act(env_indices, observations)
            statuses = list(map(_ActiveEpisode.step, active_episodes, actions, strict=True))
            if self._monitor and self._monitor.is_triggered:
                self._monitor = None
                break
        self._active = []
        for active, status in zip(active_episodes, statuses, strict=True):
            if not status:
                self._active.append(active)
                continue
            self._results[active.episode] = result = active.to_result(self._game, status)
            self._idle_envs.append((active.index, active.environment))
            if self._monitor and active.state_hash:
                self._results_by_state[active.state_hash] = result
        return budget

    def _get_canonical_episode(self, episode: EpisodeSpec) -> EpisodeSpec:
        """Map the repeats of a deterministic episode to the first, so that it runs only once."""
        is_repeat = episode.repeat_index and self._policy.deterministic and not episode.sticky
        return (
            episode._replace(repeat_index=0)
            if is_repeat and self._game.seed_effect != "loose"
            else episode
        )

    def _start_pending_episodes(self) -> None:
        """Fill the free environments. A monitored episode runs alone."""
        game = self._game
        while self._pending and len(self._active) < (1 if self._monitor else self._max_envs):
            episode = self._pending.pop()
            env_index, environment = (
                self._idle_envs.pop()
                if self._idle_envs
                else (len(self._active), game.environment(game.limits))
            )
            seed_key = f"{self._seed} {episode.level.digest} {episode.repeat_index}"
            self._policy.start_episode(env_index, Random(f"policy {seed_key}"))
            active = _ActiveEpisode(env_index, environment, episode, seed_key)
            if self._monitor and not episode.sticky:
                active.state_hash = hash_environment_state(environment, active.observation)
            if result := self._results_by_state.get(active.state_hash):
                self._results[episode] = result
                self._idle_envs.append((env_index, environment))
                continue
            if not active.state_hash or len(self._results_by_state) >= _MAX_MONITORED_EPISODES:
                self._monitor = None
            self._active.append(active)


def run_episodes(
    game: Game, policy: Policy, episodes: Sequence[EpisodeSpec], seed: int = 0
) -> list[EpisodeResult]:
    """Run `episodes` to completion, and return their results in the same order."""
    runner = EpisodeRunner(game, policy, episodes, seed)
    runner.advance(float("inf"))
    return list(map(runner.get_result, episodes))
