"""Builds the manual in docs/ as a searchable site with Zensical, and packs it into one archive."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path

from builder.archives import write_archive
from builder.workspace import BUILDER, ROOT, build_cached, hash_files, run_program

_API_SOURCE_PATTERNS = ("__init__.py", "errors.py", "gym.py", "api/*.py", "testing/*.py")
# The 404 page assumes that the site is at the root of its host.
_UNUSED_FILE_PATTERN = re.compile(r"404\.html|/classic/|git-revision")
_RUN_ZENSICAL = (
    "import sys; sys.path.insert(0, sys.argv.pop(1)); import zensical.main as m; m.cli()"
)


def build_manual() -> dict[str, Path]:
    """Return the archive of the manual's site, which is rebuilt only if a source has changed."""
    sources = collect_manual_sources()
    build_files = {path.name: path.read_bytes() for path in BUILDER.glob("manual*")}

    def write_site_archive(directory: Path) -> None:
        write_archive(directory / "manual.zip", render_site(sources, directory))

    directory = build_cached("manual", sources | build_files, write_site_archive)
    return {"manual.zip": directory / "manual.zip"}


def collect_manual_sources() -> dict[str, bytes]:
    """Return the files of the Zensical project by relative path."""
    paths = [path for path in (ROOT / "docs").rglob("*.*") if path.suffix != ".gif"]
    paths += [path for pattern in _API_SOURCE_PATTERNS for path in (ROOT / "lab").glob(pattern)]
    sources = {path.relative_to(ROOT).as_posix(): path.read_bytes() for path in paths} | {
        "zensical.toml": (BUILDER / "manual.toml").read_bytes(),
        "docs/favicon.svg": (ROOT / "static/icons/favicon.svg").read_bytes(),
        "docs/changelog.md": (ROOT / "CHANGELOG.md").read_bytes().replace(b"](docs/", b"]("),
    }
    return {
        name: _rewrite_repository_links(content) if name.endswith(".md") else content
        for name, content in sources.items()
    }


def render_site(sources: Mapping[str, bytes], directory: Path) -> dict[str, bytes]:
    """Write `sources` into `directory`, run Zensical there, and return the site's files by path.

    Raises BuildError if a link's target or anchor does not exist.
    """
    for name, content in sources.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    arguments = ("build", "--strict", "--config-file", directory / "zensical.toml")
    run_program(sys.executable, "-c", _RUN_ZENSICAL, _install_zensical(), *arguments)
    site_directory = directory / "site"
    paths = {
        path.relative_to(site_directory).as_posix(): path for path in site_directory.rglob("*")
    }
    files = {
        name: path.read_bytes()
        for name, path in paths.items()
        if path.is_file() and not _UNUSED_FILE_PATTERN.search(name)
    }
    return _externalise_scripts(files)


def _install_zensical() -> Path:
    """Return a cache directory with Zensical, so that the lab itself does not depend on it."""
    requirements_path = BUILDER / "manual-requirements.txt"

    def install_requirements(directory: Path) -> None:
        print("Installing the manual's generator...", flush=True)
        arguments = ("--no-compile", "--target", directory, "--requirement", requirements_path)
        run_program(sys.executable, "-m", "pip", "install", *arguments)

    inputs = {"requirements": requirements_path.read_bytes(), "python": sys.version.encode()}
    return build_cached("zensical", inputs, install_requirements)


def _rewrite_repository_links(markdown: bytes) -> bytes:
    """Point links at the site's changelog, and replace links to source files by their paths."""
    markdown = markdown.replace(b"](../CHANGELOG.md", b"](changelog.md")
    return re.sub(rb"\[([^\]]+)\]\(\.\./([^)]+)\)", rb"\1 (`\2` in the repository)", markdown)


def _externalise_scripts(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Move the theme's inline scripts into files, because the server's CSP blocks inline ones."""
    script_files = {}

    def replace_script(match: re.Match[bytes]) -> bytes:
        name = f"assets/javascripts/{hash_files({'script': match[1]})}.js"
        script_files[name] = match[1]
        return f'<script src="{name}"></script>'.encode()

    pages = {
        name: re.sub(rb"(?s)<script>(.*?)</script>", replace_script, content)
        for name, content in files.items()
        if name.endswith(".html")
    }
    return {**files, **pages, **script_files}
