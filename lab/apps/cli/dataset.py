"""Implements `skyline dataset`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from lab.apps.cli import sanitise_text
from lab.apps.cli.display import create_progress_bar
from lab.apps.cli.flags import parse_with_settings
from lab.formats.files import require_minari
from lab.training.dataset_settings import DatasetSettings
from lab.training.start import to_path_list


@dataclass
class Options:
    """Write a model's episodes, failures included, or a set of demos, as a Minari dataset."""

    source: Positional[str]
    """A model, as `skyline eval` takes it, or a demo or a directory of demos."""
    out: Path
    """The dataset's directory. An existing dataset is never overwritten."""
    levels: Path | None = None
    """A level's name or file, or a directory of files, to play in rotation instead of generated
    training levels."""
    game: str = ""
    """The game, for a function or an ONNX file that does not name one. The default is skyline."""
    action_format: str = ""
    """What the outputs of an external ONNX file mean. See `skyline eval --help`."""


def main(arguments: list[str]) -> None:
    options, overrides = parse_with_settings(Options, DatasetSettings, "dataset", arguments)
    require_minari()
    from lab.training.dataset_export import export_dataset

    with create_progress_bar() as progress_bar:
        task_id = progress_bar.add_task("writing", total=1)
        episode_count, step_count = export_dataset(
            options.source,
            options.out,
            options.game,
            overrides,
            to_path_list(options.levels),
            options.action_format,
            lambda fraction: progress_bar.update(task_id, completed=fraction),
        )
    print(
        sanitise_text(f"Wrote {episode_count:,} episodes ({step_count:,} steps) to {options.out}.")
    )
