"""Start states: training episodes that begin in the middle of a level.

As in Go-Explore (Ecoffet et al., 2021), an episode first returns to a saved state and then explores
from it. Such an episode is new: it has all its lives, and an empty frame stack and recurrent state.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final, TypedDict

import numpy as np

from lab.envs.level_samplers import LevelSample
from lab.envs.training_levels import TrainingLevels
from lab.errors import LabError
from lab.games.interface import (
    Environment,
    GameState,
    Level,
    Limits,
    Search,
    is_solvable,
    require_playable,
)
from lab.games.level_names import parse_level_name
from lab.games.wrappers import unwrap_game
from lab.nn import Array
from lab.settings import Settings, setting
from lab.state import Count, require_valid, validate_type

Start = tuple[LevelSample, GameState]
DemoInputs = tuple[Level, bytes]
"""The level and the inputs, one nibble per tick, of a demo that reaches the goal."""


@dataclass(frozen=True)
class StartStateSettings(Settings):
    """Start states."""

    start_states: str = setting(
        "none",
        "Begin some training episodes shortly before a recent failure, or along a solution from "
        "the solver or from the demos, which are then not imitated.",
        choices=("none", "failures", "solver", "demos"),
    )
    start_state_fraction: float = setting(
        0.5, "The fraction of the environments that use start states.", 0.01, 0.99
    )


class StartStates:
    """Chooses the start states of the last environments of one vector environment.

    Environment 0 never gets one, so some episodes always measure the level from its start.
    """

    def __init__(self, levels: TrainingLevels, env_count: int, fraction: float) -> None:
        self._levels, self._env_count = levels, env_count
        self._game = unwrap_game(levels.game)
        if not self._game.has_start_states:
            raise _make_error(f"a game that can restore a saved state, not {self._game.name}")
        if env_count < 2:
            raise _make_error(f"at least 2 environments per shard, not {env_count}")
        self._first_index = max(env_count - max(round(fraction * env_count), 1), 1)
        self._scratch_env: Any = self._game.environment(Limits(1, 2**31, 2**31))
        self.active: dict[int, Any] = {}
        """By environment index, a record of each current episode that began at a start state."""

    def begin_episode(self, env_index: int, rng: np.random.Generator) -> Start | None:
        """Return the level and state of the environment's next episode, or None for a usual one."""
        raise NotImplementedError

    def end_episode(self, env_index: int, sample: LevelSample, is_cleared: bool) -> None:
        """Record the outcome of any episode, with or without a start state."""

    def advance(self, environments: Sequence[Environment], step_count: int) -> None:
        """Do the work that follows step number `step_count` of all `environments`."""

    def save(self) -> Any:
        raise NotImplementedError

    def restore(self, saved: Any, samples: Sequence[LevelSample]) -> None:
        """Restore the result of `save`. `samples` has the current level of each environment."""
        raise NotImplementedError


class _FailureState(TypedDict):
    attempts: list[tuple[Count, Count]]
    lengths: list[Count]
    states: Array


class FailureStarts(StartStates):
    """After a failed episode, retries from shortly before the furthest point that it reached."""

    SNAPSHOT_INTERVAL: Final = 4
    HISTORY_LENGTH: Final = 5
    SKIPPED_SNAPSHOTS: Final = 2
    """The newest snapshots are often too late to avoid the failure, so no retry begins there."""
    MAX_ATTEMPTS: Final = 3

    def __init__(self, levels: TrainingLevels, env_count: int, fraction: float) -> None:
        super().__init__(levels, env_count, fraction)
        self._histories: dict[int, list[GameState]] = {
            env_index: [] for env_index in range(self._first_index, env_count)
        }
        """The latest snapshots of each environment, in order of increasing x."""
        self._failed_samples: dict[int, LevelSample] = {}
        """The levels to retry. An entry lasts from `end_episode` to `begin_episode`."""

    def begin_episode(self, env_index: int, rng: np.random.Generator) -> Start | None:
        sample, history = (
            self._failed_samples.pop(env_index, None),
            self._histories.get(env_index, []),
        )
        attempt_count = self.active.pop(env_index, 0)
        if not (sample and history and attempt_count < self.MAX_ATTEMPTS):
            history.clear()
            return None
        self.active[env_index] = attempt_count + 1
        del history[1 + int(rng.random() * max(len(history) - self.SKIPPED_SNAPSHOTS, 1)) :]
        return sample, history[-1]

    def end_episode(self, env_index: int, sample: LevelSample, is_cleared: bool) -> None:
        if not is_cleared:
            self._failed_samples[env_index] = sample

    def advance(self, environments: Sequence[Any], step_count: int) -> None:
        if step_count % self.SNAPSHOT_INTERVAL:
            return
        for env_index, history in self._histories.items():
            state = environments[env_index].state
            if not history or state[0] > history[-1][0]:
                history.append(state)
                del history[: -self.HISTORY_LENGTH]

    def save(self) -> _FailureState:
        histories = self._histories.values()
        return {
            "attempts": list(self.active.items()),
            "lengths": list(map(len, histories)),
            "states": np.array([state for history in histories for state in history], np.int32),
        }

    def restore(self, saved: _FailureState, samples: Sequence[LevelSample]) -> None:
        validate_type(saved, _FailureState)
        self.active = dict(saved["attempts"])
        states = map(tuple, saved["states"].tolist())
        for (env_index, history), length in zip(
            self._histories.items(), saved["lengths"], strict=True
        ):
            history[:] = [next(states) for _ in range(length)]
            for state in history:  # The game's `restore` rejects an invalid state.
                self._scratch_env.reset(samples[env_index].level, state)
                self._scratch_env.restore(samples[env_index].level, self._scratch_env.save())


@dataclass
class Solution:
    """The states along one solution, and the progress of the backward algorithm on it."""

    sample: LevelSample
    states: Array
    """The state before each decision, with shape [decisions, state fields]."""
    cursor: int
    """Episodes begin at this index of `states`, or up to `window_size` before it."""
    actions: bytes = b""
    episode_count: int = 0

    @property
    def window_size(self) -> int:
        return max(8, (len(self.states) - self.cursor) // 4)

    def record_outcome(self, start_index: int, is_cleared: bool) -> None:
        """Move `cursor` back to `start_index` after a clear, and forward after a failure.

        A clear gains half a window on average and a failure loses an eighth, so `cursor` moves
        toward the start while more than 20% of the episodes clear the level.
        """
        self.episode_count += 1
        if is_cleared:
            self.cursor = min(self.cursor, start_index)
        elif start_index >= self.cursor - self.window_size:
            self.cursor = min(self.cursor + self.window_size // 8, len(self.states) - 1)


class _BackwardState(TypedDict):
    episodes: list[tuple[Count, Count, Count]]
    cursors: list[tuple[Count, Count]]


class BackwardStarts(StartStates):
    """The backward algorithm (Salimans and Chen, 2018), with one cursor per solution."""

    def __init__(self, levels: TrainingLevels, env_count: int, fraction: float) -> None:
        super().__init__(levels, env_count, fraction)
        self.solutions: dict[int, Solution] = {}

    def begin_episode(self, env_index: int, rng: np.random.Generator) -> Start | None:
        self.active.pop(env_index, None)
        if env_index < self._first_index or not self.solutions:
            return None
        key = list(self.solutions)[int(rng.random() * len(self.solutions))]
        solution = self.solutions[key]
        start_index = max(solution.cursor - int(rng.random() * (solution.window_size + 1)), 0)
        self.active[env_index] = key, start_index
        return solution.sample, tuple(solution.states[start_index].tolist())

    def end_episode(self, env_index: int, sample: LevelSample, is_cleared: bool) -> None:
        key, start_index = self.active.get(env_index, (None, 0))
        if solution := self.solutions.get(key):
            solution.record_outcome(start_index, is_cleared)

    def save(self) -> dict[str, Any]:
        return {
            "episodes": [(env_index, *episode) for env_index, episode in self.active.items()],
            "cursors": [(entry.cursor, entry.episode_count) for entry in self.solutions.values()],
        }

    def restore(self, saved: _BackwardState, samples: Sequence[LevelSample]) -> None:
        validate_type(saved, _BackwardState)
        self.active = {env_index: (key, index) for env_index, key, index in saved["episodes"]}
        for solution, counts in zip(self.solutions.values(), saved["cursors"], strict=True):
            solution.cursor, solution.episode_count = counts
            state_count = len(solution.states)
            require_valid(solution.cursor < state_count, "cursors", f"less than {state_count}")


class DemoStarts(BackwardStarts):
    """Runs the backward algorithm on each demo, for the whole run."""

    def __init__(
        self, levels: TrainingLevels, env_count: int, fraction: float, demos: Sequence[DemoInputs]
    ) -> None:
        """`levels` must include the level of each of `demos`."""
        super().__init__(levels, env_count, fraction)
        if not demos:
            raise _make_error("at least one demo that reaches the goal when it is set to demos")
        samples = {sample.level.text: sample for sample in levels.list_fixed_samples()}
        for key, (level, inputs) in enumerate(demos):
            level_name = parse_level_name(level.name)
            if level_name and level_name.split in ("validation", "held-out"):
                raise _make_error(f"demos of training levels, not of {level.name}")
            states = _trace_inputs(require_playable(self._game).playthrough(level), inputs)
            self.solutions[key] = Solution(samples[level.text], states, len(states) - 1)


class _SolverState(_BackwardState):
    solutions: list[tuple[object, bytes]]
    search: tuple[object, Count] | None


class SolverStarts(BackwardStarts):
    """Solves levels that the agent fails, and keeps each until the agent clears it from its start.

    The search is paced by the decision count, never by a clock, so runs are deterministic.
    """

    DECISIONS_PER_EXPANSION: Final = 12
    EXPANSIONS_PER_COLUMN: Final = 100
    MAX_EXPANSIONS: Final = 20_000
    CAPACITY: Final = 32
    MAX_EPISODES: Final = 500
    """After this many episodes, a solution is evicted if the archive is full."""

    def __init__(self, levels: TrainingLevels, env_count: int, fraction: float) -> None:
        super().__init__(levels, env_count, fraction)
        if not is_solvable(self._game):
            raise _make_error(f"the value failures or demos, as {self._game.name} has no solver")
        self._make_search = self._game.make_search
        self._search: tuple[LevelSample, Search] | None = None

    def end_episode(self, env_index: int, sample: LevelSample, is_cleared: bool) -> None:
        super().end_episode(env_index, sample, is_cleared)
        solution, has_capacity = self.solutions.get(sample.id), len(self.solutions) < self.CAPACITY
        if env_index not in self.active:
            if has_capacity and not (is_cleared or solution or self._search):
                self._begin_search(sample)
        elif solution:
            is_learnt = is_cleared and not self.active[env_index][1]
            if is_learnt or (not has_capacity and solution.episode_count >= self.MAX_EPISODES):
                del self.solutions[sample.id]

    def advance(self, environments: Sequence[Environment], step_count: int) -> None:
        if not self._search:
            return
        (sample, search), interval = self._search, self.DECISIONS_PER_EXPANSION
        carried_decisions = step_count * self._env_count % interval
        search.advance((carried_decisions + self._env_count) // interval)
        if search.actions:
            self._add_solution(sample, bytes(search.actions))
        if search.is_finished:
            self._search = None

    def _begin_search(self, sample: LevelSample) -> Search:
        budget = min(self.EXPANSIONS_PER_COLUMN * len(sample.level.columns), self.MAX_EXPANSIONS)
        self._search = sample, self._make_search(sample.level, budget)
        return self._search[1]

    def _add_solution(self, sample: LevelSample, actions: bytes) -> None:
        environment, states = self._scratch_env, []
        environment.reset(sample.level)
        for action in actions:
            states.append(environment.state)
            environment.step(action)
        is_valid = environment.cleared and not environment.deaths
        require_valid(is_valid, "solutions", "actions that clear their level")
        self.solutions[sample.id] = Solution(
            sample, np.array(states, np.int32), len(states) - 1, actions
        )

    def save(self) -> dict[str, Any]:
        """Return the state. A search is stored as its expansion count, and `restore` repeats it."""
        serialise, search = self._levels.sampler.serialise_sample, self._search
        return super().save() | {
            "solutions": [
                (serialise(entry.sample), entry.actions) for entry in self.solutions.values()
            ],
            "search": search and (serialise(search[0]), search[1].expanded),
        }

    def restore(self, saved: Any, samples: Sequence[LevelSample]) -> None:
        validate_type(saved, _SolverState)
        deserialise = self._levels.sampler.deserialise_sample
        self.solutions, self._search = {}, None
        for serialised_sample, actions in saved["solutions"]:
            self._add_solution(deserialise(serialised_sample), actions)
        if saved["search"]:
            sample = deserialise(saved["search"][0])
            self._begin_search(sample).advance(saved["search"][1])
        super().restore(saved, samples)


def build_start_states(
    settings: StartStateSettings,
    levels: TrainingLevels,
    env_count: int,
    demos: Sequence[DemoInputs],
) -> StartStates | None:
    """Return the start states of `env_count` environments, or None if `settings` has none."""
    arguments = levels, env_count, settings.start_state_fraction
    match settings.start_states:
        case "failures":
            return FailureStarts(*arguments)
        case "solver":
            return SolverStarts(*arguments)
        case "demos":
            return DemoStarts(*arguments, demos)
    return None


def _trace_inputs(playthrough: Any, inputs: bytes) -> Array:
    """Play `inputs`. Return the state at each decision, without those that a death undid."""
    states: list[GameState] = []
    for nibble in inputs:
        if playthrough.at_decision:
            states.append(playthrough.state)
        death_count = playthrough.deaths
        playthrough.tick(nibble)
        if playthrough.deaths > death_count:
            states = [state for state in states if state[0] < playthrough.state[0]]
    return np.array(states, np.int32)


def _make_error(requirement: str) -> LabError:
    return LabError(f"start_states needs {requirement}.", "start_states")
