"""The build's directories, its cache and its subprocesses."""

import hashlib
import json
import shutil
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILDER = ROOT / "builder"
CACHE = ROOT / ".build"
BUILD_DIRECTORY = ROOT / "static" / "built"
NODE_MODULES = ROOT / "node_modules"


class BuildError(Exception):
    """A build step failed. The message says what to fix."""


def run_program(program: str, *arguments: str | Path) -> None:
    """Run `program` in the repository's root. Raise BuildError if it is missing or fails."""
    executable = shutil.which(program)
    if executable is None:
        raise BuildError(
            f"{program} was not found. Building from source needs Node.js 26 or newer, with npm "
            "(https://nodejs.org). Installing a built wheel does not."
        )
    result = subprocess.run([executable, *arguments], cwd=ROOT, capture_output=True)
    if result.returncode:
        output = (result.stdout + result.stderr).decode(errors="replace")
        raise BuildError(f"{program} failed with exit code {result.returncode}:\n{output[-4000:]}")


def hash_files(files: Mapping[str, bytes]) -> str:
    """Return a 16-digit hash of the names and contents of `files`."""
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()[:16]


def build_cached(
    step: str, inputs: Mapping[str, bytes], build_step: Callable[[Path], None]
) -> Path:
    """Return the cache directory of `step`. `build_step` refills it if `inputs` have changed."""
    directory, key_path, key = CACHE / step, CACHE / f"{step}.key", hash_files(inputs)
    if not (directory.is_dir() and key_path.exists() and key_path.read_text() == key):
        key_path.unlink(missing_ok=True)
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        build_step(directory)
        key_path.write_text(key)
    return directory


def install_node_packages() -> None:
    """Install the shell's libraries, unless each is already there at its pinned version."""
    for name, version in json.loads((ROOT / "package.json").read_bytes())["dependencies"].items():
        manifest_path = NODE_MODULES / name / "package.json"
        if (
            not manifest_path.exists()
            or json.loads(manifest_path.read_bytes())["version"] != version
        ):
            print("Installing the page's libraries...", flush=True)
            run_program("npm", "ci", "--omit=dev", "--no-audit", "--no-fund")
            return
