"""Lists the evolved levels with the highest learnability, without changing the sampler."""

from heapq import nlargest
from typing import Final, TypedDict

from lab.apps.worker.choices import LevelText
from lab.envs.evolving_sampler import EvolvedLevel, EvolvingSampler
from lab.envs.training_levels import TrainingLevels
from lab.games.skyline.level import parse_level
from lab.games.skyline.svg import render_level_svg

_MAX_DISPLAYED_LEVELS: Final = 6
_MAX_WEIGHTED_EPISODES: Final = 4


class GalleryLevel(LevelText):
    svg: str
    clears: int
    episodes: int
    """The number of recent episodes that `clears` refers to."""
    ancestor: str
    generation: int
    edits: list[str]
    """The edits that produced its latest generations, oldest first."""


class GalleryPage(TypedDict):
    total: int
    levels: list[GalleryLevel]


def build_gallery(levels: TrainingLevels) -> GalleryPage:
    pool = levels.sampler.pool.values() if isinstance(levels.sampler, EvolvingSampler) else ()
    displayed_levels = [
        GalleryLevel(
            name=level.name,
            text=level.text,
            svg=render_level_svg(parse_level(level.text, level.name)),
            clears=sum(level.outcomes),
            episodes=len(level.outcomes),
            ancestor=levels[level.root_index].name,
            generation=level.generation,
            edits=level.edits,
        )
        for level in nlargest(_MAX_DISPLAYED_LEVELS, pool, _get_sort_key)
    ]
    return {"total": len(pool), "levels": displayed_levels}


def _get_sort_key(level: EvolvedLevel) -> tuple[float, int, int]:
    """Weight learnability by the episode count. Ties favour later generations and newer levels."""
    episode_count = min(len(level.outcomes), _MAX_WEIGHTED_EPISODES)
    return level.learnability * episode_count, level.generation, level.id
