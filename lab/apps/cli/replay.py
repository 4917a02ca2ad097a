"""Implements `skyline replay`."""

import json
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from lab.apps.cli.flags import parse_options
from lab.apps.cli.output import use_result_stream
from lab.formats.files import read_demo_file


@dataclass
class Options:
    """Verify a demo by replaying it. Unless it is a correction, it must complete its level."""

    demo: Positional[Path]
    """The demo file (.json)."""
    json: bool = False
    """Print the result as JSON."""


def main(arguments: list[str]) -> None:
    options = parse_options(Options, "replay", arguments)
    demo = read_demo_file(options.demo)
    tick_count, level_name = len(demo.inputs), demo.level.name
    if options.json:
        metadata = {
            "level": level_name,
            "ticks": tick_count,
            "deaths": demo.deaths,
            "source": demo.source,
        }
        with use_result_stream():
            print(json.dumps({"completed": demo.completed, **metadata}))
    else:
        outcome = "Completes" if demo.completed else "Plays part of"
        print(
            f"{outcome} {level_name} in {tick_count:,} ticks. "
            f"Deaths: {demo.deaths}. Source: {demo.source}."
        )
