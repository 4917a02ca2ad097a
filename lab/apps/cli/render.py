"""Implements `skyline render`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from lab.apps.cli.display import create_progress_bar
from lab.apps.cli.flags import parse_options
from lab.errors import LabError
from lab.evaluation.contamination import classify_exposure
from lab.evaluation.episodes import EpisodeSpec, run_episodes
from lab.evaluation.policies import make_policy
from lab.evaluation.suites import EvaluationSettings
from lab.formats.demo import read_demo
from lab.formats.files import read_levels, write_new_file
from lab.formats.identify import identify_file
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model
from lab.formats.output_paths import require_suffix
from lab.games.animation import TICKS_PER_FRAME, render_frames, write_gif
from lab.games.interface import Game, Level, is_playable
from lab.games.skyline.physics import TICKS_PER_SECOND

_MAX_SECONDS = 120
_CAPTIONS = {
    "unseen": "A model on a level it has never seen",
    "seen": "A model on a level it trained on",
    "unknown": "A model",
}


@dataclass
class Options:
    """Render a demo, or one episode of a model that takes its most probable actions, as a GIF."""

    source: Positional[str]
    """A demo (.json), a model file, a run directory, or a shipped model's name."""
    out: Path
    """The GIF to write. It must not exist yet."""
    level: str | None = None
    """The level for a model to play: a file, or a name such as held-out-trails-15."""
    seed: int = 0
    """The seed of the held-out level that is generated if --level is not given."""
    difficulty: float = 0.5
    """The difficulty of that level, from 0 to 1."""
    style: str = ""
    """The style of that level. The default is the game's first style."""
    seconds: float = 30
    """The maximum length of the GIF. A longer episode is cut off."""


def main(arguments: list[str]) -> None:
    options = parse_options(Options, "render", arguments)
    if not 0 < options.seconds <= _MAX_SECONDS:
        raise LabError(f"seconds must be above 0 and at most {_MAX_SECONDS}.")
    require_suffix(options.out, ".gif")
    if options.out.exists():
        raise LabError(f"{options.out} exists already. Choose another --out.")
    level, inputs, caption = _load_episode(options)
    clipped_inputs = inputs[: round(options.seconds * TICKS_PER_SECOND)]
    with create_progress_bar() as progress_bar:
        frames = render_frames(level, clipped_inputs, caption)
        gif_bytes = write_gif(
            progress_bar.track(
                frames, len(clipped_inputs) // TICKS_PER_FRAME + 1, description="drawing"
            )
        )
    write_new_file(options.out, gif_bytes)
    truncation_note = (
        f", truncated at {options.seconds:g} seconds" if clipped_inputs != inputs else ""
    )
    print(f"Wrote {options.out} ({len(gif_bytes) / 1e6:.1f} MB{truncation_note}).")


def _load_episode(options: Options) -> tuple[Level, bytes, str]:
    """Return the level, the input of each tick, and the caption."""
    file_bytes = read_model_bytes(options.source, "demo")
    if identify_file(file_bytes).kind != "model":
        demo = read_demo(file_bytes, options.source)
        if options.level:
            raise LabError("--level does not apply to a demo, which contains its own level.")
        return demo.level, demo.inputs, "Demo"
    model = read_model(file_bytes, options.source)
    if not is_playable(game := model.game):
        raise LabError(f"Rendering is not supported for {game.name}.")
    level = _select_level(game, options)
    [outcome] = run_episodes(game, make_policy(model), [EpisodeSpec(level)], options.seed)
    return level, game.inputs_of(level, outcome.actions), _CAPTIONS[classify_exposure(model, level)]


def _select_level(game: Game, options: Options) -> Level:
    if options.level is None:
        style = EvaluationSettings(style=options.style).resolve_for_game(game).style
        return game.generate("held-out", options.seed, options.difficulty, style)
    return read_levels(game, Path(options.level))[0]
