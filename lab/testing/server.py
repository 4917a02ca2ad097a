"""Serves the lab, or an exported site, from a background thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from lab.apps.server import create_app
from lab.apps.server.serve import create_listener
from lab.errors import LabError


@contextmanager
def serve_lab(
    site: str | Path | None = None, *, data: str | Path | None = None, port: int = 0
) -> Iterator[str]:
    """Serve the lab on loopback until the context exits, and yield its URL.

    Args:
        site: A directory to serve as static files, such as the output of `skyline export`. Without
            it, the lab's own server runs.
        data: The directory of the server's library. The default is an empty, temporary library.
        port: The port to listen on. With 0, a free port is chosen.
    """
    if site and data:
        raise LabError("Pass site or data, not both: an exported site's library is in the browser.")
    if site and not Path(site).is_dir():
        raise LabError(f"The site {site} is not a directory. Create it with `skyline export`.")
    with TemporaryDirectory() as empty_library, create_listener("127.0.0.1", port) as listener:
        app = (
            Starlette(routes=[Mount("/", StaticFiles(directory=site, html=True))])
            if site
            else create_app(Path(data or empty_library))
        )
        config = uvicorn.Config(
            app, ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=3
        )
        server = uvicorn.Server(config)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        # The socket already listens, so connections queue until the thread accepts them.
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
