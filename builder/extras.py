"""Packs Gymnasium and autograd, each as one archive that a worker fetches on first import."""

import re
from itertools import filterfalse
from pathlib import Path
from zipfile import ZipFile

from builder.archives import write_archive
from builder.runtime import Runtime, download_wheels
from builder.workspace import BUILDER, build_cached

EXTRAS = {
    "gymnasium": ("gymnasium", "cloudpickle", "farama_notifications", "typing_extensions"),
    "autograd": ("autograd",),
}
# These need pygame, MuJoCo, Box2D, JAX or scipy.
_EXCLUDE_PATTERN = re.compile(
    r"/$|\.dist-info/|\.(png|ttf)$|^gymnasium/envs/(mujoco|box2d|phys2d|tabular)/|^autograd/scipy/"
)


def download_extra_wheels() -> list[Path]:
    return sorted(download_wheels("extra-wheels.txt").glob("*.whl"))


def build_extras(runtime: Runtime) -> dict[str, Path]:
    """Build the compiled archive of each of `EXTRAS`, and return their paths by name."""

    def write_archives(directory: Path) -> None:
        for name, project_names in EXTRAS.items():
            files: dict[str, bytes] = {}
            for wheel in download_extra_wheels():
                if wheel.name.startswith(project_names):
                    with ZipFile(wheel) as archive:
                        entry_names = filterfalse(_EXCLUDE_PATTERN.search, archive.namelist())
                        files |= {
                            entry_name: archive.read(entry_name) for entry_name in entry_names
                        }
            write_archive(directory / f"{name}.zip", files)
        runtime.compile_archives(directory)

    cache_inputs = {
        name: (BUILDER / name).read_bytes() for name in ("extras.py", "extra-wheels.txt")
    }
    cache_inputs["stdlib"] = runtime.files["stdlib"].read_bytes()
    directory = build_cached("extras", cache_inputs, write_archives)
    return {name: directory / f"{name}.zip" for name in EXTRAS}
