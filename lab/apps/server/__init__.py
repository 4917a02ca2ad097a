"""The HTTP server for the page, its runtime and the library."""

from lab.apps.server.app import create_app
from lab.apps.server.serve import serve

__all__ = ["create_app", "serve"]
