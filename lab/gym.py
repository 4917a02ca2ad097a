"""The built-in games as Gymnasium environments: "lab.gym:Skyline-v0" and "lab.gym:Flappy-v0"."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import sub
from pathlib import Path
from typing import Any, ClassVar, cast

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from lab.envs.training_levels import LevelSettings, TrainingLevels, make_level_series
from lab.envs.wrappers.sticky_actions import StickyActions
from lab.errors import LabError
from lab.formats.actor import IMAGE_SIZES
from lab.formats.files import read_levels
from lab.games.catalogue import GAMES
from lab.games.flappy.physics import TICKS_PER_DECISION as FLAPPY_TICKS
from lab.games.flappy.physics import TICKS_PER_SECOND as FLAPPY_RATE
from lab.games.flappy.renderer import render_flappy
from lab.games.interface import SPLITS, TERMINATED, TRUNCATED, Game, Level, Limits, Split
from lab.games.level_names import find_level
from lab.games.skyline.environment import EVALUATION_LIMITS
from lab.games.skyline.observation import LAYOUT
from lab.games.skyline.physics import TICKS_PER_DECISION, TICKS_PER_SECOND
from lab.games.skyline.renderer import render_skyline
from lab.games.window_codec import WindowCodec
from lab.layout import Layout
from lab.nn import Array
from lab.nn.inputs import extract_grids
from lab.settings import build_settings, extract_settings, setting

_SKYLINE_FEATURE_BOUND = 2.5
"""The largest magnitude of a Skyline feature, which is the speed during a dash."""
_FLAPPY_FEATURE_BOUND = 4.0
"""An upper bound on the magnitude of Flappy's features."""
_WINDOW_CODEC = WindowCodec(LAYOUT)

_ObservationSpec = tuple[Box, Callable[[bytes], Array]]
"""An observation space, and a function that maps a compact observation into it."""


@dataclass(frozen=True)
class GymSettings(LevelSettings):
    """The keyword arguments of the environments. Episodes follow the evaluation rules by default.

    The settings of the training levels also apply, except `order`.
    """

    levels: int = setting(1000, "The number of generated levels to sample from.", 0, 50_000)
    split: str = setting("training", "The split that the levels come from.", choices=SPLITS)
    sticky: float = setting(
        0.0, "The probability that the previous action replaces the chosen one.", 0, 0.9
    )
    observation: str = setting(
        "tiles", "A feature vector (tiles) or an RGB image (pixels).", choices=("tiles", "pixels")
    )
    picture_size: int = setting(IMAGE_SIZES[0], "The side length of the image: 48 or 84 pixels.")
    lives: int = setting(
        EVALUATION_LIMITS.deaths, "The number of deaths that terminates an episode.", 1, 100
    )
    patience: int = setting(
        EVALUATION_LIMITS.stalled,
        "The number of decisions without progress that truncates an episode.",
        1,
        4500,
    )
    max_decisions: int = setting(
        EVALUATION_LIMITS.decisions, "The maximum number of decisions in an episode.", 1, 10**9
    )
    checkpoint_starts: bool = setting(
        False, "Start each episode at a random checkpoint, or at the start."
    )


class _GameEnv(gymnasium.Env[Array, np.int64]):
    """The Gymnasium interface that both built-in games share."""

    _game: ClassVar[Game]

    def __init__(
        self, render_mode: str | None = None, level: str | Path | None = None, **settings: Any
    ) -> None:
        """Create an environment that samples each episode's level from one split.

        Args:
            render_mode: "rgb_array" or None.
            level: A level's text or name, or the `Path` of a file or directory, to sample from
                instead of the split.
            **settings: The fields of `GymSettings`. For example, `pinned="district-03"` selects a
                single level.
        """
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise LabError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}.")
        if "order" in settings:
            raise LabError(
                "order does not apply to lab.gym: each episode samples its level uniformly."
            )
        game, self.render_mode = self._game, render_mode
        defaults = {"lives": game.limits.deaths, "patience": game.limits.stalled}
        if settings.get("split", "training") != "training":
            defaults["districts"] = 0
        self._settings = config = build_settings(GymSettings, defaults | settings)
        if config.districts and config.split != "training":
            raise LabError(
                f"The districts are training levels, so they are not in the {config.split} split."
            )
        self._levels = _load_levels(game, config, level)
        self._engine: Any = game.environment(
            Limits(config.lives, config.patience, config.max_decisions)
        )
        self._running, self._action_count = False, len(game.actions)
        self.action_space = gymnasium.spaces.Discrete(self._action_count)
        self.observation_space, self._observe = (
            _make_pixel_spec(game, config.picture_size)
            if config.observation == "pixels"
            else self._make_feature_spec()
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start an episode. Return its first observation, and `info` with the level's name.

        Args:
            seed: The seed of the level sampling and of sticky actions.
            options: `{"level": ...}` selects the level by its seed, its name or its file's `Path`.
        """
        for name in (options or {}).keys() - {"level"}:
            raise LabError(f"The only option of reset is 'level', not {name!r}.")
        super().reset(seed=seed)
        uniform = self.np_random.random
        if options:
            level = self._resolve_level(options["level"])
        else:
            level = self._levels[int(uniform() * len(self._levels))]
        start = int(uniform() * level.starts) if self._settings.checkpoint_starts else 0
        compact = self._engine.reset(level, start)
        self._running, self._sticky = True, StickyActions(self._settings.sticky)
        self._reward_totals = self._engine.reward_totals()
        return self._observe(compact), {"level": level.name}

    def step(self, action: np.int64) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """Take `action`, and return the observation, reward, terminated, truncated and `info`.

        Every `info` contains the step's `reward_terms`. The last `info` of an episode also contains
        `is_success`, `progress` and `deaths`.
        """
        engine, action_index = self._engine, int(action)
        if not self._running:
            raise gymnasium.error.ResetNeeded("No episode is active: call reset() before step().")
        if not 0 <= action_index < self._action_count:
            raise LabError(f"action must be from 0 to {self._action_count - 1}, not {action}.")
        if self._sticky.probability:
            action_index = self._sticky.apply(action_index, self.np_random)
        compact, reward, status = engine.step(action_index)
        previous_totals, self._reward_totals = self._reward_totals, engine.reward_totals()
        term_rewards = map(sub, self._reward_totals, previous_totals, strict=True)
        reward_terms = dict(zip(self._game.reward_terms, term_rewards, strict=False))
        info: dict[str, Any] = {"reward_terms": reward_terms}
        if not status:
            return self._observe(compact), reward, False, False, info
        self._running = False
        info |= {"is_success": engine.cleared, "progress": engine.progress, "deaths": engine.deaths}
        return self._observe(compact), reward, status == TERMINATED, status == TRUNCATED, info

    def __getstate__(self) -> dict[str, Any]:
        """Omit the generated levels, which are a shared cache of up to 50,000 entries."""
        is_generated = isinstance(self._levels, TrainingLevels)
        return vars(self) | ({"_levels": None} if is_generated else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if state["_levels"] is None:
            self._levels = _load_levels(self._game, self._settings, None)

    def _make_feature_spec(self) -> _ObservationSpec:
        raise NotImplementedError

    def _resolve_level(self, level: object) -> Level:
        """Return the level for a seed in the split, a name from `info`, or a file's Path."""
        game, settings = self._game, self._settings
        series = make_level_series(game, settings, _get_split(settings))
        if isinstance(level, Path) and level.is_file():
            return read_levels(game, level)[0]
        if isinstance(level, int | np.integer) and not isinstance(level, bool) and level >= 0:
            return series.generate_level(game, int(level))
        if isinstance(level, str):
            custom_levels = self._levels if isinstance(self._levels, list) else []
            matching_level = next(
                (candidate for candidate in custom_levels if candidate.name == level), None
            )
            if matching_level := matching_level or find_level(game, level):
                return matching_level
        raise LabError(
            f"The option level must be a number from 0, a name such as {series.split}-7, or the "
            f"Path of a level file, not {level!r:.60}."
        )


class SkylineEnv(_GameEnv):
    """Skyline Run, which `gymnasium.make("lab.gym:Skyline-v0")` creates."""

    _game = GAMES["skyline"]
    metadata = {  # noqa: RUF012 (Gymnasium declares it as an instance attribute)
        "render_modes": ["rgb_array"],
        "render_fps": TICKS_PER_SECOND // TICKS_PER_DECISION,
    }

    def render(self) -> Any:
        """Return the frame with shape [height, width, 3], or None without a `render_mode`."""
        return render_skyline(self._engine.level, self._engine.state) if self.render_mode else None

    def _make_feature_spec(self) -> _ObservationSpec:
        low = np.zeros(LAYOUT.dense_size, np.float32)
        high, feature_slice = np.ones_like(low), slice(-len(LAYOUT.floats), None)
        low[feature_slice], high[feature_slice] = -_SKYLINE_FEATURE_BOUND, _SKYLINE_FEATURE_BOUND
        return Box(low, high), _expand_tiles


class FlappyEnv(_GameEnv):
    """Flappy, which `gymnasium.make("lab.gym:Flappy-v0")` creates."""

    _game = GAMES["flappy"]
    metadata = SkylineEnv.metadata | {"render_fps": FLAPPY_RATE // FLAPPY_TICKS}

    def render(self) -> Any:
        """Return the frame with shape [height, width, 3], or None without a `render_mode`."""
        return render_flappy(self._engine.course, self._engine.state) if self.render_mode else None

    def _make_feature_spec(self) -> _ObservationSpec:
        shape = (self._game.layout.dense_size,)
        return Box(-_FLAPPY_FEATURE_BOUND, _FLAPPY_FEATURE_BOUND, shape), _decode_floats


def _get_split(settings: GymSettings) -> Split:
    return cast(Split, settings.split)


def _load_levels(
    game: Game, settings: GymSettings, source: str | Path | None
) -> Sequence[Level] | TrainingLevels:
    if isinstance(source, Path):
        return read_levels(game, source)
    if source is not None:
        return [find_level(game, source) or game.parse_level(source, "level")]
    level_settings = extract_settings(LevelSettings, settings)
    levels = _get_split_levels(game, level_settings, _get_split(settings))
    return [levels[levels.find_index(settings.pinned)]] if settings.pinned else levels


@lru_cache(maxsize=4)
def _get_split_levels(game: Game, settings: LevelSettings, split: Split) -> TrainingLevels:
    """Return the levels of `split`, cached so that a vector environment generates each once."""
    levels = TrainingLevels(game, settings)
    levels.series = make_level_series(game, settings, split)
    return levels


def _make_pixel_spec(game: Game, image_size: int) -> _ObservationSpec:
    if not game.layout.make_pixel_layout:
        raise LabError(f"{game.name} has no observation in pixels.", "observation")
    if image_size not in IMAGE_SIZES:
        raise LabError(f"picture_size must be 48 or 84, not {image_size}.", "picture_size")
    layout, shape = game.layout.make_pixel_layout(image_size), (image_size, image_size, 3)
    return Box(0, 255, shape, np.uint8), partial(_decode_image, layout, shape)


def _decode_image(layout: Layout, shape: tuple[int, ...], compact: bytes) -> Array:
    return extract_grids(layout, np.frombuffer(compact, np.uint8)[None]).reshape(shape)


def _expand_tiles(compact: bytes) -> Array:
    """Return the dense view. Unlike the codec's method with its cache, this can be pickled."""
    return _WINDOW_CODEC.to_dense(compact)


def _decode_floats(compact: bytes) -> Array:
    return np.frombuffer(bytearray(compact), np.float32)


gymnasium.register("Skyline-v0", entry_point="lab.gym:SkylineEnv")
gymnasium.register("Flappy-v0", entry_point="lab.gym:FlappyEnv")
