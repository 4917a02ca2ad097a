"""Draws the experiment's figure. The page has no plotting library, so the SVG is written here."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from lab.experiments.report.estimates import EstimateTable
from lab.nn import Array

_COLOURS = ("#0072b2", "#d55e00")
_DASHES = ("6 3", "none")
_MAX_TICK_INTERVALS = 5
_WIDTH, _HEIGHT = 760, 350
_TOP, _BOTTOM = 34, 254
_CURVE_LEFT, _CURVE_RIGHT = 50, 420
_FINAL_LEFT, _FINAL_RIGHT = 490, 744


def render_figure(
    names: Sequence[str],
    bands: Mapping[int, tuple[Array, Array]],
    final_results: EstimateTable | None,
    footnote: str,
) -> str:
    """Return an SVG document with the learning curves beside the final clear rates.

    Args:
        names: The names of the two variants.
        bands: By variant index, decision counts [points] and held-out clear rates [seeds, points].
        final_results: The clear rates on the wide suite.
        footnote: A line of text to print at the bottom.
    """
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'width="{_WIDTH}" height="{_HEIGHT}" font-family="sans-serif" font-size="12">',
        "<title>Clear rates on held-out levels, with and without behaviour cloning</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        *_draw_curves(bands),
        *(_draw_final_results(final_results) if final_results else ()),
        _draw_text(_WIDTH / 2, _HEIGHT - 8, footnote),
    ]
    for index, name in enumerate(names):
        x, y = _CURVE_LEFT + 110 * index, _BOTTOM + 60
        elements += [
            _draw_line(index, [(x, y), (x + 28, y)]),
            _draw_text(x + 34, y + 4, name, "start"),
        ]
    legend_text = "Bands and rings show the seeds. Bars are 95% intervals."
    elements.append(_draw_text(_FINAL_RIGHT, _BOTTOM + 64, legend_text, "end"))
    return "\n".join([*elements, "</svg>\n"])


def _draw_curves(bands: Mapping[int, tuple[Array, Array]]) -> Iterator[str]:
    yield from _draw_panel(
        _CURVE_LEFT, _CURVE_RIGHT, "Episodes cleared on the five held-out levels"
    )
    max_decisions = max((float(decisions[-1]) for decisions, _ in bands.values()), default=0) or 1
    scale = (_CURVE_RIGHT - _CURVE_LEFT) / max_decisions
    magnitude = 10 ** math.floor(math.log10(max_decisions / _MAX_TICK_INTERVALS))
    steps = (factor * magnitude for factor in (1, 2, 5, 10))
    tick_step = next(step for step in steps if max_decisions // step <= _MAX_TICK_INTERVALS)
    for tick_index in range(int(max_decisions / tick_step) + 1):
        tick = tick_index * tick_step
        yield _draw_text(_CURVE_LEFT + scale * tick, _BOTTOM + 18, f"{tick:,.0f}")
    yield _draw_text((_CURVE_LEFT + _CURVE_RIGHT) / 2, _BOTTOM + 36, "decisions of training")
    for index, (decisions, values) in bands.items():
        mean, low, high = (
            [(_CURVE_LEFT + scale * x, _to_y(y)) for x, y in zip(decisions, series, strict=True)]
            for series in (values.mean(0), values.min(0), values.max(0))
        )
        outline = _format_points([*low, *reversed(high)])
        yield f'<polygon points="{outline}" fill="{_COLOURS[index]}" opacity="0.15"/>'
        yield _draw_line(index, mean)
        yield _draw_circle(index, *mean[-1], is_filled=True)


def _draw_final_results(table: EstimateTable) -> Iterator[str]:
    level_count = table.estimates[0][0].level_count
    yield from _draw_panel(
        _FINAL_LEFT, _FINAL_RIGHT, f"Final actors on {level_count} more held-out levels"
    )
    group_width = (_FINAL_RIGHT - _FINAL_LEFT) / len(table.sticky_values)
    for sticky_index, sticky in enumerate(table.sticky_values):
        centre = _FINAL_LEFT + group_width * (sticky_index + 0.5)
        yield _draw_text(centre, _BOTTOM + 18, f"sticky {sticky:g}")
        for index, row in table.select_rows(sticky).items():
            x = centre + 44 * (index - 0.5)
            yield _draw_line(index, [(x, _to_y(bound)) for bound in row.interval or ()])
            yield _draw_circle(index, x, _to_y(row.value), is_filled=True)
            for value in row.seed_values:
                yield _draw_circle(index, x + 10, _to_y(value), is_filled=False)


def _draw_panel(left: int, right: int, title: str) -> Iterator[str]:
    yield _draw_text((left + right) / 2, _TOP - 14, title)
    for fraction in (0, 0.25, 0.5, 0.75, 1):
        yield f'<path d="M{left} {_to_y(fraction)}H{right}" stroke="#ddd"/>'
        yield _draw_text(left - 6, _to_y(fraction) + 4, f"{fraction:.0%}", "end")


def _to_y(fraction: float) -> float:
    return _BOTTOM - fraction * (_BOTTOM - _TOP)


def _format_points(points: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _draw_line(index: int, points: Sequence[tuple[float, float]]) -> str:
    style = f'fill="none" stroke="{_COLOURS[index]}" stroke-dasharray="{_DASHES[index]}"'
    return f'<polyline points="{_format_points(points)}" {style} stroke-width="2"/>'


def _draw_circle(index: int, x: float, y: float, *, is_filled: bool) -> str:
    style = f'r="4" fill="{_COLOURS[index]}"' if is_filled else 'r="2.5" fill="none"'
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" {style} stroke="{_COLOURS[index]}"/>'


def _draw_text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
