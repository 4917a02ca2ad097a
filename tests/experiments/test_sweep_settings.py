"""A stored sweep does not depend on the current presets and defaults."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from lab import api
from lab.experiments.sweep.job import read_run
from lab.experiments.sweep.manifest import ResolvedSettings
from lab.experiments.sweep.plan import read_plan, read_toml
from lab.experiments.sweep.training import plan_sweep
from lab.learners.catalogue import METHODS
from lab.learners.ppo.config import PpoSettings
from lab.settings import setting
from lab.training.preset_loader import load_preset_file

FIXTURES = Path(__file__).parents[1] / "fixtures"
LEGACY_SWEEP = json.loads(Path(__file__).with_name("legacy_fingerprints.json").read_text())
"""A sweep, and the fingerprints that release 0.3.0 gives its runs in each format version."""


@pytest.fixture
def changed_presets(monkeypatch):
    """Simulate a release that changes a preset and a default, and adds a setting."""

    @dataclass(frozen=True)
    class ExtendedPpoSettings(PpoSettings):
        """PPO."""

        anneal_entropy: bool = setting(True, "A changed default.")
        added_setting: int = setting(3, "A new setting.", 0, 9)

    monkeypatch.setitem(METHODS, "ppo", replace(METHODS["ppo"], settings=ExtendedPpoSettings))
    monkeypatch.setattr("lab.training.preset_loader._FAMILIES", {"ppo": ExtendedPpoSettings})
    monkeypatch.setitem(load_preset_file("ppo").overrides["flappy"]["fast"], "gamma", 0.5)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_migration_reproduces_released_fingerprints(version):
    jobs = read_plan(LEGACY_SWEEP["sweep"], Path(), ResolvedSettings(legacy_version=version))
    assert [job.fingerprint for job in jobs] == LEGACY_SWEEP["fingerprints"][str(version)]


@pytest.mark.parametrize("release", ["0.3.0", "0.4.0"])
def test_stored_sweep_ignores_changed_presets(release, changed_presets):
    directory = Path(shutil.copytree(FIXTURES / release / "sweep", "runs"))
    listed_runs = json.loads((directory / "sweep.json").read_text())["runs"]
    checkpoint_path = directory / listed_runs[0]["folder"] / "checkpoint.safetensors"
    original_bytes = checkpoint_path.read_bytes()
    api.sweep(directory / "sweep.toml", directory)
    manifest = json.loads((directory / "sweep.json").read_text())
    assert (manifest["format_version"], manifest["runs"]) == (4, listed_runs)
    assert checkpoint_path.read_bytes() == original_bytes
    settings = read_run(directory / listed_runs[1]["folder"]).record.settings
    assert (settings["gamma"], settings["anneal_entropy"]) == (0.95, False)


def test_added_seeds_and_variants_use_stored_presets(changed_presets):
    directory = FIXTURES / "0.4.0/sweep"
    sweep_config = read_toml(directory / "sweep.toml") | {"seeds": [7], "grid": {"epochs": [1, 2]}}
    del sweep_config["settings"]["patience"]  # a new variant may not set it for Flappy
    for output_directory, expected in ((directory, (0.95, False)), (Path("new"), (0.5, True))):
        jobs = plan_sweep(sweep_config, output_directory, None)
        values = [(job.settings["gamma"], job.settings["anneal_entropy"]) for job in jobs]
        assert values == [expected, expected]


@pytest.mark.parametrize(
    "corruption", [{"variants": {"a": {}}}, {"presets": []}, {"legacy_version": 9}]
)
def test_damaged_manifest_is_rejected(corruption):
    manifest = json.loads((FIXTURES / "0.4.0/sweep/sweep.json").read_text())
    Path("sweep.json").write_text(json.dumps(manifest | corruption))
    with pytest.raises(api.LabError, match="does not list a sweep's runs and settings"):
        api.sweep({"seeds": [1]}, ".")
