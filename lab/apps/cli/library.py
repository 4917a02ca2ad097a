"""Implements `skyline library`."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from tyro.conf import Positional

from lab.apps.cli import sanitise_text
from lab.apps.cli.display import print_table
from lab.apps.cli.flags import parse_subcommand
from lab.apps.cli.output import use_result_stream
from lab.errors import LabError
from lab.library.item_formats import ITEM_FORMATS
from lab.library.items import get_singular_name
from lab.library.paths import add_path, get_default_directory
from lab.library.store import Library

_OUTCOME_MESSAGES = dict.fromkeys(("held", "duplicate"), "The library already contains")


@dataclass
class Add:
    """Add demos, models and runs to the library. A file that it already has is not added again."""

    paths: Positional[tuple[Path, ...]]
    """The items to add. Each is a file, a run directory, or a directory of demos."""
    data: Path | None = None
    """The library's directory. By default it is in your user data directory."""
    include_source: bool = False
    """Also add the source of a run's plugins and hooks, which every guest can then read."""

    def run(self, library: Library) -> None:
        if not self.paths:
            raise LabError("Pass at least one file or directory to add.")
        for path in self.paths:
            for item in add_path(library, path, self.include_source):
                outcome_text = _OUTCOME_MESSAGES.get(item["outcome"], item["outcome"].title())
                print(
                    f"{outcome_text} the {get_singular_name(item['kind'])} "
                    f"{sanitise_text(item['name'])} ({item['id']})."
                )


@dataclass
class List:
    """List the library's contents, newest first."""

    data: Path | None = None
    """The library's directory. By default it is in your user data directory."""
    json: bool = False
    """Print the items as JSON."""

    def run(self, library: Library) -> None:
        items = [item for kind in ITEM_FORMATS for item in library.list_items(kind)]
        if self.json:
            with use_result_stream():
                print(json.dumps(items, indent=1))
        elif items:
            rows = [
                {**item, "saved": f"{datetime.fromtimestamp(item['saved']):%Y-%m-%d %H:%M}"}
                for item in items
            ]
            print_table(("kind", "name", "author", "saved", "id"), rows)
        else:
            print("The library is empty.")


def main(arguments: list[str]) -> None:
    command = parse_subcommand("library", arguments, add=Add, list=List)
    command.run(Library(command.data or get_default_directory()))
