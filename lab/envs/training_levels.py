"""The set of training levels, and the settings that define it."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache

from lab.envs.evolving_sampler import EvolvingSampler
from lab.envs.level_samplers import (
    CurriculumSampler,
    LevelSample,
    LevelSampler,
    PrioritisedLevelSampler,
)
from lab.errors import LabError
from lab.games.interface import Game, Level, Split, resolve_style
from lab.games.level_names import LevelName, parse_level_name
from lab.games.seen_levels import LevelSeries, SeenLevels
from lab.settings import Settings, setting

LEVEL_SAMPLERS: dict[str, type[LevelSampler]] = {
    "round-robin": LevelSampler,
    "curriculum": CurriculumSampler,
    "replay": PrioritisedLevelSampler,
    "evolve": EvolvingSampler,
}
_PREFETCH_BATCH_SIZE = 150
_MAX_PREFETCHED = 600


@dataclass(frozen=True)
class LevelSettings(Settings):
    """Training levels."""

    districts: int = setting(
        8, "The number of the campaign's fixed levels (districts) to train on.", 0, 8
    )
    levels: int = setting(3000, "The number of generated levels to train on.", 0, 50_000, main=True)
    first_level: int = setting(
        0,
        "The seed of the first generated training level. Each further level uses the next seed.",
        0,
        10**9,
    )
    style: str = setting(
        "",
        "The level generator's style, which determines the kind of terrain.",
        closed=False,
        main=True,
    )
    difficulty: float = setting(
        0.75,
        "The difficulty of the generated levels, from 0 (easiest) to 1 (hardest).",
        0,
        1,
        main=True,
    )
    spread: float = setting(
        0.0, "Each generated level's difficulty lies within difficulty ± spread.", 0, 1
    )
    order: str = setting(
        "round-robin",
        "How the next training level is selected: in sequence (round-robin), easiest first "
        "(curriculum), with failed levels repeated (replay), or from edited levels that the "
        "agent clears only sometimes (evolve).",
        choices=tuple(LEVEL_SAMPLERS),
    )
    long_levels: float = setting(
        0.0,
        "With order=evolve, the fraction of episodes on a long level without checkpoints, which "
        "concatenates training levels and evolved levels.",
        0,
        0.9,
    )
    pinned: str = setting(
        "",
        "The training level that environment 0 plays in every episode, such as district-03 or "
        "training-17.",
    )


def make_level_series(game: Game, settings: LevelSettings, split: Split) -> LevelSeries:
    style = resolve_style(game, settings.style)
    return LevelSeries(split, style, settings.difficulty, settings.spread, game.generator_version)


class TrainingLevels:
    """The campaign levels, the custom levels, other `demo_levels`, and lazily generated levels."""

    def __init__(
        self,
        game: Game,
        settings: LevelSettings,
        custom_levels: Sequence[Level] = (),
        shard_count: int = 1,
        demo_levels: Sequence[Level] = (),
    ) -> None:
        self.game, self.settings = game, settings
        self.shard_index, self.shard_count = 0, shard_count
        self.long_level_fraction = settings.long_levels
        self.series = make_level_series(game, settings, "training")
        self._fixed_levels = [*game.campaign()[: settings.districts], *custom_levels]
        fixed_texts = {level.text for level in self._fixed_levels}
        self._fixed_levels += {
            level.text: level for level in demo_levels if level.text not in fixed_texts
        }.values()
        self._levels: list[Level | None] = [*self._fixed_levels, *[None] * settings.levels]
        self._prefetched: dict[int, tuple[str, str]] = {}
        self._seeds = range(settings.first_level, settings.first_level + settings.levels)
        self._next_unused_seed = self._next_prefetch_seed = self._seeds.start
        if not self._levels:
            raise LabError(
                "There is nothing to train on: districts and levels are both 0.", "levels"
            )
        self.sampler = LEVEL_SAMPLERS[settings.order](self)

    def copy_for_shard(self, shard_index: int) -> TrainingLevels:
        """Return a copy that shares the cache of generated levels and has a separate sampler."""
        shard_levels = copy(self)
        shard_levels.shard_index = shard_index
        shard_levels.sampler = LEVEL_SAMPLERS[self.settings.order](shard_levels)
        return shard_levels

    def __len__(self) -> int:
        return len(self._levels)

    def __getitem__(self, index: int) -> Level:
        level = self._levels[index]
        if level is None:
            seed = self._seeds[index - len(self._fixed_levels)]
            if text_and_name := self._prefetched.pop(seed, None):
                level = self.game.parse_level(*text_and_name)
            else:
                level = self.series.generate_level(self.game, seed)
            self._levels[index] = level
            self._next_unused_seed = max(self._next_unused_seed, seed + 1)
        return level

    def list_difficulties(self) -> list[float]:
        """Return each level's difficulty. Fixed levels get 0, so a curriculum starts with them."""
        return [*[0.0] * len(self._fixed_levels), *map(self.series.get_difficulty, self._seeds)]

    def get_sample(self, index: int) -> LevelSample:
        return LevelSample(self[index], index)

    def list_fixed_samples(self) -> list[LevelSample]:
        return [LevelSample(level, index) for index, level in enumerate(self._fixed_levels)]

    def mark_seen(self, index: int, seen: SeenLevels) -> None:
        seed_index = index - len(self._fixed_levels)
        if seed_index < 0:
            seen.add(self._fixed_levels[index])
        else:
            seen.add_generated(self.series, self._seeds[seed_index : seed_index + 1])

    def get_prefetch_seeds(self) -> range:
        """Return the seeds that another worker should generate next.

        A game without styles generates its levels cheaply, so it needs no prefetching.
        """
        first_seed = max(self._next_unused_seed, self._next_prefetch_seed)
        if not self.game.styles or len(self._prefetched) > _MAX_PREFETCHED:
            return range(0)
        return range(first_seed, min(first_seed + _PREFETCH_BATCH_SIZE, self._seeds.stop))

    def add_prefetched(self, levels: Iterable[tuple[int, str, str]]) -> None:
        """Store the (seed, name, text) of `levels` that another worker generated."""
        for seed, name, text in levels:
            if self._levels[len(self._fixed_levels) + self._seeds.index(seed)] is None:
                self._prefetched[seed] = (text, name)
            self._next_prefetch_seed = max(self._next_prefetch_seed, seed + 1)

    def list_names(self) -> list[str]:
        # A generated level's name ends in its seed, so one level gives the prefix of a difficulty.
        @cache
        def get_prefix(difficulty: float) -> str:
            level = self.game.generate(self.series.split, 0, difficulty, self.series.style)
            return level.name.removesuffix("0")

        generated_names = (
            f"{get_prefix(self.series.get_difficulty(seed))}{seed}" for seed in self._seeds
        )
        return [*(level.name for level in self._fixed_levels), *generated_names]

    def find_index(self, name: str) -> int:
        """Return the index of level `name`. An omitted style or difficulty is that of the run."""
        if not name:
            return 0
        for index, level in enumerate(self._fixed_levels):
            if level.name == name:
                return index
        all_names = self.list_names()
        if name in all_names:
            return all_names.index(name)
        if (parsed_name := parse_level_name(name)) and parsed_name.seed in self._seeds:
            split, style = self.series.split, self.series.style
            difficulty = self.series.get_difficulty(parsed_name.seed)
            expected_name = LevelName(split, parsed_name.seed, difficulty, style)
            if parse_level_name(name, difficulty, style) == expected_name:
                return len(self._fixed_levels) + self._seeds.index(parsed_name.seed)
        raise LabError(
            f"pinned must be a training level ({all_names[0]} to {all_names[-1]}), not {name!r}.",
            "pinned",
        )
