"""Creates or resumes a run from files, for both the terminal and Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lab.errors import LabError
from lab.formats.files import load_demonstrations, read_levels
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model
from lab.games.catalogue import GAMES
from lab.training.checkpoints import resume_run
from lab.training.config import load_stored_settings, resolve_run_settings
from lab.training.run_directory import read_checkpoint_file
from lab.training.trainer import Trainer

OptionalPath = str | Path | None
OptionalPaths = OptionalPath | Sequence[str | Path]


def create_run(
    overrides: Mapping[str, object],
    demos: OptionalPaths,
    init: OptionalPath,
    custom_levels: OptionalPaths,
) -> Trainer:
    """Return a new run with `overrides`, reading its demos, parent model and levels from disk."""
    parent_file = read_model_bytes(str(init)) if init else None
    parent_model = None if parent_file is None else read_model(parent_file, str(init))
    settings = resolve_run_settings(overrides, parent_model, allow_inapplicable=False)
    game = GAMES[settings.game]
    levels = [level for path in to_path_list(custom_levels) for level in read_levels(game, path)]
    loaded_demos = [
        demo for path in to_path_list(demos) for demo in load_demonstrations(path, game, settings)
    ]
    return Trainer(settings, loaded_demos, parent_file, levels)


def resume_from_path(
    path: Path, output_directory: OptionalPath, overrides: Mapping[str, Any]
) -> tuple[Trainer, Path]:
    """Restore the run in the directory or checkpoint `path`. Return it and its output directory.

    Among `overrides`, only `decisions` may differ from the stored settings.
    """
    run, _ = resume_run(read_checkpoint_file(path), str(path), decisions=overrides.get("decisions"))
    stored_values = run.settings.to_dict()
    requested_values = load_stored_settings(stored_values | dict(overrides)).to_dict()
    for name in overrides:
        if requested_values[name] != stored_values.get(name):
            raise make_immutable_setting_error(name)
    return run, Path(output_directory or (path if path.is_dir() else path.parent))


def make_immutable_setting_error(name: str) -> LabError:
    return LabError(
        f"A resumed run keeps its settings and demos, so {name} cannot change. To train its actor "
        "with other settings, start a new run with --init."
    )


def to_path_list(paths: OptionalPaths) -> list[Path]:
    if isinstance(paths, str | Path):
        return [Path(paths)] if paths else []
    return list(map(Path, paths or ()))
