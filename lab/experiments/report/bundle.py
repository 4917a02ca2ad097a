"""Writes a report's `reproduce` directory, from which a reader can check every number.

It contains no absolute path, so it works wherever the report is moved.
"""

import json
import platform
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Annotated, Any, Final, TypedDict, cast

import msgspec
import numpy as np

from lab import __version__, plugins
from lab.errors import LabError
from lab.evaluation.policies.function import FunctionModel
from lab.experiments.report.variants import EvaluatedModel
from lab.experiments.seeds import compute_first_level
from lab.experiments.sweep.export import (
    export_inputs,
    export_levels,
    format_toml_pairs,
    write_files,
)
from lab.formats.documents import read_json_object, require_format_version
from lab.formats.files import read_file, read_file_manifest, require_overwritable
from lab.formats.model_files import ACTOR_FILE, SUMMARY_FILE, read_model_bytes
from lab.settings import Value
from lab.state import validate_type
from lab.training.checkpoints import read_record
from lab.training.config import list_inapplicable, load_stored_settings
from lab.training.run_directory import CHECKPOINT_FILE, format_run_summary, read_checkpoint_file
from lab.training.source_code import remove_private_source

FORMAT_VERSION: Final = 1
BUNDLE_DIRECTORY: Final = "reproduce"
_MANIFEST_FILE, _SWEEP_FILE, _README_FILE = "manifest.json", "sweep.toml", "README.md"
_MAX_MANIFEST_BYTES = 256 << 20
_SUBDIRECTORY_PATTERN = r"models|levels/\d+|inputs/.+|runs/\d+(-[a-z0-9]+)*-seed-\d+"

_Source = Annotated[str, msgspec.Meta(pattern=r"^((runs|models)/\w[\w.-]*|[^/\\]+\.py|policy)$")]
"""A path in the bundle, or the name of a policy function that the reader must import."""


class ReportOptions(TypedDict):
    """Everything but the models that determines a report."""

    title: str
    x: str | None
    game: str
    settings: dict[str, Value]
    suites: list[tuple[str, list[tuple[str, str]]]]
    """Each custom suite's name, with the name and text of each level."""
    notes: list[str]
    """The warnings from finding and grouping the models."""


class BundleManifest(TypedDict):
    format_version: int
    versions: dict[str, str]
    options: ReportOptions
    variants: dict[str, list[_Source]]
    """By name, with the baseline first."""
    code: list[str]
    """The names of the user's code that was imported."""


def get_versions() -> dict[str, str]:
    """Return the versions that can affect a result."""
    versions = {"lab": __version__, "python": platform.python_version(), "numpy": np.__version__}
    for package in ("gymnasium", "onnxruntime"):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions | {"platform": f"{platform.system()} {platform.machine()}"}


def require_bundle_writable(report_directory: Path) -> None:
    """Raise LabError if the bundle would replace a file that the lab did not write."""
    require_overwritable(*_list_files(report_directory / BUNDLE_DIRECTORY))


def write_bundle(
    report_directory: Path, variants: Mapping[str, Sequence[EvaluatedModel]], options: ReportOptions
) -> None:
    """Write the bundle for `variants`, and delete the other files of an earlier one."""
    directory, written_paths = report_directory / BUNDLE_DIRECTORY, set[Path]()
    sources: dict[str, list[str]] = {name: [] for name in variants}
    for variant_number, (name, models) in enumerate(variants.items(), 1):
        stem = "-".join([str(variant_number), *re.findall(r"[a-z0-9]+", name.lower()[:40])])
        for model in models:
            source, files = _export_model(model, stem)
            sources[name].append(source)
            written_paths.update(write_files(directory, files))
    manifest = BundleManifest(
        format_version=FORMAT_VERSION,
        versions=get_versions(),
        options=options,
        variants=sources,
        code=[code["name"] for code in plugins.get_active_code()],
    )
    trained_variants = {name: runs for name, runs in variants.items() if runs[0].settings}
    files = {
        _MANIFEST_FILE: json.dumps(manifest, indent=1),
        _README_FILE: _format_readme(manifest),
        **_export_suites(options),
        **(_export_sweep(trained_variants) if trained_variants else {}),
    }
    written_paths.update(write_files(directory, files))
    for path in set(_list_files(directory)) - written_paths:
        path.unlink()


def read_bundle(report_directory: Path) -> BundleManifest:
    """Read the manifest of the report in `report_directory`. Raise LabError if it is invalid."""
    path = report_directory / BUNDLE_DIRECTORY / _MANIFEST_FILE
    if not path.is_file():
        raise LabError(
            f"{path} is missing, so {report_directory} is not a report that can be verified."
        )
    manifest: Any = read_json_object(read_file(path, _MAX_MANIFEST_BYTES), str(path))
    require_format_version(manifest.get("format_version"), FORMAT_VERSION, str(path))
    try:
        validate_type(manifest, BundleManifest)
    except ValueError as error:
        raise LabError(f"{path} is damaged: {error}") from None
    if not (manifest["variants"] and all(manifest["variants"].values())):
        raise LabError(f"{path} is damaged: a variant has no model.")
    return cast(BundleManifest, manifest)


def _list_files(directory: Path) -> Iterator[Path]:
    """Yield the bundle's files. Other files below `directory`, such as new runs, are the user's."""
    for parent, _, names in directory.walk():
        if parent == directory:
            bundle_names = {_MANIFEST_FILE, _SWEEP_FILE, _README_FILE}
        elif re.fullmatch(_SUBDIRECTORY_PATTERN, parent.relative_to(directory).as_posix()):
            bundle_names = set(read_file_manifest(parent))
        else:
            continue
        yield from (parent / name for name in bundle_names & set(names))


def _export_model(model: EvaluatedModel, stem: str) -> tuple[str, dict[str, str | bytes]]:
    """Return the model's source in the bundle, and its files by relative path."""
    if isinstance(model.model, FunctionModel):
        return Path(model.source).name, {}
    if not model.settings:
        source = f"models/{stem}{'.onnx' if model.source.endswith('.onnx') else '.safetensors'}"
        return source, {source: read_model_bytes(model.source, "onnx")}
    source = f"runs/{stem}-seed-{model.settings['seed']}"
    checkpoint = remove_private_source(read_checkpoint_file(Path(model.source)), model.source)
    record = read_record(checkpoint, model.source)
    return source, {
        f"{source}/{CHECKPOINT_FILE}": checkpoint,
        f"{source}/{ACTOR_FILE}": record.actor,
        f"{source}/{SUMMARY_FILE}": format_run_summary(record),
    }


def _export_suites(options: ReportOptions) -> dict[str, bytes]:
    return {
        f"levels/{suite_number}/{file_name}": text
        for suite_number, (_, levels) in enumerate(options["suites"], 1)
        for file_name, text in export_levels(levels).items()
    }


def _export_sweep(variants: Mapping[str, Sequence[EvaluatedModel]]) -> dict[str, str | bytes]:
    """Return a sweep file with every setting of `variants`, and the inputs that it names."""
    seeds = list(dict.fromkeys(run.settings["seed"] for runs in variants.values() for run in runs))
    sections, files = [format_toml_pairs({"seeds": seeds})], dict[str, str | bytes]()
    for name, runs in variants.items():
        settings, omitted_names = runs[0].settings, {"seed"}
        with suppress(LabError):  # The run's game or hook may not be imported.
            omitted_names.update(list_inapplicable(load_stored_settings(settings)))
        first_levels = [run.settings["first_level"] for run in runs]
        if first_levels == [compute_first_level(int(run.settings["seed"])) for run in runs]:
            omitted_names.add("first_level")
        is_exact = len(runs) == len(seeds) and (
            "first_level" in omitted_names or len(set(first_levels)) == 1
        )
        input_keys, input_files = export_inputs(runs[0].inputs)
        files |= input_files
        values = {key: value for key, value in sorted(settings.items()) if key not in omitted_names}
        short_name = name.removeprefix(f"{settings['label']}, ")
        comment = (
            ""
            if is_exact
            else "# This variant's runs used other seeds or levels. See their run.json.\n"
        )
        pairs = format_toml_pairs({"name": short_name} | input_keys | values)
        sections.append(f"[[variants]]\n{comment}{pairs}")
    return files | {_SWEEP_FILE: "\n".join(sections)}


def _format_readme(manifest: BundleManifest) -> str:
    """Return the commands and the versions as Markdown."""
    options = manifest["options"]
    all_sources = [source for sources in manifest["variants"].values() for source in sources]
    run_paths = [
        f"{BUNDLE_DIRECTORY}/{source}" for source in all_sources if source.startswith("runs/")
    ]
    model_paths = [
        f"{BUNDLE_DIRECTORY}/{source}" if "/" in source else source
        for source in all_sources
        if not source.startswith("runs/")
    ]
    imports = [
        f"--import={code['name']}" for code in plugins.get_active_code() if code["is_plugin"]
    ]

    def format_command(*arguments: str) -> str:
        return "    " + " ".join(shlex.join(["skyline", *imports, *arguments]).splitlines())

    paragraphs = [
        "# Reproduce this report",
        "Run these commands in the report's directory. The first evaluates the included actors "
        "again, and fails if any number in the report differs.",
        format_command("verify", "."),
    ]
    if run_paths:
        flags = {
            key: value
            for key, value in {**options["settings"], "x": options["x"]}.items()
            if value is not None
        }
        report_flags = [
            f"--{'' if value else 'no-'}{key}" if isinstance(value, bool) else f"--{key}={value}"
            for key, value in flags.items()
        ]
        report_flags += [
            f"--levels={BUNDLE_DIRECTORY}/levels/{suite_number}"
            for suite_number, _ in enumerate(options["suites"], 1)
        ]
        paragraphs += [
            "Train every run again from the resolved sweep file, and report on the new runs:",
            format_command("sweep", f"{BUNDLE_DIRECTORY}/{_SWEEP_FILE}", "--out", "retrained")
            + "\n"
            + format_command(
                "report", "retrained", *model_paths, "--out", "retrained/report", *report_flags
            ),
            "Or repeat one run. On the same platform, its weights are identical bit for bit:",
            format_command(
                "train", "--config", f"{run_paths[0]}/{SUMMARY_FILE}", "--out", "repeated"
            ),
        ]
    if manifest["code"]:
        paragraphs.append("The report used custom code, which is not included.")
    version_lines = (f"- {name}: {value}" for name, value in manifest["versions"].items())
    return "\n\n".join([*paragraphs, "## Versions", "\n".join(version_lines)]) + "\n"
