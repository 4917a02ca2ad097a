"""Renders an episode of a Gymnasium task as a sketch, as its own frames, or as a plot."""

import math
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, Final, Literal

import numpy as np

from lab.apps.worker.sketches import HEIGHT, SKETCHES, WIDTH
from lab.errors import LabError
from lab.games.interface import Action, Game, Level, Scene, compute_digest
from lab.games.replay import Trajectory
from lab.games.skyline.physics import TICKS_PER_SECOND
from lab.nn.inputs import dense_view

_MAX_STEPS: Final = 1000
_MAX_RENDERED_STEPS: Final = 300
_MAX_PIXELS: Final = 2_000_000
"""The limit for all frames together."""
_MAX_LINES, _MAX_COLUMNS, _MAX_PLOTTED_FEATURES = 40, 80, 6


class TaskScene(Scene):
    render_mode: Literal["strokes", "pixels", "text", "plot"]
    width: int
    height: int
    static_strokes: array[float]
    """The strokes that all frames share."""
    frame_values: array[float]
    """For each frame in turn, its strokes or its plotted values in [0, 1]."""
    pixels: bytes
    """The RGB frames, with shape [frames, height, width, 3]."""
    texts: list[str]
    """A text for each frame, or else a name for each plotted value."""
    returns: array[float]
    """The cumulative reward at each frame."""
    note: str


def render_task_episode(
    game: Game, level: Level, actions: Sequence[Action]
) -> tuple[Scene, Trajectory]:
    """Replay `actions` from the level's seed, and return the scene and each tick's frame index."""
    render_mode, environment = _make_rendering_env(game)
    replayed_actions = actions[: _MAX_RENDERED_STEPS if render_mode else _MAX_STEPS]
    scene = TaskScene(
        game=game.name,
        id=compute_digest(f"{level.digest} {replayed_actions}"),
        name=level.name,
        ticksPerSecond=TICKS_PER_SECOND,
        render_mode="plot",
        width=WIDTH,
        height=HEIGHT,
        static_strokes=array("f"),
        frame_values=array("f"),
        pixels=b"",
        texts=[],
        returns=array("f"),
        note=f"The first {len(replayed_actions):,} steps" * (len(replayed_actions) < len(actions)),
    )
    with environment:
        steps = _replay_steps(game, environment, level, replayed_actions, scene["returns"].append)
        if sketch := SKETCHES.get(game.name):
            unwrapped_env, scene["render_mode"] = environment.unwrapped, "strokes"
            for _ in steps:
                scene["frame_values"].extend(chain(*sketch.draw_dynamic(unwrapped_env)))
            scene["static_strokes"].extend(chain(*sketch.draw_static(unwrapped_env)))
        elif render_mode == "rgb_array":
            with _locate_render_errors(environment):
                _add_pixels(scene, (environment.render() for _ in steps), len(replayed_actions) + 1)
        elif render_mode:
            scene["render_mode"] = "text"
            with _locate_render_errors(environment):
                scene["texts"] = [_clean_ansi_text(environment.render()) for _ in steps]
        else:
            _add_plot(scene, game, list(steps))
    if actions and game.seed_effect == "loose":
        scene["note"] = "Approximate replay: this task is not deterministic given its seed"
    fps = min(max(environment.metadata.get("render_fps") or 30, 2), TICKS_PER_SECOND)
    ticks_per_frame = round(TICKS_PER_SECOND / fps)
    tick_count = (len(scene["returns"]) - 1) * ticks_per_frame + 1
    frame_indices = (tick // ticks_per_frame for tick in range(tick_count))
    return scene, {"fields": ["t"], "values": array("i", frame_indices)}


def _make_rendering_env(game: Game) -> tuple[str | None, Any]:
    import gymnasium

    from lab.games.gym_errors import make_registered

    env_id = game.name.removeprefix("gym:")
    if env_id not in gymnasium.registry:
        raise LabError(f"The page cannot show {game.name} being played.")
    env = make_registered(gymnasium.registry[env_id])
    needs_pygame = type(env.unwrapped).__module__.startswith("gymnasium.")
    candidate_modes = (
        () if game.name in SKETCHES else ("ansi",) if needs_pygame else ("rgb_array", "ansi")
    )
    mode = next(
        (mode for mode in candidate_modes if mode in env.metadata.get("render_modes", ())), None
    )
    if not mode:
        return None, env
    env.close()
    return mode, make_registered(gymnasium.registry[env_id], render_mode=mode)


@contextmanager
def _locate_render_errors(environment: Any) -> Iterator[None]:
    from lab.games.gym_errors import raise_at_user_line

    try:
        yield
    except Exception as error:
        raise_at_user_line(environment, "render", error)
        raise


def _replay_steps(
    game: Any,
    environment: Any,
    level: Any,
    actions: Sequence[Action],
    on_return: Callable[[float], None],
) -> Iterator[Any]:
    """Yield each observation while `environment` is in the corresponding state."""
    on_return(episode_return := 0.0)
    yield environment.reset(seed=level.number)[0]
    for action in actions:
        gym_action = game.action_codec.to_gym_action(action)
        observation, reward, terminated, truncated, _ = environment.step(gym_action)
        on_return(episode_return := episode_return + float(np.asarray(reward).item()))
        yield observation
        if terminated or truncated:
            return


def _add_pixels(scene: TaskScene, images: Iterator[object], frame_count: int) -> None:
    frames, shape = [], None
    for image in images:
        frame = np.asarray(image)
        shape = shape or frame.shape
        if frame.shape != shape or frame.ndim != 3 or frame.shape[2] not in (3, 4) or 0 in shape:
            raise LabError(
                f"render returned shape {frame.shape}; expected a constant (height, width, 3)."
            )
        stride = math.ceil(math.sqrt(shape[0] * shape[1] * frame_count / _MAX_PIXELS))
        frames.append(frame[::stride, ::stride, :3].astype(np.uint8))
    scene["render_mode"], scene["pixels"] = "pixels", np.array(frames).tobytes()
    scene["height"], scene["width"], _ = frames[0].shape


def _clean_ansi_text(rendered: object) -> str:
    """Return `rendered` without ANSI colour codes, cropped to the maximum size."""
    lines = re.sub(r"\x1b\[[0-9;]*m", "", str(rendered)).strip("\n").splitlines()
    return "\n".join(line[:_MAX_COLUMNS] for line in lines[:_MAX_LINES])


def _add_plot(scene: TaskScene, game: Any, observations: list[Any]) -> None:
    compact_observations = b"".join(map(game.observation_codec.encode, observations))
    values = dense_view(game.layout, compact_observations).astype(float)
    minima, ranges = values.min(0), np.ptp(values, axis=0)
    feature_indices = np.sort(np.argsort(ranges == 0, kind="stable")[:_MAX_PLOTTED_FEATURES])
    scaled_values = np.where(ranges > 0, (values - minima) / np.where(ranges > 0, ranges, 1), 0.5)
    scene["frame_values"].extend(scaled_values[:, feature_indices].ravel().tolist())
    scene["texts"] = [
        f"[{i}] {minima[i]:.3g} to {minima[i] + ranges[i]:.3g}" for i in feature_indices.tolist()
    ]
