"""The generation loop that `ga` and `neat` share: members play episodes, and the fittest breed.

A generation has two rounds. In the first, every member plays the same few episodes. In the final
round, the best members play the pinned level and some further episodes, so that few decisions are
spent on ranking weak members.
"""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypedDict

import numpy as np

from lab.envs.level_samplers import LevelSample
from lab.envs.vector_env import EpisodeSettings
from lab.formats.model import Model
from lab.learners.interface import NOMINAL_UNIT_SIZE, BudgetSettings, Learner, Metrics, Work
from lab.learners.method import Chart, Footprint, LearnerContext
from lab.nn import Array
from lab.settings import setting
from lab.state import Count, require_valid, restore_array, validate_saved_state

_MIN_EPISODE_DECISIONS = 5

FITNESS_CHARTS = (
    Chart("best_fitness", "Best fitness", "The mean reward of each generation's best member."),
    Chart("mean_fitness", "Mean fitness", "The mean reward in the episodes that all members play."),
)


@dataclass(frozen=True)
class EvolutionSettings(BudgetSettings, EpisodeSettings):
    """Generations."""

    population: int = setting(48, "The number of members in each generation.", 4, 512, main=True)
    heat_episodes: int = setting(
        4, "The number of episodes that every member plays in a generation's first round.", 1, 100
    )
    finalists: int = setting(
        12, "The number of best members that advance to a generation's final round.", 1, 512
    )
    final_episodes: int = setting(
        8, "The number of episodes that each finalist plays besides the pinned level.", 0, 100
    )

    def estimate_footprint(self, population_bytes: int) -> Footprint:
        first_round_episodes = self.population * self.heat_episodes
        final_round_episodes = min(self.finalists, self.population) * (1 + self.final_episodes)
        return Footprint(
            population_bytes,
            (first_round_episodes + final_round_episodes)
            * min(self.patience, _MIN_EPISODE_DECISIONS),
        )


class Population(Protocol):
    """The members of a generation. Member 0 is the best of the previous generation."""

    def act(self, members: list[int], observations: list[bytes]) -> Array:
        """Return the greedy action of each of `members` for its observation."""

    def select_parents(self, fitness: Array) -> None:
        """Begin the next generation. `breeding_steps` calls of `breed_offspring` complete it."""

    def breed_offspring(self, remaining_steps: int) -> None: ...

    def get_best_model(self) -> Model: ...

    def compute_metrics(self) -> Metrics: ...

    @property
    def breeding_steps(self) -> int: ...

    def save(self) -> Mapping[str, object]: ...

    def restore(self, saved: Any) -> None: ...


class _State(TypedDict):
    counts: tuple[Count, Count, Count]
    in_final: bool
    trials: list[tuple[object, Count]]
    returns: Array
    waiting: list[tuple[Count, Count]]
    playing: list[tuple[Count, tuple[Count, Count]]]
    earned: Array
    population: object


class EvolutionLearner(Learner):
    def __init__(self, context: LearnerContext, population: Population) -> None:
        self.population = population
        self._envs, self._rng = context.rollout, context.random
        self._settings: EvolutionSettings = context.settings
        self._generation = self._remaining_breeding_steps = 0
        self._trials: list[tuple[LevelSample, int]] = []
        """The level and the start position of each episode of this generation so far."""
        self._first_round_trial_count = 0
        """The number of trials that belong to the first round."""
        self._is_final_round = False
        self._returns: Array = np.empty((0, 0))
        """The returns, with shape [members, trials]. An episode that was not played is NaN."""
        self._pending: deque[tuple[int, int]] = deque()
        self._active: dict[int, tuple[int, int]] = {}
        """For each active environment, its member and its trial."""
        self._episode_returns = np.zeros(self._settings.environments)

    @property
    def finished(self) -> bool:
        return self._count_remaining_decisions() <= 0

    def model(self) -> Model:
        return self.population.get_best_model()

    def unit_size(self) -> int:
        return len(self._active) or NOMINAL_UNIT_SIZE

    def run_unit(self) -> Work:
        if self._remaining_breeding_steps:
            self.population.breed_offspring(self._remaining_breeding_steps)
            self._remaining_breeding_steps -= 1
        elif not self._active:
            self._start_first_round()
        else:
            self._step_envs()
            if not (self._active or self._is_final_round):
                self._start_final_round()
            if self.finished or not self._active:
                return Work(metrics=self._end_generation())
        return Work()

    def _count_remaining_decisions(self) -> int:
        return self._settings.decisions - self._envs.decisions

    def _start_first_round(self) -> None:
        settings = self._settings
        self._envs.apply_pin()
        self._trials = []
        self._sample_trials(settings.heat_episodes)
        self._first_round_trial_count, self._is_final_round = len(self._trials), False
        self._returns = np.full(self._get_returns_shape(), np.nan)
        self._enqueue_trials(list(range(settings.population)), range(self._first_round_trial_count))

    def _get_returns_shape(self) -> tuple[int, int]:
        return (
            self._settings.population,
            self._first_round_trial_count + 1 + self._settings.final_episodes,
        )

    def _start_final_round(self) -> None:
        self._is_final_round = True
        self._add_trial(self._envs.levels.get_sample(self._envs.pinned_index), 0)
        self._sample_trials(self._settings.final_episodes)
        first_round_returns = self._returns[:, : self._first_round_trial_count].sum(1)
        finalists = rank_by_fitness(first_round_returns)[: self._settings.finalists].tolist()
        self._enqueue_trials(finalists, range(self._first_round_trial_count, len(self._trials)))

    def _sample_trials(self, trial_count: int) -> None:
        for _ in range(trial_count):
            sample = self._envs.levels.sampler.sample()
            start_count = sample.level.starts if self._settings.checkpoint_starts else 1
            self._add_trial(sample, int(self._rng.random() * start_count))

    def _add_trial(self, sample: LevelSample, start_index: int) -> None:
        # Without sticky actions, a repeated trial would have the same result.
        if self._settings.sticky or (sample, start_index) not in self._trials:
            self._trials.append((sample, start_index))

    def _enqueue_trials(self, members: list[int], trials: range) -> None:
        self._pending.extend((member, trial) for member in members for trial in trials)
        for env_index in range(self._settings.environments):
            self._start_next_trial(env_index)

    def _start_next_trial(self, env_index: int) -> None:
        if not self._pending:
            return
        sample, start_index = self._trials[self._pending[0][1]]
        # Environment 0 plays only the pinned level, unless it is the only environment.
        if env_index or sample.id == self._envs.pinned_index or self._settings.environments == 1:
            self._active[env_index] = self._pending.popleft()
            self._envs.reset_env(env_index, sample, start_index)
            self._episode_returns[env_index] = 0

    def _step_envs(self) -> None:
        envs, env_indices = self._envs, sorted(self._active)[: self._count_remaining_decisions()]
        members = [self._active[env_index][0] for env_index in env_indices]
        actions = self.population.act(
            members, [envs.observations[env_index] for env_index in env_indices]
        )
        step = envs.step_without_reset(actions, env_indices)
        self._episode_returns[env_indices] += step.rewards
        for env_index in step.done_indices:
            member, trial = self._active.pop(env_index)
            self._returns[member, trial] = self._episode_returns[env_index]
            self._start_next_trial(env_index)

    def _end_generation(self) -> Metrics:
        """Return the metrics. Select parents, unless the budget ended the generation early."""
        self._generation += 1
        metrics: Metrics = dict.fromkeys(chart.metric for chart in FITNESS_CHARTS)
        if not self._active:
            returns = self._returns[:, : len(self._trials)]
            # A trial that a member did not play counts as the lowest return in that trial.
            fitness = np.where(np.isnan(returns), np.nanmin(returns, 0), returns).mean(1)
            self.population.select_parents(fitness)
            self._remaining_breeding_steps = self.population.breeding_steps
            metrics = {
                "best_fitness": fitness.max().item(),
                "mean_fitness": returns[:, : self._first_round_trial_count].mean().item(),
            }
        position = {"iteration": self._generation, "decisions": self._envs.decisions}
        return position | self._envs.recent.metrics() | metrics | self.population.compute_metrics()

    def save(self) -> _State:
        serialise = self._envs.levels.sampler.serialise_sample
        return {
            "counts": (
                self._generation,
                self._remaining_breeding_steps,
                self._first_round_trial_count,
            ),
            "in_final": self._is_final_round,
            "trials": [(serialise(sample), start) for sample, start in self._trials],
            "returns": self._returns,
            "waiting": list(self._pending),
            "playing": list(self._active.items()),
            "earned": self._episode_returns,
            "population": self.population.save(),
        }

    @validate_saved_state
    def restore(self, saved: _State) -> None:
        self._generation, self._remaining_breeding_steps = saved["counts"][:2]
        self._first_round_trial_count = saved["counts"][2]
        self._is_final_round, self._returns = saved["in_final"], saved["returns"].astype(float)
        deserialise = self._envs.levels.sampler.deserialise_sample
        self._trials = [(deserialise(serialised), start) for serialised, start in saved["trials"]]
        restore_array(self._episode_returns, saved["earned"], field="earned")
        self._pending, self._active = deque(saved["waiting"]), dict(saved["playing"])
        self.population.restore(saved["population"])
        self._validate_generation()

    def _validate_generation(self) -> None:
        shape = member_count, max_trial_count = self._get_returns_shape()
        step_count, max_steps = self._remaining_breeding_steps, self.population.breeding_steps
        require_valid(step_count <= max_steps, "counts[1]", f"at most {max_steps}", step_count)
        for sample, start in self._trials:
            # A task of version 0.1.0 had many starts, and its environment still accepts them.
            count = sample.level.starts
            require_valid(start < count or count == 1, "trials", f"a start below {count}", start)
        count, env_count = len(self._trials), len(self._episode_returns)
        for member, trial in (*self._pending, *self._active.values()):
            is_valid = member < member_count and trial < count
            require_valid(is_valid, "waiting", "an existing member and trial", (member, trial))
        if self._pending or self._active:
            has_envs = 0 <= max(self._active, default=-1) < env_count
            require_valid(has_envs, "playing", f"indices below {env_count}", list(self._active))
            require_valid(self._returns.shape == shape, "returns", f"the shape {shape}")
            min_count = self._first_round_trial_count
            max_count = max_trial_count if self._is_final_round else min_count
            require_valid(
                0 < min_count <= count <= max_count,
                "trials",
                f"{min_count} to {max_count} trials",
                count,
            )


def rank_by_fitness(fitness: Array) -> Array:
    """Return the members, best first. Ties favour later members, so children cross plateaus."""
    return np.argsort(fitness, kind="stable")[::-1]
