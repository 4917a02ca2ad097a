"""Renders an episode as a looping GIF that plays in real time."""

import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Final

from PIL import Image, ImageDraw, ImageFont

from lab.errors import LabError
from lab.games.catalogue import GAMES
from lab.games.flappy.renderer import render_flappy
from lab.games.interface import Level, require_playable
from lab.games.skyline.physics import TICKS_PER_SECOND
from lab.games.skyline.renderer import HEIGHT, WIDTH, render_skyline
from lab.nn import Array

TICKS_PER_FRAME: Final = 3
"""GIF durations are multiples of 10 ms, and three ticks last exactly 50 ms."""

_FRAME_MS = 1000 * TICKS_PER_FRAME // TICKS_PER_SECOND
_LAST_FRAME_MS = 1200
_TRAIL_TICKS = 36
# Each renderer takes a level and the recent states, with the current state last.
_RENDERERS: dict[str, Callable[[Any, list[Any]], Array]] = {
    "skyline": lambda level, states: render_skyline(level, states[-1], states),
    "flappy": lambda level, states: render_flappy(level, states[-1]),
}


def render_frames(level: Level, inputs: bytes, caption: str) -> Iterator[Image.Image]:
    """Replay `inputs`, one nibble per tick, on `level`, and yield the frames with `caption`."""
    if level.game not in _RENDERERS:
        raise LabError(f"Rendering is not supported for {level.game}.")
    playthrough: Any = require_playable(GAMES[level.game]).playthrough(level)
    states = [playthrough.state]
    for tick, nibble in enumerate(inputs, 1):
        previous_deaths = playthrough.deaths
        playthrough.tick(nibble)
        states = [
            *(states[-_TRAIL_TICKS:] if playthrough.deaths == previous_deaths else ()),
            playthrough.state,
        ]
        if tick % TICKS_PER_FRAME == 0 or tick == len(inputs):
            frame = Image.fromarray(_RENDERERS[level.game](level, states))
            _draw_text(frame, caption, (10, 12), 13, "lt", "#f2f5ff")
            if playthrough.completed:
                _draw_text(frame, "LEVEL CLEAR", (WIDTH // 2, HEIGHT // 3), 34, "mm", "#ffe066")
            yield frame.quantize(method=Image.Quantize.MAXCOVERAGE)


def _draw_text(
    frame: Image.Image,
    text: str,
    position: tuple[int, int],
    font_size: int,
    anchor: str,
    colour: str,
) -> None:
    ImageDraw.Draw(frame).text(position, text, colour, ImageFont.load_default(font_size), anchor)


def write_gif(frames: Iterable[Image.Image]) -> bytes:
    """Return `frames` as a GIF file that pauses on the last frame."""
    first_frame, *remaining_frames = frames
    durations_ms = [_FRAME_MS] * len(remaining_frames) + [_LAST_FRAME_MS]
    file = io.BytesIO()
    first_frame.save(
        file, "GIF", save_all=True, append_images=remaining_frames, duration=durations_ms, loop=0
    )
    return file.getvalue()
