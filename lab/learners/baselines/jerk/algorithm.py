"""JERK explores the pinned level without observations, and increasingly replays its best run."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Final, TypedDict

import numpy as np
from msgspec import Meta

from lab.formats.demo import Demo, verify_demo
from lab.formats.sequence import ActionSequence, get_movement_actions
from lab.games.interface import is_playable
from lab.games.seen_levels import SeenLevels
from lab.learners.baselines.jerk.config import JerkSettings
from lab.learners.baselines.jerk.episode import JerkEpisode
from lab.learners.interface import Learner, Metrics, Work
from lab.learners.method import LearnerContext
from lab.state import Count, require_valid, validate_saved_state, validate_type

DECISIONS_PER_ITERATION: Final = 10_000
"""The number of decisions between two rows of metrics."""
MAX_SEQUENCES: Final = 200
MAX_DEMOS: Final = 10


@dataclass
class StoredSequence:
    """An episode's actions up to its peak return, and the summed return of all its plays."""

    actions: bytes
    total: float
    plays: Annotated[int, Meta(ge=1)] = 1

    @property
    def mean_return(self) -> float:
        return self.total / self.plays


class _State(TypedDict):
    counts: tuple[Count, Count]
    sequences: list[tuple[Count, Any]]
    completed: list[tuple[bytes, float]]
    attempts: list[Any]


class Jerk(Learner):
    def __init__(self, context: LearnerContext) -> None:
        self._envs, self._rng = context.rollout, context.random
        self._settings: JerkSettings = context.settings
        self._moves = get_movement_actions(self._envs.game, "JERK")
        self._iteration = self._next_sequence_id = 0
        self._reset_level()

    def _reset_level(self) -> None:
        """Discard all sequences, so that the model depends on no level but the pinned one."""
        self._envs.seen_levels = SeenLevels()
        self.sequences: dict[int, StoredSequence] = {}
        self._completed: dict[bytes, float] = {}
        self._episodes = [
            self._start_episode(env_index) for env_index in range(self._settings.environments)
        ]

    @property
    def finished(self) -> bool:
        return self._count_remaining_decisions() <= 0

    def unit_size(self) -> int:
        return min(self._settings.environments, self._count_remaining_decisions())

    def _count_remaining_decisions(self) -> int:
        return self._settings.decisions - self._envs.decisions

    def run_unit(self) -> Work:
        envs, settings = self._envs, self._settings
        if envs.apply_pin():
            self._reset_level()
        episodes = self._episodes[: self.unit_size()]
        uniform_samples = self._rng.random(len(episodes)).tolist()
        actions = [
            episode.choose_action(settings, self._moves, uniform_sample)
            for episode, uniform_sample in zip(episodes, uniform_samples, strict=True)
        ]
        steps_all_envs = len(episodes) == settings.environments
        step = envs.step_without_reset(
            np.array(actions), None if steps_all_envs else range(len(episodes))
        )
        for episode, action, reward in zip(
            episodes, step.actions.tolist(), step.rewards.tolist(), strict=True
        ):
            episode.record_step(action, reward)
        for env_index in step.done_indices:
            self._record_episode(episodes[env_index], envs.environments[env_index].cleared)
            self._episodes[env_index] = self._start_episode(env_index)
        if self.finished or envs.decisions // DECISIONS_PER_ITERATION > self._iteration:
            return Work(metrics=self._end_iteration())
        return Work()

    def _start_episode(self, env_index: int) -> JerkEpisode:
        self._envs.reset_env(env_index, self._envs.levels.get_sample(self._envs.pinned_index), 0)
        if self.sequences and self._rng.random() < self._get_replay_probability():
            best_id = self._find_best_sequence_id()
            return JerkEpisode(best_id, self.sequences[best_id].actions)
        return JerkEpisode()

    def _get_replay_probability(self) -> float:
        fraction_done = self._envs.decisions / self._settings.decisions
        return min(self._settings.replay_bias + fraction_done, 1.0)

    def _find_best_sequence_id(self) -> int:
        return max(self.sequences, key=lambda key: self.sequences[key].mean_return)

    def _record_episode(self, episode: JerkEpisode, is_cleared: bool) -> None:
        sequences, completed_returns = self.sequences, self._completed
        if episode.replays is not None and episode.replays in sequences:
            sequences[episode.replays].total += episode.reward
            sequences[episode.replays].plays += 1
        if episode.peak_length > len(episode.plan):
            self._next_sequence_id += 1
            sequences[self._next_sequence_id] = StoredSequence(
                bytes(episode.actions[: episode.peak_length]), episode.peak
            )
            if len(sequences) > MAX_SEQUENCES:
                del sequences[min(sequences, key=lambda key: sequences[key].mean_return)]
        if is_cleared:
            completed_returns[bytes(episode.actions)] = episode.reward
            if len(completed_returns) > MAX_DEMOS:
                del completed_returns[min(completed_returns, key=completed_returns.__getitem__)]

    def _end_iteration(self) -> Metrics:
        self._iteration += 1
        best_sequence = self.sequences[self._find_best_sequence_id()] if self.sequences else None
        return {
            "iteration": self._iteration,
            "decisions": self._envs.decisions,
            **self._envs.recent.metrics(),
            "best_mean": best_sequence.mean_return if best_sequence else None,
            "best_length": len(best_sequence.actions) if best_sequence else None,
            "replay_chance": self._get_replay_probability(),
        }

    def model(self) -> ActionSequence:
        settings = self._settings
        actions = self.sequences[self._find_best_sequence_id()].actions if self.sequences else b""
        fallback_arguments = (settings.afterwards, settings.jump_chance, settings.jump_steps)
        return ActionSequence(self._envs.game, actions, *fallback_arguments)

    def export_demos(self) -> list[Demo]:
        game, level = self._envs.game, self._envs.levels[self._envs.pinned_index]
        if not is_playable(game):
            return []
        return [
            verify_demo(game, level, game.inputs_of(level, actions), {"source": "scripted"})
            for actions in sorted(self._completed, key=self._completed.__getitem__, reverse=True)
        ]

    def save(self) -> _State:
        return {
            "counts": (self._iteration, self._next_sequence_id),
            "sequences": [(key, vars(sequence)) for key, sequence in self.sequences.items()],
            "completed": list(self._completed.items()),
            "attempts": list(map(vars, self._episodes)),
        }

    @validate_saved_state
    def restore(self, saved: _State) -> None:
        validate_type(saved["sequences"], list[tuple[Count, StoredSequence]])
        # Stored numbers must be finite. A field that is -inf has its default value.
        episodes = [
            {key: value for key, value in fields.items() if value != -math.inf}
            for fields in saved["attempts"]
        ]
        validate_type(episodes, list[JerkEpisode])
        self._iteration, self._next_sequence_id = saved["counts"]
        self.sequences = {key: StoredSequence(**fields) for key, fields in saved["sequences"]}
        self._completed = dict(saved["completed"])
        self._episodes = [JerkEpisode(**fields) for fields in episodes]
        env_count, action_count = self._settings.environments, len(self._envs.game.actions)
        require_valid(
            len(episodes) == env_count, "attempts", f"{env_count} episodes", len(episodes)
        )
        sequences = [*self._completed, *(sequence.actions for sequence in self.sequences.values())]
        sequences += [episode.plan + bytes(episode.actions) for episode in self._episodes]
        max_action = max(b"".join(sequences), default=0)
        require_valid(
            max_action < action_count, "actions", f"an index below {action_count}", max_action
        )
        self.export_demos()
