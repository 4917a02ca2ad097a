"""Reports the versions of the software in this worker."""

import sys
from typing import TypedDict

import lab


class Versions(TypedDict):
    lab: str
    python: str
    numpy: str | None
    """None until numpy has been loaded."""


class About:
    def get_versions(self) -> Versions:
        numpy = sys.modules.get("numpy")
        return {
            "lab": lab.__version__,
            "python": sys.version.split()[0],
            "numpy": numpy.__version__ if numpy else None,
        }
