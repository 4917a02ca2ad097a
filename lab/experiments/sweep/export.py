"""Serialises settings and inputs as a sweep file, with the files that it names."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Final

from lab.experiments.stored_run import RunInputs
from lab.formats.files import write_file
from lab.settings import Value

INPUTS_DIRECTORY: Final = "inputs"


def format_toml_pairs(values: Mapping[str, Any]) -> str:
    """Return a line of TOML for each of `values`, which are scalars or lists of scalars."""
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items())
    return "".join(lines).replace("\x7f", "\\u007f")  # TOML, unlike JSON, must escape DEL.


def export_inputs(inputs: RunInputs) -> tuple[dict[str, Value], dict[str, bytes]]:
    """Return the keys of a sweep file that name `inputs`, and the files by relative path."""
    root = f"{INPUTS_DIRECTORY}/{inputs.compute_digest({'game': 'skyline'})}"
    keys, files = dict[str, Value](), dict[str, bytes]()
    if inputs.parent:
        keys["init"] = path = f"{root}/init.safetensors"
        files[path] = inputs.parent
    for index, demo in enumerate(inputs.demos, 1):
        keys["demos"] = f"{root}/demos"
        files[f"{root}/demos/demo-{index:05}.json"] = demo
    for name, content in export_levels(inputs.custom_levels).items():
        keys["own_levels"] = f"{root}/levels"
        files[f"{root}/levels/{name}"] = content
    return keys, files


def export_levels(levels: Sequence[Sequence[str]]) -> dict[str, bytes]:
    """Return a file for each (name, text) of `levels`, such that the files sort in their order.

    The files are numbered if the names are in another order, or are not portable file names.
    """
    names = [f"{name}.txt" for name, _ in levels]
    is_portable = all(re.fullmatch(r"\w[\w .()-]{,100}", name) for name in names)
    if not is_portable or names != sorted(names) or len({*map(str.lower, names)}) < len(names):
        names = [f"level-{level_number:05}.txt" for level_number in range(1, len(names) + 1)]
    return {name: text.encode() for name, (_, text) in zip(names, levels, strict=True)}


def write_files(directory: Path, files: Mapping[str, str | bytes]) -> list[Path]:
    """Write `files`, whose keys are paths relative to `directory`, and return their paths."""
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        write_file(directory / name, content)
    return [directory / name for name in files]
