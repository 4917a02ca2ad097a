"""Opens any model that can be evaluated, from its path, name or Python object."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Final

from lab import plugins
from lab.errors import LabError
from lab.evaluation.policies.function import FunctionModel, get_policy_function
from lab.evaluation.policies.interface import ModelSource, resolve_model
from lab.evaluation.policies.onnx import OnnxModel, read_onnx
from lab.formats.identify import identify_file
from lab.formats.model_files import read_model_bytes
from lab.formats.onnx_reader import add_action_format
from lab.games.action_outputs import require_known_action_format
from lab.games.catalogue import GAMES

POLICY_FUNCTION_NAME: Final = "policy"
"""This model name, or the name of an imported file, selects a plugin's `policy` function."""


def open_model(model: Any, game: str = "", action_format: str = "") -> ModelSource:
    """Open a function, a model file, an ONNX file, a run directory or a shipped model's name.

    `game` applies to a model that does not name its own, and must match one that does.
    `action_format` applies to an ONNX file that does not state its own.
    """
    require_known_action_format(action_format)
    if isinstance(model, str) and (model == POLICY_FUNCTION_NAME or model.endswith(".py")):
        if hook := plugins.find_hook(
            POLICY_FUNCTION_NAME, "" if model == POLICY_FUNCTION_NAME else Path(model).name
        ):
            model = hook.function
        elif not Path(model).exists() or model != POLICY_FUNCTION_NAME:
            raise LabError(
                f"Cannot evaluate {model}: no imported plugin defines the function "
                "policy(observation). Define it in a file, and pass that file to --import."
            )
    if function := get_policy_function(model):
        return FunctionModel(GAMES[game or "skyline"], function)
    if isinstance(model, OnnxModel):
        if not (game or action_format):
            return model
        source_name, model_bytes, game = model.source_name, model.data, game or model.game.name
    elif isinstance(model, str | Path):
        source_name, model_bytes = str(model), read_model_bytes(str(model), "onnx")
    else:
        raise LabError(f"A model is a path, a name or a function, not {type(model).__name__}.")
    source: ModelSource = model_bytes
    if identify_file(model_bytes).kind == "onnx":
        source = read_onnx(
            add_action_format(model_bytes, action_format, source_name), source_name, game
        )
    if game not in ("", model_game := resolve_model(source, source_name).game.name):
        raise LabError(f"{source_name} is for {model_game}, not {game}.")
    return source


def require_action_format_used(model_sources: Iterable[ModelSource], action_format: str) -> None:
    """Raise LabError if `action_format` is stated, but none of the opened models has it."""
    onnx_models = (source for source in model_sources if isinstance(source, OnnxModel))
    if action_format and all(model.decoder.action_format != action_format for model in onnx_models):
        raise LabError(
            f"action_format {action_format!r} has no effect: it applies only to ONNX files that "
            "do not state their own."
        )
