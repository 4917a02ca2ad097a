"""Implements `api.export_dataset`."""

from pathlib import Path
from typing import Any

from lab.api.display import NotebookProgress
from lab.api.evaluation import get_model_source
from lab.api.user_code import AnyGame, AnyHook, Imports, activate_user_code
from lab.formats.files import require_minari
from lab.training.start import OptionalPaths, to_path_list


def export_dataset(
    source: Any,
    out: str | Path,
    game: AnyGame = "",
    *,
    levels: OptionalPaths = None,
    action_format: str = "",
    imports: Imports = (),
    observe: AnyHook = None,
    **settings: Any,
) -> Path:
    """Write a model's episodes, failures included, or a set of demos, as a Minari dataset.

    Args:
        source: One model, as `evaluate` takes it, or the path of a demo or a directory of demos.
        out: The dataset's directory. An existing dataset is never overwritten.
        game: The model's game, as `evaluate` takes it.
        levels: Level names, files or directories to play in rotation instead of generated
            training levels.
        action_format: The meaning of an external ONNX file's outputs. See `save_actor`.
        imports: Plugins to load, as for `skyline --import`.
        observe: The observation hook that the model was trained with.
        **settings: `episodes` is the number of episodes to write. `sampled` and `sticky` control
            the actions, and `seed`, `difficulty` and `style` select the generated levels.

    Returns:
        The path `out`, which `train` accepts as `demos`.

    Raises:
        LabError: An argument is invalid, the user's code fails, or Minari is not installed.
    """
    require_minari()
    from lab.training import dataset_export

    progress = NotebookProgress()
    with activate_user_code(game, imports, observe=observe) as game_name:
        dataset_export.export_dataset(
            get_model_source(source),
            Path(out),
            game_name,
            settings,
            to_path_list(levels),
            action_format,
            lambda fraction: progress.update(fraction, "writing"),
        )
    progress.update(1, "written", force=True)
    return Path(out)
