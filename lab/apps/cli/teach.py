"""Implements `skyline teach`."""

from dataclasses import dataclass
from pathlib import Path

from lab.apps.cli.display import create_progress_bar, print_report
from lab.apps.cli.flags import parse_with_settings
from lab.formats.model_files import ACTOR_FILE
from lab.training.teaching.loop import teach_in_directory
from lab.training.teaching.session import TeachingSettings


@dataclass
class Options:
    """Teach an actor by correction: rewind each of its failures, and let a teacher play past it."""

    teacher: str
    """A model or ONNX file, a run directory, a shipped model's name, or `policy` for the function
    of that name in a plugin."""
    out: Path
    """The directory for actor.safetensors, the report and the corrections."""
    game: str = ""
    """The game. The default is that of --init, --demos or --teacher."""
    demos: Path | None = None
    """A demo file, or a directory of them, to begin with."""
    init: str = ""
    """An actor file, a run directory or a shipped model's name to begin with."""


def main(arguments: list[str]) -> None:
    options, overrides = parse_with_settings(Options, TeachingSettings, "teach", arguments)
    with create_progress_bar() as progress_bar:
        task_id = progress_bar.add_task("teaching", total=1)
        report = teach_in_directory(
            options.teacher,
            options.game,
            options.out,
            overrides,
            options.demos,
            options.init,
            lambda fraction, text: progress_bar.update(
                task_id, completed=fraction, description=text
            ),
        )
    print_report(report, show_levels=False)
    print(f"Wrote {options.out / ACTOR_FILE}.")
