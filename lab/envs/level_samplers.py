"""Samplers, which choose the training level of each episode.

No sampler draws from the learner's random generator, so the choice of sampler does not affect it.
"""

from collections import deque
from typing import Any, Final, NamedTuple, Protocol, TypedDict

from lab.games.interface import Environment, Game, Level
from lab.games.seen_levels import SeenLevels, sample_low_discrepancy
from lab.state import Count, Fraction, require_valid, validate_saved_state, validate_type


class LevelSample(NamedTuple):
    level: Level
    id: int
    """The index among the training levels. Levels that a sampler creates have higher ids."""


class LevelSource(Protocol):
    game: Game
    shard_index: int
    shard_count: int
    long_level_fraction: float

    def __len__(self) -> int: ...

    def list_difficulties(self) -> list[float]: ...

    def get_sample(self, index: int) -> LevelSample: ...

    def mark_seen(self, index: int, seen: SeenLevels) -> None: ...


class _State(TypedDict):
    cursor: Count


class _CurriculumState(_State):
    share: Fraction


class _PrioritisedState(_State):
    failed: list[Count]
    turn: Count


class LevelSampler:
    """Samples the levels in round-robin order."""

    def __init__(self, levels: LevelSource) -> None:
        self._levels, self._level_count = levels, len(levels)
        self._cursor = 0

    def sample(self) -> LevelSample:
        self._cursor += 1
        return self._levels.get_sample(self._to_global_index(self._cursor - 1) % self._level_count)

    def _to_global_index(self, local_index: int) -> int:
        """Interleave the shards' sample indices, so that each shard gets different levels."""
        return local_index * self._levels.shard_count + self._levels.shard_index

    def record_outcome(self, sample: LevelSample, environment: Environment) -> None:
        """Update the sampler after the episode of `environment` on `sample` has ended."""

    def mark_seen(self, sample: LevelSample, seen: SeenLevels) -> None:
        self._levels.mark_seen(sample.id, seen)

    def serialise_sample(self, sample: LevelSample) -> object:
        """Return `sample` as JSON. A sampler that creates levels also stores their text."""
        return sample.id

    def deserialise_sample(self, serialised: Any) -> LevelSample:
        validate_type(serialised, Count)
        return self._levels.get_sample(serialised)

    def save(self) -> dict[str, object]:
        return {"cursor": self._cursor}

    def restore(self, saved: Any) -> None:
        validate_type(saved, _State)
        self._cursor = saved["cursor"]


class CurriculumSampler(LevelSampler):
    """Samples from the easiest fraction of the levels. Clears raise it, and failures lower it."""

    INITIAL_FRACTION: Final = 0.05
    CLEAR_INCREMENT: Final = 0.001
    FAILURE_DECREMENT: Final = 0.00025
    """With `CLEAR_INCREMENT`, the unlocked fraction grows while the clear rate exceeds 20%."""

    def __init__(self, levels: LevelSource) -> None:
        super().__init__(levels)
        get_difficulty = levels.list_difficulties().__getitem__
        self._indices_by_difficulty = sorted(range(self._level_count), key=get_difficulty)
        self._unlocked_fraction: float = self.INITIAL_FRACTION

    def sample(self) -> LevelSample:
        self._cursor += 1
        quantile = sample_low_discrepancy(self._to_global_index(self._cursor))
        difficulty_rank = int(quantile * self._unlocked_fraction * self._level_count)
        return self._levels.get_sample(self._indices_by_difficulty[difficulty_rank])

    def record_outcome(self, sample: LevelSample, environment: Environment) -> None:
        fraction_delta = self.CLEAR_INCREMENT if environment.cleared else -self.FAILURE_DECREMENT
        unclipped_fraction = self._unlocked_fraction + fraction_delta
        self._unlocked_fraction = min(max(unclipped_fraction, self.INITIAL_FRACTION), 1.0)

    def save(self) -> dict[str, object]:
        return super().save() | {"share": self._unlocked_fraction}

    @validate_saved_state
    def restore(self, saved: _CurriculumState) -> None:
        super().restore(saved)
        self._unlocked_fraction = saved["share"]


class PrioritisedLevelSampler(LevelSampler):
    """Prioritised level replay (after Jiang et al., 2021), with failure as the priority.

    A failed level is queued for replay, so it is played in inverse proportion to its clear rate.
    Every `NEW_LEVEL_INTERVAL`-th sample is a new level, and a full queue drops its oldest entry, so
    impossible levels never dominate.
    """

    QUEUE_CAPACITY: Final = 512
    NEW_LEVEL_INTERVAL: Final = 4

    def __init__(self, levels: LevelSource) -> None:
        super().__init__(levels)
        self._failed_ids: deque[int] = deque(maxlen=self.QUEUE_CAPACITY)
        self._sample_count = 0

    def sample(self) -> LevelSample:
        self._sample_count += 1
        if self._failed_ids and self._sample_count % self.NEW_LEVEL_INTERVAL:
            return self._levels.get_sample(self._failed_ids.popleft())
        return super().sample()

    def record_outcome(self, sample: LevelSample, environment: Environment) -> None:
        if not environment.cleared:
            self._failed_ids.append(sample.id)

    def save(self) -> dict[str, object]:
        return super().save() | {"failed": list(self._failed_ids), "turn": self._sample_count}

    @validate_saved_state
    def restore(self, saved: _PrioritisedState) -> None:
        super().restore(saved)
        max_id, level_count = max(saved["failed"], default=0), self._level_count
        require_valid(
            max_id < level_count, "failed", f"level ids below {level_count}", saved["failed"]
        )
        self._failed_ids = deque(saved["failed"], self.QUEUE_CAPACITY)
        self._sample_count = saved["turn"]
