"""Creates a run from a sweep file or from a stored run, for `skyline train --config`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lab.errors import LabError
from lab.experiments.reproduce import ConfiguredRun, repeat_run
from lab.experiments.seeds import get_seed_overrides
from lab.experiments.stored_run import RunInputs
from lab.experiments.sweep.plan import (
    FORMAT_VERSION,
    INPUT_KEYS,
    read_toml,
    resolve_input_path,
    select_demos,
)
from lab.formats.demonstrations import write_demonstration
from lab.formats.documents import require_format_version
from lab.formats.files import load_demonstrations, read_levels
from lab.formats.model_files import SUMMARY_FILE, read_model_bytes
from lab.games.catalogue import GAMES
from lab.training.config import RunSettings, load_stored_settings
from lab.training.start import OptionalPath, OptionalPaths, create_run, to_path_list
from lab.training.trainer import Trainer

_PATH_KEYS = ("demos", "init", "own_levels")


class RunConfig(NamedTuple):
    settings: dict[str, Any]
    demos: OptionalPath = None
    init: OptionalPath = None
    custom_levels: OptionalPath = None
    swept_names: tuple[str, ...] = ()
    """The settings for which the file lists several values, in `seeds` or in `[grid]`."""
    has_seeds: bool = False
    """Whether the file is a complete sweep, in which the seed also selects the training levels."""
    demo_count: int | None = None


def find_run_summary(config: Path) -> Path | None:
    """Return the path of the `run.json` that `config` names, or None for a sweep file."""
    if config.is_dir():
        return config / SUMMARY_FILE
    return config if config.suffix.lower() == ".json" else None


def read_config(path: Path) -> RunConfig:
    """Read a sweep file as one run. Raise LabError for any key that one run cannot use."""
    document = read_toml(path)
    require_format_version(document.pop("format_version", 1), FORMAT_VERSION, str(path))
    setting_values, grid = document.pop("settings", None), document.pop("grid", {})
    if not isinstance(setting_values, dict):
        raise LabError(f"{path} has no [settings] table.")
    if not isinstance(grid, dict):
        raise LabError(f"In {path}, grid must be a table.")
    if has_seeds := "seeds" in document:
        if "seed" in setting_values or "seed" in grid:
            raise LabError(f"{path} has both seeds and seed. Remove one of them.")
        grid["seed"] = document.pop("seeds")
    if "variants" in document:
        raise LabError(
            f"{path} defines variants, but train runs only one configuration. Use skyline sweep."
        )
    for key in document:
        raise LabError(f"{path} has {key!r:.40} outside [settings]. Move it there, or remove it.")
    for name, choices in grid.items():
        if not (isinstance(choices, list) and choices):
            raise LabError(f"In {path}, {'seeds' if name == 'seed' else name} must be a list.")
        setting_values[name] = choices[0]
    demos, init, custom_levels = (
        resolve_input_path(path.parent, setting_values, key) for key in _PATH_KEYS
    )
    settings = {key: value for key, value in setting_values.items() if key not in INPUT_KEYS}
    # If no such file exists, `init` may be the name of a shipped model.
    model = init if init and init.exists() else setting_values.get("init")
    swept_names = tuple(name for name, choices in grid.items() if len(choices) > 1)
    demo_count = setting_values.get("demo_count")
    return RunConfig(settings, demos, model, custom_levels, swept_names, has_seeds, demo_count)


def create_configured_run(
    config: Path | None,
    user_overrides: Mapping[str, Any],
    demos: OptionalPaths,
    init: OptionalPath,
    custom_levels: OptionalPaths,
) -> ConfiguredRun:
    """Create a run from the file `config`, if any. The other arguments override its values.

    Raises:
        LabError: A sweep file lists several values for a setting that is not overridden, or a
            stored run cannot be repeated.
    """
    if config and (summary_path := find_run_summary(config)):
        return repeat_run(
            summary_path, user_overrides, partial(_load_inputs, demos, init, custom_levels)
        )
    file_config = read_config(config) if config else RunConfig({})
    overrides = {"demos": demos, "init": init, "own_levels": custom_levels, **user_overrides}
    for name in file_config.swept_names:
        if overrides.get(name) is None:
            swept_text = "seeds" if name == "seed" else f"values of {name} in [grid]"
            raise LabError(
                f"{config} lists several {swept_text}, but train runs only one configuration. "
                f"Choose one with --{name.replace('_', '-')}, or use skyline sweep."
            )
    input_paths = (
        demos or file_config.demos,
        init or file_config.init,
        custom_levels or file_config.custom_levels,
    )
    values = file_config.settings | dict(user_overrides)
    run = create_run(values, *input_paths)
    if not file_config.has_seeds and file_config.demo_count is None:
        return ConfiguredRun(run)
    varies_levels = file_config.has_seeds and "first_level" not in values
    settings = load_stored_settings(
        run.settings.to_dict()
        | get_seed_overrides(run.settings, run.custom_levels, run.settings.seed, varies_levels)
    )
    selected_demos = select_demos(run.demos, file_config.demo_count)
    return ConfiguredRun(Trainer(settings, selected_demos, run.parent_file, run.custom_levels))


def _load_inputs(
    demos: OptionalPaths, init: OptionalPath, custom_levels: OptionalPaths, settings: RunSettings
) -> RunInputs:
    game = GAMES[settings.game]
    levels = (level for path in to_path_list(custom_levels) for level in read_levels(game, path))
    return RunInputs(
        [
            write_demonstration(demo)
            for path in to_path_list(demos)
            for demo in load_demonstrations(path, game, settings)
        ],
        read_model_bytes(str(init)) if init else None,
        [(level.name, level.text) for level in levels],
    )
