"""Implements `skyline serve`."""

from dataclasses import dataclass
from pathlib import Path

from lab.apps.cli.flags import parse_options


@dataclass
class Options:
    """Start the lab's web page, with a library that stores your demos, models and runs."""

    port: int = 8000
    """The port to listen on. With 0, a free port is chosen."""
    host: str = "127.0.0.1"
    """The address to listen on. If other computers can reach it, the lab prints one link for
    guests and one for you, its owner."""
    data: Path | None = None
    """The library's directory. By default it is in your user data directory."""
    public_url: str | None = None
    """The address that browsers open, if the lab is behind a proxy, JupyterHub or Docker, such as
    https://example.org/lab/. The lab then prints the two links too."""


def main(arguments: list[str]) -> None:
    options = parse_options(Options, "serve", arguments)
    from lab.apps.server import serve  # Imported here, so that --help stays fast.

    serve(options.host, options.port, options.data, options.public_url)
