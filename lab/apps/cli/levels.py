"""Implements `skyline levels`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from shutil import get_terminal_size
from typing import cast

from tyro.conf import Positional

from lab.apps.cli import sanitise_text
from lab.apps.cli.display import create_progress_bar
from lab.apps.cli.flags import parse_subcommand, validate_count
from lab.errors import LabError
from lab.formats.demo import verify_demo, write_demo
from lab.formats.files import read_levels, write_new_file
from lab.formats.output_paths import require_directory_name
from lab.games.catalogue import GAMES
from lab.games.interface import require_playable
from lab.games.skyline.generator import generate
from lab.games.skyline.level import Level
from lab.games.skyline.solver import DEFAULT_BUDGET, SEARCHING, Search
from lab.games.skyline.svg import render_level_svg

_GAME = require_playable(GAMES["skyline"])
_MAX_COUNT = 50_000
_TILE_LEGEND = "# solid, = ledge, ^ spikes, h and v drones, S start, C checkpoint, G goal"
_MAX_BUDGET = 5_000_000
_STATES_PER_STEP = 2000


@dataclass
class Generate:
    """Generate levels. The same options always give the same levels."""

    out: Path
    """The directory to write the levels to."""
    count: int = 10
    """The number of levels to generate."""
    seed: int = 0
    """The seed of the first level. Each further level uses the next seed."""
    difficulty: float = 0.5
    """The difficulty, from 0 (easiest) to 1 (hardest)."""
    style: str = "rooftops"
    """The generator's style, which determines the kind of terrain."""
    split: str = "training"
    """The split to generate from: training, validation or held-out. The splits are disjoint."""

    def run(self) -> None:
        validate_count("count", self.count, _MAX_COUNT)
        with create_progress_bar() as progress_bar:
            seeds = progress_bar.track(
                range(self.seed, self.seed + self.count), description="generating"
            )
            levels = [generate(self.split, seed, self.difficulty, self.style) for seed in seeds]
        _write_level_files(self.out, levels, ".txt", [level.text for level in levels])


@dataclass
class Convert:
    """Convert levels from the Video Game Level Corpus or Mario AI Framework format to Skyline's."""

    levels: Positional[Path]
    """A level file, a directory of them, or a level's name, such as held-out-trails-15."""
    out: Path
    """The directory to write the converted levels to."""

    def run(self) -> None:
        levels = _load_levels(self.levels)
        _write_level_files(self.out, levels, ".txt", [level.text for level in levels])


@dataclass
class Draw:
    """Draw levels in the terminal, or write them as SVG images."""

    levels: Positional[Path]
    """A level file, a directory of them, or a level's name, such as held-out-trails-15."""
    out: Path | None = None
    """A directory to write SVG images to, instead of drawing in the terminal."""

    def run(self) -> None:
        levels = _load_levels(self.levels)
        if self.out:
            _write_level_files(self.out, levels, ".svg", list(map(render_level_svg, levels)))
            return
        terminal_width = get_terminal_size().columns
        for level in levels:
            print(f"{sanitise_text(level.name)}: {level.width} by {level.height} tiles")
            rows = level.text.replace(".", " ").splitlines()
            for start_column in range(0, level.width, terminal_width):
                section_text = "\n".join(
                    row[start_column : start_column + terminal_width].rstrip() for row in rows
                )
                print(section_text.lstrip("\n"), end="\n\n")
        print(_TILE_LEGEND)


@dataclass
class Solve:
    """Search for a way to clear each level without dying.

    If the search finds none, the level may still be solvable.
    """

    levels: Positional[Path]
    """A level file, a directory of them, or a level's name, such as held-out-trails-15."""
    budget: int = DEFAULT_BUDGET
    """The maximum number of game states to search on each level."""
    out: Path | None = None
    """A directory to write each solution to, as a demo that is marked as scripted."""

    def run(self) -> None:
        validate_count("budget", self.budget, _MAX_BUDGET)
        levels = _load_levels(self.levels)
        demo_paths = _make_output_paths(self.out, levels, ".json") if self.out else []
        for index, level in enumerate(levels):
            search = self._run_search(level)
            if search.actions is None:
                detail_text = (
                    f"The search reached column {search.furthest_column + 1} of {level.width}"
                )
            else:
                detail_text = f"The solution has {len(search.actions)} decisions"
                if demo_paths:
                    inputs = _GAME.inputs_of(level, bytes(search.actions))
                    demo = verify_demo(_GAME, level, inputs, {"source": "scripted"})
                    write_new_file(demo_paths[index], write_demo(demo))
                    detail_text += f", and was written to {sanitise_text(str(demo_paths[index]))}"
            print(f"{sanitise_text(level.name)}: {search.status}. {detail_text}.")

    def _run_search(self, level: Level) -> Search:
        search = Search(level, self.budget)
        if search.advance(_STATES_PER_STEP) == SEARCHING:
            with create_progress_bar() as progress_bar:
                task_id = progress_bar.add_task(sanitise_text(level.name), total=self.budget)
                while search.advance(_STATES_PER_STEP) == SEARCHING:
                    progress_bar.update(task_id, completed=search.expanded)
        return search


def main(arguments: list[str]) -> None:
    subcommands = {"generate": Generate, "convert": Convert, "draw": Draw, "solve": Solve}
    parse_subcommand("levels", arguments, **subcommands).run()


def _load_levels(path: Path) -> list[Level]:
    return cast(list[Level], read_levels(_GAME, path))


def _make_output_paths(directory: Path, levels: Sequence[Level], suffix: str) -> list[Path]:
    require_directory_name(directory)
    paths = [directory / f"{level.name}{suffix}" for level in levels]
    for path in paths:
        if path.exists():
            raise LabError(f"{path} already exists, so nothing was written. Choose another --out.")
    return paths


def _write_level_files(
    directory: Path, levels: Sequence[Level], suffix: str, texts: Sequence[str]
) -> None:
    for path, text in zip(_make_output_paths(directory, levels, suffix), texts, strict=True):
        write_new_file(path, text)
    print(f"Wrote {len(texts)} {suffix} file{'s' * (len(texts) != 1)} to {directory}.")
