"""Reads and writes `sweep.json`: a sweep's current runs, and the settings that it has resolved."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final, TypedDict

from lab.errors import LabError
from lab.formats.documents import read_json_object, require_format_version
from lab.formats.files import read_file, register_file, write_file
from lab.formats.migrations.sweep import LEGACY_VERSIONS, migrate_manifest
from lab.settings import Value
from lab.state import require_valid, validate_type

FORMAT_VERSION: Final = 4
MANIFEST: Final = "sweep.json"
RUN_NAME_PATTERN: Final = r"[\w-]+-[0-9a-f]{12}"


_MAX_MANIFEST_BYTES = 64 << 20


class ResolvedVariant(TypedDict):
    settings: dict[str, Value]
    """Every setting. Each run replaces `seed`, and `first_level` if `draws_levels` is true."""
    draws_levels: bool


@dataclass
class ResolvedSettings:
    """The stored values that make a sweep independent of later changes to presets and defaults."""

    variants: dict[str, ResolvedVariant] = field(default_factory=dict)
    """By the hash of the variant's overrides, inputs and user code."""
    presets: dict[str, dict[str, Value]] = field(default_factory=dict)
    """By `PresetKey`. A variant that is added or edited later is resolved from these."""
    legacy_version: int | None = None
    """The format version that the sweep was created with, if that version stored no settings."""
    legacy_identities: dict[str, str] = field(default_factory=dict)
    """The code's identity at the time of migration, by the source hash that legacy runs stored."""


@dataclass(frozen=True)
class Manifest:
    runs: list[tuple[str, Path]]
    """Each run's variant name and directory."""
    resolved: ResolvedSettings


def read_manifest(sweep_directory: Path) -> Manifest:
    """Read a manifest of any version. Raise LabError if the file is not a valid manifest."""
    path = sweep_directory / MANIFEST
    document = migrate_manifest(read_json_object(read_file(path, _MAX_MANIFEST_BYTES), str(path)))
    require_format_version(document.get("format_version"), FORMAT_VERSION, str(path))
    try:
        return _parse_manifest(document, sweep_directory)
    except KeyError, TypeError, ValueError:
        raise LabError(
            f"{path} does not list a sweep's runs and settings. Move it, and run the sweep again."
        ) from None


def read_resolved_settings(sweep_directory: Path) -> ResolvedSettings:
    """Return the stored settings, which are empty for a new sweep."""
    if not (sweep_directory / MANIFEST).exists():
        return ResolvedSettings()
    return read_manifest(sweep_directory).resolved


def write_manifest(sweep_directory: Path, manifest: Manifest) -> None:
    """Write `manifest` in the current format version."""
    document = {
        "format_version": FORMAT_VERSION,
        "runs": [{"variant": name, "folder": directory.name} for name, directory in manifest.runs],
        "legacy_version": manifest.resolved.legacy_version,
        "legacy_identities": manifest.resolved.legacy_identities,
        "variants": manifest.resolved.variants,
        "presets": manifest.resolved.presets,
    }
    register_file(sweep_directory / MANIFEST)
    write_file(sweep_directory / MANIFEST, json.dumps(document, indent=1))


def _parse_manifest(document: dict[str, Any], sweep_directory: Path) -> Manifest:
    validate_type(document["variants"], dict[str, ResolvedVariant])
    validate_type(document["presets"], dict[str, dict[str, Value]])
    identities = document.get("legacy_identities", {})
    validate_type(identities, dict[str, str])
    legacy_version = document["legacy_version"]
    require_valid(
        legacy_version in (None, *LEGACY_VERSIONS),
        "legacy_version",
        "null, 1, 2 or 3",
        legacy_version,
    )
    for name in (run["folder"] for run in document["runs"]):
        require_valid(bool(re.fullmatch(RUN_NAME_PATTERN, name)), "folder", "a run's name", name)
    return Manifest(
        [(str(run["variant"]), sweep_directory / run["folder"]) for run in document["runs"]],
        ResolvedSettings(document["variants"], document["presets"], legacy_version, identities),
    )
