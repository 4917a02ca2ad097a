"""Converts episodes to scenes and trajectories for the renderer."""

from collections.abc import Sequence
from typing import Any, TypedDict

from lab.games.catalogue import GAMES
from lab.games.interface import Level, Scene, is_playable, require_playable
from lab.games.replay import Trajectory, record_trajectory


class Playback(TypedDict):
    scene: Scene
    trajectory: Trajectory


def replay_actions(level: Level, actions: Sequence[Any] = b"", start: int = 0) -> Playback:
    """Replay an agent's `actions` from spawn point `start`. Without any, it has one frame."""
    game = GAMES[level.game]
    if is_playable(game):
        return replay_inputs(level, game.inputs_of(level, bytes(actions), start), start)
    # This imports numpy, which Play does not load.
    from lab.apps.worker.task_scenes import render_task_episode

    scene, trajectory = render_task_episode(game, level, list(actions))
    return {"scene": scene, "trajectory": trajectory}


def replay_inputs(level: Level, inputs: bytes, start: int = 0) -> Playback:
    """Replay `inputs`, which has one nibble per tick, from spawn point `start`."""
    game = require_playable(GAMES[level.game])
    return {
        "scene": game.scene(level),
        "trajectory": record_trajectory(game.playthrough(level, start), inputs),
    }
