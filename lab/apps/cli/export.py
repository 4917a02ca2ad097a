"""Implements `skyline export`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from tyro.conf import Positional, UseAppendAction, arg

from lab.apps.cli import sanitise_text
from lab.apps.cli.display import create_progress_bar
from lab.apps.cli.flags import parse_options
from lab.apps.server.export import export_site, read_named_models
from lab.apps.worker.replays import can_run_in_browser
from lab.formats.model_files import get_unfinished_warning
from lab.formats.model_types import read_model
from lab.formats.output_paths import require_directory_name


@dataclass
class Options:
    """Export the lab as a static web site. Each visitor's work is stored in their own browser."""

    directory: Positional[Path]
    """The directory to write the site to. Your own files in it are never overwritten."""
    model: Annotated[UseAppendAction[list[str]], arg(metavar="PATH")] = field(default_factory=list)
    """A model file or run directory to evaluate and add to the site. Repeat the flag for several.
    Each is named by its file's stem or its directory."""


def main(arguments: list[str]) -> None:
    options = parse_options(Options, "export", arguments)
    directory = options.directory
    require_directory_name(directory)
    models = read_named_models(options.model)
    for warning in filter(None, map(get_unfinished_warning, options.model)):
        print(sanitise_text(warning))
    with create_progress_bar() as progress_bar:
        progress_bar.add_task("evaluating the models", total=None)
        size = export_site(directory, models=models)
    print(
        f"Wrote the lab to {directory} ({size / 1e6:.1f} MB). Put that directory on any web host."
    )
    for name, file_bytes in models.items():
        print(sanitise_text(f"The player for {name} is embed.html?model={quote(name, safe='')}"))
        if not can_run_in_browser(read_model(file_bytes)):
            print("  The model needs custom code, so the site shows only its results and replays.")
    print("To try it here, run this in the directory: python -m http.server --bind 127.0.0.1")
