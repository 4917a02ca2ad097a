"""Hatchling's build hook, which includes the built page in the wheel, under lab/."""

import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PageHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sys.path.insert(0, self.root)
        from build_wasm import build_page
        from builder.publish import list_current_directories
        from builder.workspace import BUILD_DIRECTORY, ROOT, BuildError

        try:
            build_page()
        except BuildError as error:
            sys.exit(str(error))
        if version == "editable":
            return  # The server reads the checkout itself.
        paths = [BUILD_DIRECTORY / "manifest.json", ROOT / "web" / "templates"]
        for path in (*list_current_directories(), *paths):
            build_data["force_include"][str(path)] = f"lab/{path.relative_to(ROOT).as_posix()}"
