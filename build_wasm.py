"""Assemble Pyodide, numpy, the lab's wheel and the shell into static/built/."""

import sys

from filelock import FileLock

from builder.extras import build_extras
from builder.lab_wheel import build_lab_wheels
from builder.manual import build_manual
from builder.notices import write_notices
from builder.publish import publish_files, write_manifest
from builder.runtime import build_runtime
from builder.shell import bundle_shell, list_api_docs_files
from builder.workspace import CACHE, BuildError, install_node_packages


def build_page() -> None:
    CACHE.mkdir(exist_ok=True)
    with FileLock(CACHE / "lock"):
        install_node_packages()
        runtime = build_runtime()
        groups = [runtime.files, *build_lab_wheels(runtime), bundle_shell()]
        groups += [build_extras(runtime), list_api_docs_files(), write_notices(runtime)]
        groups.append(build_manual())
        write_manifest(
            {name: asset for files in groups for name, asset in publish_files(files).items()}
        )


if __name__ == "__main__":
    try:
        build_page()
    except BuildError as error:
        sys.exit(f"The build failed. {error}")
