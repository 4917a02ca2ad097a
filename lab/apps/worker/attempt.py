"""One attempt at a level in Play, which a model may control or race as a ghost."""

from array import array
from typing import TYPE_CHECKING, Final, Literal, NotRequired, TypedDict

from lab.games.interface import Level, Playable, Playthrough, require_playable
from lab.games.replay import Trajectory

if TYPE_CHECKING:
    from lab.formats.model import Model

MAX_GHOST_TICKS_PER_CALL: Final = 32
"""A ghost that joins late catches up by at most this many ticks per call, to keep frames on time.
"""


Source = Literal["player", "assisted", "model"]


class PlayFrame(TypedDict):
    """The poses of the last tick for the renderer, and the buttons held during it."""

    runner: Trajectory
    ghost: Trajectory | None
    nibble: int
    is_unattended: bool
    """Whether a life has just ended without any button being pressed."""
    cleared: NotRequired[Source]
    """Who played. It is present only in the frame that reaches the goal."""


class ModelController:
    """Provides a model's input for each tick. The input changes only at decision ticks."""

    def __init__(self, model: Model, playthrough: Playthrough) -> None:
        from random import Random

        from lab.evaluation.policies import make_policy

        self.playthrough = playthrough
        self._nibbles = require_playable(model.game).nibbles
        self._policy = make_policy(model)
        self._policy.start_episode(0, Random(0))

    def get_next_nibble(self) -> int:
        if not self.playthrough.at_decision:
            return self.playthrough.inputs[-1]
        return self._nibbles[int(self._policy.act([0], [self.playthrough.observe()])[0])]


class Attempt:
    def __init__(self, game: Playable, level: Level, model: Model | None = None) -> None:
        self.game, self.level = game, level
        self.playthrough = game.playthrough(level)
        self._model_ticks = 0
        self.player_ticks: list[tuple[int, int]] = []
        """The (start, stop) ranges of the ticks that the model did not control."""
        self._has_player_input = False
        self.set_model(model)

    def set_model(self, model: Model | None) -> None:
        """Set the model for takeover and the ghost. A model for another game is ignored."""
        self._model = model if model and model.game is self.game else None
        self._controller: ModelController | None = None
        self._ghost: ModelController | None = None

    @property
    def source(self) -> Source:
        if self._model_ticks == 0:
            return "player"
        return "model" if self._model_ticks == len(self.playthrough.inputs) else "assisted"

    def advance(self, nibbles: bytes, is_model_controlled: bool, ghost: bool) -> PlayFrame:
        """Play one tick for each of `nibbles`, and return the last frame.

        If `is_model_controlled`, the model's input replaces `nibbles`. If `ghost`, the ghost
        advances too.
        """
        playthrough = self.playthrough
        if not is_model_controlled:
            self._controller = None
        elif self._model and not self._controller:
            self._controller = ModelController(self._model, playthrough)

        previous_pose, is_unattended = playthrough.pose(), False
        start_tick = len(playthrough.inputs)
        for nibble in nibbles:
            if playthrough.completed:
                break
            previous_pose, previous_deaths = playthrough.pose(), playthrough.deaths
            playthrough.tick(self._controller.get_next_nibble() if self._controller else nibble)
            self._model_ticks += self._controller is not None
            self._has_player_input |= bool(nibble or self._controller)
            if playthrough.deaths > previous_deaths:
                is_unattended, self._has_player_input = not self._has_player_input, False
        if not self._controller and len(playthrough.inputs) > start_tick:
            if self.player_ticks and self.player_ticks[-1][1] == start_tick:
                start_tick, _ = self.player_ticks.pop()
            self.player_ticks.append((start_tick, len(playthrough.inputs)))
        return {
            "runner": make_tick_trajectory(previous_pose, playthrough),
            "ghost": self._advance_ghost(len(nibbles)) if ghost else None,
            "nibble": playthrough.inputs[-1] if playthrough.inputs else 0,
            "is_unattended": is_unattended,
        }

    def _advance_ghost(self, tick_count: int) -> Trajectory | None:
        """Advance the ghost's playthrough. Return None until it catches up with the player."""
        if not self._model:
            return None
        if not self._ghost:
            self._ghost = ModelController(self._model, self.game.playthrough(self.level))
        ghost_playthrough = self._ghost.playthrough
        lag_ticks = len(self.playthrough.inputs) - len(ghost_playthrough.inputs)
        previous_pose = ghost_playthrough.pose()
        for _ in range(min(lag_ticks, tick_count + MAX_GHOST_TICKS_PER_CALL)):
            if ghost_playthrough.completed:
                break
            previous_pose = ghost_playthrough.pose()
            ghost_playthrough.tick(self._ghost.get_next_nibble())
        has_caught_up = ghost_playthrough.completed or len(ghost_playthrough.inputs) == len(
            self.playthrough.inputs
        )
        return make_tick_trajectory(previous_pose, ghost_playthrough) if has_caught_up else None


def make_tick_trajectory(
    previous_pose: tuple[int, ...], playthrough: Playthrough, pose: tuple[int, ...] = ()
) -> Trajectory:
    """Return the step from `previous_pose` to `pose`, which defaults to the current pose."""
    return {
        "fields": list(playthrough.pose_fields),
        "values": array("i", previous_pose + (pose or playthrough.pose())),
    }
