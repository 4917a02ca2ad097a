"""Implements `skyline onnx`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from lab.apps.cli.flags import parse_options
from lab.formats.model_files import convert_to_onnx


@dataclass
class Options:
    """Convert an actor (a trained policy network) to ONNX, so that other programs can run it."""

    model: Positional[str]
    """An actor file, a run directory, or a shipped model's name."""
    out: Path
    """The file to write. It must not exist yet."""
    action_format: str = ""
    """Copy an external ONNX file with its action format recorded: direct, factorised, normalised or
    squashed."""


def main(arguments: list[str]) -> None:
    options = parse_options(Options, "onnx", arguments)
    convert_to_onnx(options.model, options.out, options.action_format)
    print(f"Wrote {options.out}.")
