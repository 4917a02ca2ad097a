"""Collects the licences of all the packages that the page includes."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from zipfile import ZipFile

from builder.extras import download_extra_wheels
from builder.runtime import PYODIDE, Runtime
from builder.workspace import BUILDER, CACHE, NODE_MODULES, ROOT, BuildError

NOTICES_FILE = "THIRD-PARTY-NOTICES.txt"
_NODE_LICENCE_GLOBS = ("LICENSE*", "NOTICE*", "swagger-ui-bundle.js.LICENSE.txt")
_LICENCE_PATTERN = re.compile(r"LICENSE|COPYING|licenses/license\.txt")
_EDITOR_SCOPES = ("@codemirror/", "@lezer/")
_INTRODUCTION = """\
Skyline Lab's page includes the software below, each under its own licence. CPython's standard
library and the Python packages are compiled to bytecode, without the parts that the lab never uses.
"""
_PYODIDE_NOTE = """\
Pyodide is under the Mozilla Public License 2.0, which follows. Its source is at that address.
Its interpreter is built with Emscripten, and links libraries such as zlib, bzip2, xz, Zstandard,
SQLite, libffi and hiwire. See https://docs.python.org/3/license.html for those of CPython.
"""


def write_notices(runtime: Runtime) -> dict[str, Path]:
    """Write `NOTICES_FILE`, and return its path by asset name."""
    sections = [_INTRODUCTION]
    for title, files in _iterate_packages(runtime):
        if not files:
            raise BuildError(f"{title} has no licence file.")
        sections.append(f"{'=' * 79}\n{title}\n{'=' * 79}")
        sections += (
            f"--- {name} ---\n\n{file_bytes.decode().strip()}" for name, file_bytes in files.items()
        )
    (CACHE / NOTICES_FILE).write_bytes("\n\n".join(sections).encode() + b"\n")
    return {NOTICES_FILE: CACHE / NOTICES_FILE}


def _iterate_packages(runtime: Runtime) -> Iterator[tuple[str, Mapping[str, bytes]]]:
    """Yield each included package's title, and its licence files by name."""
    pinned_versions = json.loads((ROOT / "package.json").read_bytes())["dependencies"]
    python_version = json.loads((PYODIDE / "pyodide-lock.json").read_bytes())["info"]["python"]
    # Pyodide's package holds no licence file. micropip, of the same project, has the same licence.
    (mozilla_licence,) = _read_wheel_licences(
        runtime.files["micropip"], path_filter="dist-info"
    ).values()
    yield (
        f"Pyodide {pinned_versions['pyodide']} (https://github.com/pyodide/pyodide)",
        {"About": _PYODIDE_NOTE.encode(), "LICENSE": mozilla_licence},
    )
    yield (
        f"CPython {python_version} (https://www.python.org)",
        {"LICENSE": (BUILDER / "cpython-license.txt").read_bytes()},
    )
    for wheel in (*runtime.files.values(), *download_extra_wheels()):
        if wheel.suffix == ".whl":
            name, version = wheel.name.split("-")[:2]
            name = name.replace("_", "-")
            title = f"{name} {version} (https://pypi.org/project/{name}/)"
            yield title, _read_wheel_licences(wheel)
    versions = _resolve_bundled_versions(pinned_versions.keys() - {"esbuild", "pyodide"})
    for name, version in sorted(versions.items()):
        paths = (
            path for pattern in _NODE_LICENCE_GLOBS for path in (NODE_MODULES / name).glob(pattern)
        )
        files = {path.name: path.read_bytes() for path in paths}
        yield f"{name} {version} (https://www.npmjs.com/package/{name})", files


def _resolve_bundled_versions(names: Iterable[str]) -> dict[str, str]:
    """Return the versions of the packages `names` and of their bundled dependencies."""
    versions: dict[str, str] = {}
    for name in names:
        package_metadata = json.loads((NODE_MODULES / name / "package.json").read_bytes())
        # Only the editor's dependencies are bundled. The others are types and install scripts.
        dependencies = (
            package_metadata.get("dependencies", ()) if name.startswith(_EDITOR_SCOPES) else ()
        )
        versions |= {name: package_metadata["version"]} | _resolve_bundled_versions(dependencies)
    return versions


def _read_wheel_licences(wheel: Path, path_filter: str = "") -> dict[str, bytes]:
    with ZipFile(wheel) as archive:
        names = filter(_LICENCE_PATTERN.search, archive.namelist())
        return {name: archive.read(name) for name in names if path_filter in name}
