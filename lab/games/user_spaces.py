"""Converts observations and actions to and from the Gymnasium form that user code handles.

For a game that is not a Gymnasium task, that form is the dense view and the action's index.
"""

import hashlib
from functools import lru_cache
from typing import Any, Final

import numpy as np

from lab.errors import LabError
from lab.games.interface import Action, Game
from lab.games.task import TaskObservation, copy_containers, sample_observations
from lab.games.window_codec import WindowCodec
from lab.games.wrappers import TransformedGame
from lab.layout import Layout, infer_image_shape
from lab.nn import Array
from lab.nn.inputs import dense_view, to_compact
from lab.plugins import CodeError, Hook, make_code_error

MAX_OBSERVATION_SIZE: Final = 10_000
_PROBED_DECISIONS: Final = 100


def to_user_observation(game: Game, compact: bytes) -> Any:
    """Return a new copy at each call, which the user's code may modify."""
    if isinstance(compact, TaskObservation):
        return copy_containers(compact.original)
    if game.layout.planes:
        return _get_window_codec(game).to_dense(compact)
    return dense_view(game.layout, compact)[0]


def from_user_observation(game: Game, observation: Any) -> bytes:
    """Return the compact form of `observation`. Raise LabError if it does not fit `game`."""
    if codec := game.observation_codec:
        compact = TaskObservation(codec.encode(observation))
        compact.original = observation
        return compact
    dense = _to_finite_array(observation)
    if dense is None or dense.size != game.layout.dense_size:
        dense_size = game.layout.dense_size
        raise LabError(f"An observation of {game.name} must be {dense_size:,} finite numbers.")
    return to_compact(game.layout, dense)


def to_user_action(game: Game, action: Action) -> Any:
    """Return `action` as the game's Gymnasium environment takes it, clipped to its bounds."""
    if codec := game.action_codec:
        return codec.to_gym_action(action)
    return action if isinstance(action, int) else np.clip(action, *np.array(game.bounds).T)


def from_user_action(game: Game, value: Any) -> Action:
    """Return the Action for `value`, which is a Gymnasium action or an action's name."""
    try:
        if isinstance(value, str):
            return game.actions.index(value)
        if codec := game.action_codec:
            action: Action = codec.from_gym_action(value)
            return action
        if game.bounds:
            return list(np.asarray_chkfinite(value, float).reshape(len(game.actions)).tolist())
        return range(len(game.actions)).index(np.asarray(value).item())
    except TypeError, ValueError, LookupError:
        valid_names = ", ".join(game.actions[:10])
        raise CodeError(
            f"The policy returned {value!r:.60}, which is not an action of {game.name} "
            f"({valid_names})."
        ) from None


class ObservedGame(TransformedGame):
    """A game with a user's `observe` hook. The layout is inferred from sample outputs."""

    def __init__(self, game: Game, hook: Hook) -> None:
        self.hook, self.game = hook, game
        outputs = list(map(self._call_hook, sample_observations(game, _PROBED_DECISIONS)))
        digest = hashlib.sha256(b"".join(map(np.ndarray.tobytes, outputs)))
        self.output_hash = digest.hexdigest()[:12]
        """A hash of the hook's outputs during a fixed sequence of random actions."""
        super().__init__(game, self._transform_observation, _infer_layout(game, outputs))

    def _call_hook(self, compact: bytes) -> Array:
        try:
            output = self.hook.function(to_user_observation(self.game, compact))
        except Exception as error:
            raise make_code_error("observe", error) from error
        if getattr(output, "dtype", None) == np.uint8 and infer_image_shape(output.shape):
            return np.array(output)
        array = _to_finite_array(output)
        if array is None or not 1 <= array.size <= MAX_OBSERVATION_SIZE:
            raise CodeError(
                f"observe must return 1 to {MAX_OBSERVATION_SIZE:,} finite numbers or a uint8 "
                f"image, not {output!r:.60}."
            )
        return array

    def _transform_observation(self, compact: bytes) -> bytes:
        output, layout = self._call_hook(compact), self.layout
        if output.size != layout.dense_size or (output.dtype == np.uint8) != bool(layout.image):
            raise CodeError(
                f"observe returned {output.size:,} values, but {layout.dense_size:,} on an "
                "earlier call. Its size and dtype must be constant."
            )
        if not layout.planes:
            return output.tobytes()
        if not (compact_output := _get_window_codec(self.game).to_compact(output.tobytes())):
            raise CodeError(
                "observe returned tile values other than 0 and 1, unlike its first calls."
            )
        return compact_output


@lru_cache(maxsize=8)
def make_observed_game(game: Game, hook: Hook) -> ObservedGame:
    return ObservedGame(game, hook)


def _infer_layout(game: Game, observations: list[Array]) -> Layout:
    """Return the layout of the hook's outputs, `observations`.

    If they are still binary tile windows, the game's layout is retained, together with the sparse
    first layer and its tuned learning rates.
    """
    layout, first_output = game.layout, observations[0]
    if first_output.dtype == np.uint8:
        return Layout((), image=infer_image_shape(first_output.shape))
    if layout.planes and all(
        output.size == layout.dense_size and _get_window_codec(game).to_compact(output.tobytes())
        for output in observations
    ):
        return layout
    return Layout(tuple(f"observation {index}" for index in range(first_output.size)))


@lru_cache(maxsize=8)
def _get_window_codec(game: Game) -> WindowCodec:
    return WindowCodec(game.layout)


def _to_finite_array(value: Any) -> Array | None:
    try:
        array: Array = np.array(value, np.float32)
    except TypeError, ValueError:
        return None
    return array if np.count_nonzero(np.isfinite(array)) == array.size else None
