"""Renders an entire Skyline level as SVG."""

import re
from collections.abc import Iterable
from html import escape

from lab.games.skyline.level import Level

_PIXELS_PER_TILE = 12
_FLAG_PATH = "m.2 1v-1.4l.8 .35l-.65 .35v.7z"
_DRONE_PATH = "m.5 .1l.4 .4l-.4 .4l-.4-.4z"
# Each tile pattern's colour and its path from the top-left corner. `n` is the run's length.
_SHAPES_BY_PATTERN = {
    "#+": ("#39458f", "h{n}v1.04h-{n}z"),
    "=+": ("#ffb547", "h{n}v.25h-{n}z"),
    r"\^": ("#ff3d68", "m0 1l.25-.7l.25 .7l.25-.7l.25 .7z"),
    "h": ("#ff3d68", _DRONE_PATH + "m-2 .36h4v.08h-4z"),
    "v": ("#ff3d68", _DRONE_PATH + "m-.04-1.6h.08v4h-.08z"),
    "S": ("#3ee6ff", "m.15 .1h.7v.9h-.7z"),
    "C": ("#5dffb0", _FLAG_PATH),
    "G": ("#ffe066", _FLAG_PATH),
}


def render_level_svg(level: Level, death_tiles: Iterable[tuple[int, int]] = ()) -> str:
    """Return an SVG of `level`, with a cross on each (column, row) of `death_tiles`.

    A cross above or below the level is clamped to its edge.
    """
    width, height = level.width, level.height
    svg_elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" viewBox="0 0 {width} {height}" '
        f'width="{width * _PIXELS_PER_TILE}" height="{height * _PIXELS_PER_TILE}">'
        f"<title>{escape(''.join(filter(str.isprintable, level.name)))}</title>"
        f'<rect width="{width}" height="{height}" fill="#080a1f"/>'
    ]
    for pattern, (colour, outline) in _SHAPES_BY_PATTERN.items():
        path_data = "".join(
            f"M{match.start()} {row}{outline.format(n=len(match[0]))}"
            for row, tiles in enumerate(level.text.split())
            for match in re.finditer(pattern, tiles)
        )
        svg_elements.append(f'<path fill="{colour}" d="{path_data}"/>')
    cross_path = "".join(
        f"M{column} {min(max(row, 0), height - 1)}l1 1m0-1l-1 1"
        for column, row in sorted(set(death_tiles))
    )
    return "".join(
        [*svg_elements, f'<path stroke="#fff" stroke-width=".25" d="{cross_path}"/></svg>\n']
    )
