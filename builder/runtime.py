"""Pyodide and the wheels that it loads: downloaded, pruned and compiled once."""

import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

from builder.archives import copy_pruned
from builder.workspace import BUILDER, NODE_MODULES, build_cached, run_program

PYODIDE = NODE_MODULES / "pyodide"
STDLIB = "python_stdlib.zip"
SHIPPED_WHEELS = ("numpy", "msgspec", "micropip", "neat_python")
WASM_PLATFORM = (
    "--python-version=3.14",
    "--implementation=cp",
    "--platform=pyemscripten_2026_0_wasm32",
)

UNUSED_IN_WHEELS = re.compile(
    r"/tests/|_tests\.|/_simd\.|\.(pyi|pxd|h|c|a|ini|pc)$"
    r"|^numpy/(f2py|testing|fft|polynomial|_pyinstaller|conftest|random/_examples)\b"
)
UNUSED_IN_STDLIB = re.compile(
    r"^(_pyrepl|_pydatetime|_pyio|bdb|doctest|ftplib|http|imaplib|mailbox"
    r"|modulefinder|optparse|pdb|pickletools|plistlib|poplib|pydoc|smtplib"
    r"|socketserver|sqlite3|trace|unittest|wsgiref|xml|xmlrpc|zoneinfo)\b"
    # neat-python imports these at import time, and never starts a process.
    r"|^multiprocessing/(?!__init__|context|process|reduction)"
    r"|^encodings/(?!__init__|aliases|ascii|cp437|cp1252|idna|latin_1|utf_|.*unicode_escape)"
)


@dataclass(frozen=True)
class Runtime:
    directory: Path

    @property
    def files(self) -> dict[str, Path]:
        """The runtime's files, by their names in the manifest."""
        shipped_directory = self.directory / "shipped"
        wheels = {
            name.replace("_", "-"): next(shipped_directory.glob(f"{name}-*.whl"))
            for name in SHIPPED_WHEELS
        }
        return {
            "interpreter": PYODIDE / "pyodide.asm.mjs",
            "wasm": PYODIDE / "pyodide.asm.wasm",
            "stdlib": shipped_directory / STDLIB,
            **wheels,
        }

    def compile_archives(self, archives: Path) -> None:
        """Compile the .py files of every archive in the directory `archives`, in place."""
        _compile_bytecode(archives, self.directory, stdlib=self.directory / STDLIB, optimize=0)


def build_runtime() -> Runtime:
    input_names = ("runtime.py", "archives.py", "compile.mjs", "wheels.txt")
    cache_inputs = {name: (BUILDER / name).read_bytes() for name in input_names}
    cache_inputs["pyodide"] = (PYODIDE / "package.json").read_bytes()
    return Runtime(build_cached("runtime", cache_inputs, _assemble_runtime))


def _assemble_runtime(directory: Path) -> None:
    print("Compiling Python and numpy for the browser (once, under a minute)...", flush=True)
    shipped_directory = directory / "shipped"
    shipped_directory.mkdir()
    for wheel in download_wheels("wheels.txt").glob("*.whl"):
        if wheel.name.startswith(SHIPPED_WHEELS):
            copy_pruned(wheel, shipped_directory / wheel.name, UNUSED_IN_WHEELS)
        else:
            with ZipFile(wheel) as archive:
                archive.extractall(directory / "compiler")
    shutil.copy(PYODIDE / STDLIB, shipped_directory)
    # Level 2 drops docstrings, which nobody can read in a worker.
    _compile_bytecode(shipped_directory, directory, stdlib=PYODIDE / STDLIB, optimize=2)
    # The compiler keeps the whole compiled library, on which it starts several times faster.
    (shipped_directory / STDLIB).rename(directory / STDLIB)
    copy_pruned(directory / STDLIB, shipped_directory / STDLIB, UNUSED_IN_STDLIB)


def download_wheels(requirements_file: str) -> Path:
    """Download the wheels that builder/`requirements_file` lists, and return their directory."""
    pinning_flags = ("--no-deps", "--only-binary=:all:", "--require-hashes")
    download_command = (sys.executable, "-m", "pip", "download", *pinning_flags, *WASM_PLATFORM)
    return build_cached(
        Path(requirements_file).stem,
        {"pins": (BUILDER / requirements_file).read_bytes()},
        lambda directory: run_program(
            *download_command, "--requirement", BUILDER / requirements_file, "--dest", directory
        ),
    )


def _compile_bytecode(
    archive_directory: Path, runtime_directory: Path, stdlib: Path, optimize: int
) -> None:
    run_program(
        "node",
        BUILDER / "compile.mjs",
        archive_directory,
        runtime_directory / "compiler",
        stdlib,
        str(optimize),
    )
