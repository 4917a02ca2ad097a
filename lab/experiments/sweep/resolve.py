"""Resolves a variant's settings once. After that, the sweep uses the stored result."""

import hashlib
import json
from collections.abc import Mapping, Sequence

from lab import plugins
from lab.experiments.stored_run import list_identities
from lab.experiments.sweep.manifest import ResolvedSettings
from lab.experiments.sweep.presets import (
    Preset,
    PresetKey,
    get_current_preset,
    get_legacy_preset,
    get_plugin_preset,
)
from lab.formats.migrations.settings import migrate_settings
from lab.formats.model import Model
from lab.settings import Value
from lab.training.config import resolve_run_settings


def hash_request(overrides: Mapping[str, Value], parent: bytes | None) -> str:
    """Return a hash of everything besides the presets that determines a variant's settings."""
    parent_hash = hashlib.sha256(parent or b"").hexdigest()
    canonical_json = json.dumps(
        [overrides, parent_hash, list_identities(plugins.get_active_code(), {})], sort_keys=True
    )
    return hashlib.sha256(canonical_json.encode()).hexdigest()[:12]


def resolve_settings(
    overrides: Mapping[str, Value], parent: Model | None, resolved: ResolvedSettings
) -> dict[str, Value]:
    """Apply `overrides` to the sweep's stored preset.

    Args:
        overrides: The settings that the sweep file gives for one variant.
        parent: The model that the variant starts from.
        resolved: The sweep's stored settings. A preset that it lacks is added to it.

    Returns:
        The variant's settings. A setting that is newer than the stored preset is left out, so it
        takes the value that an old checkpoint gets, and does not change a run's fingerprint.
    """
    preset: Preset = {}

    def get_preset(learner: str, game: str, recipe: str, traits: Sequence[str]) -> Preset:
        key, version = PresetKey(learner, game, recipe, traits), resolved.legacy_version
        if str(key) not in resolved.presets:
            resolved.presets[str(key)] = (
                get_legacy_preset(key, version) if version else get_current_preset(key)
            )
        preset.update(migrate_settings(resolved.presets[str(key)]) | get_plugin_preset(key))
        return preset

    # Older releases accepted settings without effect, and these are part of a run's fingerprint.
    is_legacy = resolved.legacy_version is not None
    settings = resolve_run_settings(
        overrides, parent, get_preset=get_preset, allow_inapplicable=is_legacy
    ).to_dict()
    return {name: value for name, value in settings.items() if name in preset or name in overrides}
