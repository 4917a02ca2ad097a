"""Implements `skyline record`."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

from tyro.conf import Positional

from lab.apps.cli.display import create_progress_bar
from lab.apps.cli.flags import parse_options, validate_count
from lab.errors import LabError
from lab.evaluation.demos import record_demos
from lab.evaluation.suites import EvaluationSettings
from lab.formats.demo import write_demo
from lab.formats.files import read_levels, write_new_file
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model
from lab.formats.output_paths import require_directory_name
from lab.games.interface import Level, Playable, require_playable

_ATTEMPTS_PER_DEMO = 20
_MAX_COUNT = 100_000


@dataclass
class Options:
    """Record a demo of each level that a model completes. The demos are marked as a model's."""

    model: Positional[str]
    """An actor file, a run directory, or a shipped model's name."""
    out: Path
    """The directory to write the demos to. Existing files are never overwritten."""
    count: int = 50
    """The maximum number of demos to write."""
    levels: Path | None = None
    """A level file, a directory of them or a level's name, instead of generated training levels."""
    campaign: bool = False
    """Play the campaign instead of generated training levels."""
    difficulty: float = 0.5
    """The difficulty of the generated levels, from 0 to 1."""
    style: str = ""
    """The style of the generated levels. The default is the game's first style."""
    seed: int = 0
    """The seed of the first generated level, and of action sampling."""
    sampled: bool = False
    """Sample each action instead of taking the most probable one."""


def main(arguments: list[str]) -> None:
    options = parse_options(Options, "record", arguments)
    require_directory_name(options.out)
    validate_count("count", options.count, _MAX_COUNT)
    model = read_model(read_model_bytes(options.model), options.model)
    demos = record_demos(
        model, _select_levels(require_playable(model.game), options), options.seed, options.sampled
    )
    paths = (options.out / f"demo-{index:05}.json" for index in count(1))
    unused_paths = (path for path in paths if not path.exists())
    demo_count = 0
    with create_progress_bar() as progress_bar:
        for demo in progress_bar.track(
            islice(demos, options.count), options.count, description="recording"
        ):
            write_new_file(next(unused_paths), write_demo(demo))
            demo_count += 1
    if not demo_count:
        raise LabError("The model completed none of the levels, so there is no demo to write.")
    shortfall_note = "" if demo_count == options.count else " The model completed no more levels."
    total_count = len(list(options.out.glob("demo-*.json")))
    total_note = f" It now contains {total_count}." * (total_count > demo_count)
    print(f"Wrote {demo_count} demos to {options.out}.{total_note}{shortfall_note}")


def _select_levels(game: Playable, options: Options) -> Iterable[Level]:
    if options.levels:
        return read_levels(game, options.levels)
    if options.campaign:
        return game.campaign()
    style = EvaluationSettings(style=options.style).resolve_for_game(game).style
    seeds = range(options.seed, options.seed + _ATTEMPTS_PER_DEMO * options.count)
    return (game.practice(seed, options.difficulty, style) for seed in seeds)
