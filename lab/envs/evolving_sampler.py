"""An automatic curriculum that evolves the training levels.

It follows ACCEL (Parker-Holder et al., 2022) and Sampling for Learnability (Rutherford et al.,
2024). Random edits of training levels produce candidates. A candidate that the agent both fails and
clears joins a pool. The pool's levels are replayed and edited further until the agent always or
never clears them. Optionally, some episodes play a long level that ends in pool levels, so that the
agent learns to retry an obstacle that is far from the start.
"""

import json
import zlib
from collections.abc import Callable
from random import Random
from typing import Any, Final, NamedTuple, TypedDict

from lab.envs.level_samplers import LevelSample, LevelSampler, LevelSource
from lab.errors import LabError
from lab.games.interface import Environment, is_editable
from lab.games.seen_levels import SeenLevels
from lab.state import Count, require_valid, validate_saved_state, validate_type

POOL_CAPACITY: Final = 2000
_UNEDITED_FRACTION: Final = 0.1
"""The probability of an unedited training level, which prevents forgetting."""
_REPLAY_FRACTION: Final = 0.65
_OFFSPRING_FRACTION: Final = 0.5
"""The probability that a new level's parent comes from the pool.

This and `_REPLAY_FRACTION` scale linearly with the pool's size until it is half full.
"""
_MAX_EDIT_ATTEMPTS: Final = 4
_EVICTION_STREAK: Final = 6
"""The number of consecutive equal outcomes that removes a level from the pool."""
_HISTORY_LENGTH: Final = 8
"""The maximum number of outcomes and generations that a level records."""
_MAX_CANDIDATES: Final = 2048
_MAX_SAVED_BYTES: Final = 32 << 20


class EvolvedLevel(NamedTuple):
    id: Count
    text: str
    root_index: Count
    """The index of the training level that it descends from."""
    generation: Count
    edits: list[str]
    """The edits of each recent generation, oldest first."""
    outcomes: list[bool]

    @property
    def name(self) -> str:
        return f"evolved-{self.id}"

    @property
    def learnability(self) -> float:
        """4p(1 - p), where p is the smoothed clear rate. The maximum is 1, at p = 0.5."""
        clear_rate = (sum(self.outcomes) + 0.5) / (len(self.outcomes) + 1)
        return 4 * clear_rate * (1 - clear_rate)


class _State(TypedDict):
    cursor: Count
    turn: Count
    retries: list[Count]
    levels: bytes


class EvolvingSampler(LevelSampler):
    def __init__(self, levels: LevelSource) -> None:
        super().__init__(levels)
        if not is_editable(levels.game):
            raise LabError(f"The levels of {levels.game.name} cannot evolve.", "order")
        self._game, self._sample_count = levels.game, 0
        self.pool: dict[int, EvolvedLevel] = {}
        """The pool's levels by id, oldest first."""
        self._candidates: dict[int, EvolvedLevel] = {}
        self._retry_ids: list[int] = []

    def sample(self) -> LevelSample:
        if self._retry_ids:
            return self._to_sample(self._candidates[self._retry_ids.pop(0)])
        self._sample_count += 1
        sample_index = self._to_global_index(self._sample_count)
        rng = Random(f"evolve {sample_index}").random
        pool_fill_fraction = min(2 * len(self.pool) / POOL_CAPACITY, 1)
        if rng() < _UNEDITED_FRACTION:
            return super().sample()
        level_id = self._level_count + sample_index
        if (root_index := self._get_long_level_root(level_id)) is not None:
            return self._sample_long_level(root_index, level_id, rng)
        if rng() < _REPLAY_FRACTION * pool_fill_fraction:
            return self._to_sample(self._sample_by_learnability(rng))

        if rng() < _OFFSPRING_FRACTION * pool_fill_fraction:
            parent = self._sample_by_learnability(rng)
            source_sample, edit_count, max_columns = self._to_sample(parent), 1 + int(3 * rng()), 56
        else:
            source_sample, edit_count, max_columns = super().sample(), int(11 * rng()), 44
            parent = EvolvedLevel(level_id, "", source_sample.id, 0, [], [])
        edit_result = self._game.edit_level(
            source_sample.level, edit_count, rng, f"evolved-{level_id}", max_columns
        )
        if not edit_result:
            return source_sample
        level, edit_names = edit_result
        lineage = [*parent.edits, ", ".join(edit_names) or "cut"][-_HISTORY_LENGTH:]
        self._candidates[level_id] = EvolvedLevel(
            level_id, level.text, parent.root_index, parent.generation + 1, lineage, []
        )
        # A learner may abandon an episode without reporting its outcome.
        if len(self._candidates) > _MAX_CANDIDATES:
            del self._candidates[next(iter(self._candidates))]
        return LevelSample(level, level_id)

    def _get_long_level_root(self, level_id: int) -> int | None:
        """Return the training level that begins level `level_id`, or None if that is not long."""
        if long_level_fraction := self._levels.long_level_fraction:
            rng = Random(f"join {level_id}")
            if rng.random() < long_level_fraction / (1 - _UNEDITED_FRACTION):
                return rng.randrange(self._level_count)
        return None

    def _sample_long_level(
        self, root_index: int, level_id: int, rng: Callable[[], float]
    ) -> LevelSample:
        """Join a random part of a training level and one or two pool levels."""
        root, name = self._levels.get_sample(root_index), f"evolved-{level_id}"
        crop_result = self._game.edit_level(root.level, 0, rng, name, 30 + int(130 * rng()))
        parts = [crop_result[0] if crop_result else root.level]
        for _ in range(1 + int(2 * rng()) if self.pool else 0):
            parts.append(self._to_sample(self._sample_by_learnability(rng)).level)
        level = self._game.join_levels(parts, name)
        return LevelSample(level, level_id) if level else root

    def record_outcome(self, sample: LevelSample, environment: Environment) -> None:
        level_id = sample.id
        level = self.pool.get(level_id) or self._candidates.get(level_id)
        if not level or level_id in self._retry_ids:
            return
        level.outcomes[:] = outcomes = [*level.outcomes, environment.cleared][-_HISTORY_LENGTH:]
        if level_id in self.pool:
            if outcomes[-_EVICTION_STREAK:] == [environment.cleared] * _EVICTION_STREAK:
                del self.pool[level_id]
        elif not any(outcomes) and len(outcomes) < _MAX_EDIT_ATTEMPTS:
            self._retry_ids.append(level_id)
        else:
            del self._candidates[level_id]
            if len(set(outcomes)) == 2:
                self.pool[level_id] = level
            if len(self.pool) > POOL_CAPACITY:
                del self.pool[next(iter(self.pool))]

    def _sample_by_learnability(self, rng: Callable[[], float]) -> EvolvedLevel:
        """Return a pool level with probability proportional to learnability, by rejection."""
        levels = list(self.pool.values())
        while True:
            level = levels[int(rng() * len(levels))]
            if rng() < level.learnability:
                return level

    def _to_sample(self, level: EvolvedLevel) -> LevelSample:
        return LevelSample(self._game.parse_level(level.text, level.name), level.id)

    def mark_seen(self, sample: LevelSample, seen: SeenLevels) -> None:
        """Record `sample` as seen, together with the training level that it descends from."""
        if sample.id < self._level_count:
            super().mark_seen(sample, seen)
            return
        # The pool levels in a long level were recorded when they were first played.
        if (root_index := self._get_long_level_root(sample.id)) is not None:
            self._levels.mark_seen(root_index, seen)
            return
        seen.add_edited_level(sample.level)
        if level := self._candidates.get(sample.id):
            self._levels.mark_seen(level.root_index, seen)

    def serialise_sample(self, sample: LevelSample) -> object:
        if sample.id < self._level_count:
            return super().serialise_sample(sample)
        return [sample.id, sample.level.text]

    def deserialise_sample(self, serialised: Any) -> LevelSample:
        if not isinstance(serialised, list):
            return super().deserialise_sample(serialised)
        validate_type(serialised, tuple[Count, str])
        level_id, text = serialised
        require_valid(level_id >= self._level_count, "level_of", "an evolved level's id", level_id)
        return self._to_sample(EvolvedLevel(level_id, text, 0, 0, [], []))

    def save(self) -> dict[str, object]:
        levels_json = json.dumps([list(self.pool.values()), list(self._candidates.values())])
        state = {"turn": self._sample_count, "retries": self._retry_ids}
        return super().save() | state | {"levels": zlib.compress(levels_json.encode(), 1)}

    @validate_saved_state
    def restore(self, saved: _State) -> None:
        super().restore(saved)
        level_groups = json.loads(
            zlib.decompressobj().decompress(saved["levels"], _MAX_SAVED_BYTES)
        )
        validate_type(level_groups, tuple[list[EvolvedLevel], list[EvolvedLevel]])
        self.pool, self._candidates = (
            {fields[0]: EvolvedLevel(*fields) for fields in group} for group in level_groups
        )
        self._sample_count, self._retry_ids = saved["turn"], list(saved["retries"])
        is_valid = len(self._candidates.keys() & self._retry_ids) == len(self._retry_ids)
        require_valid(is_valid, "retries", "distinct ids of candidates", self._retry_ids)
        for level in (*self.pool.values(), *self._candidates.values()):
            is_valid = level.root_index < self._level_count <= self._to_sample(level).id
            require_valid(is_valid, "levels", "evolved levels that descend from training levels")
