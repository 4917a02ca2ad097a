"""The base class of environment wrappers, and games whose observations are transformed."""

from collections.abc import Callable, Sequence
from typing import Any

from lab.games.action_masks import attach_action_mask, get_action_mask
from lab.games.interface import Action, Environment, Game, Level, Limits
from lab.layout import Layout
from lab.nn.inputs import dense_view

Transform = Callable[[bytes], bytes]


class Wrapper:
    """Wraps an environment, and delegates to it every attribute that the wrapper lacks."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment

    def __getattr__(self, name: str) -> Any:
        return getattr(self.environment, name)


class TransformedGame:
    """Applies `transform` to the observations of `game`, and delegates other attributes to it."""

    heuristic = None

    def __init__(self, game: Game, transform: Transform, layout: Layout | None = None) -> None:
        self.game, self.transform, self.layout = game, transform, layout or game.layout

    def __getattr__(self, name: str) -> Any:
        return getattr(self.game, name)

    def environment(self, limits: Limits) -> Environment:
        return TransformedEnvironment(self.game.environment(limits), self.transform)


def get_observation_transform(game: Game) -> Transform:
    """Return the composed transforms of `game`, for raw observations such as a demo's."""
    if not isinstance(game, TransformedGame):
        return lambda observation: observation  # `bytes` would drop a task's original observation.
    inner_transform, outer_transform = get_observation_transform(game.game), game.transform
    return lambda observation: outer_transform(inner_transform(observation))


def unwrap_game(game: Game) -> Game:
    return unwrap_game(game.game) if isinstance(game, TransformedGame) else game


def flatten_images(game: Game) -> Game:
    """Return `game` with any image in its observations converted to float features."""
    if not (layout := game.layout).image:
        return game
    flat_layout = Layout(tuple(f"observation {index}" for index in range(layout.dense_size)))
    return TransformedGame(game, lambda compact: dense_view(layout, compact).tobytes(), flat_layout)


class TransformedEnvironment(Wrapper):
    def __init__(self, environment: Environment, transform: Transform) -> None:
        super().__init__(environment)
        self._transform_bytes = transform

    def _apply_transform(self, observation: bytes) -> bytes:
        return attach_action_mask(self._transform_bytes(observation), get_action_mask(observation))

    def reset(self, level: Level, start: int = 0) -> bytes:
        return self._apply_transform(self.environment.reset(level, start))

    def step(self, action: Action) -> tuple[bytes, float, int]:
        observation, reward, status = self.environment.step(action)
        return self._apply_transform(observation), reward, status

    def restore(self, level: Level, saved: Sequence[Any]) -> bytes:
        return self._apply_transform(self.environment.restore(level, saved))
