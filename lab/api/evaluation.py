"""Implements `api.evaluate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from lab.api.display import DisplayableReport, NotebookProgress
from lab.api.models import LoadedModel
from lab.api.user_code import AnyGame, AnyHook, Imports, activate_user_code, require_importable
from lab.errors import LabError
from lab.evaluation.evaluator import Evaluator
from lab.evaluation.report import Report
from lab.evaluation.requests import create_evaluation_job
from lab.training.parallel_evaluation import run_evaluation
from lab.training.start import OptionalPath, OptionalPaths, to_path_list


def evaluate(
    model: Any,
    game: AnyGame = "",
    *,
    levels: OptionalPaths = None,
    repeat: OptionalPath = None,
    action_format: str = "",
    workers: int = 1,
    imports: Imports = (),
    observe: AnyHook = None,
    **settings: Any,
) -> Report:
    """Evaluate a model on unseen levels, or rank several models.

    Args:
        model: A model or ONNX file, a run directory, a shipped model's name, a LoadedModel, or a
            function from an observation to an action. To rank several models, pass a list of
            these, or a dict from names to these.
        game: A game's name, a game object, or a function that creates a Gymnasium environment. It
            is required for a function that does not play Skyline Run, and for a model whose game
            was not given by name.
        levels: Level names, files or directories to evaluate on instead of the default suites.
        repeat: A saved JSON report to reproduce from its own levels and settings.
        action_format: The meaning of an external ONNX file's outputs. See `save_actor`.
        workers: The maximum number of processes. For more than one, a script needs a `__main__`
            guard.
        imports: Plugins to load, as for `skyline --import`.
        observe: The observation hook that the model was trained with.
        **settings: Evaluation settings, such as `wide`, `episodes`, `sticky` and `seed`.

    Returns:
        The report as a dict, whose "verdict" is the summary as text and whose "results" has the
        totals of each suite. For several models, it is a dict whose "ranking" lists them in order.

    Raises:
        LabError: An argument is invalid, the user's code fails, or the results differ from
            `repeat`. In the last case, the message lists the rows that differ.
    """
    model_sources = model if isinstance(model, list | tuple) else [model]
    named_sources = [(_get_model_name(source), source) for source in model_sources]
    if isinstance(model, Mapping):
        named_sources = list(model.items())
    models = [(str(name), get_model_source(source)) for name, source in named_sources]
    if workers != 1:
        require_importable(game, observe)
    with activate_user_code(game, imports, observe=observe) as name:
        report_path = Path(repeat) if repeat else None
        job, warnings = create_evaluation_job(
            models, name, settings, to_path_list(levels), report_path, action_format
        )
        progress = NotebookProgress()
        run_evaluation(job, workers, lambda fraction: progress.update(fraction, "playing"))
        progress.update(1, "played", force=True)
        report = DisplayableReport(job.build_report())
        if isinstance(job, Evaluator) and (differences := job.find_differences()):
            raise LabError("\n".join([f"The results differ from {repeat}:", *differences]))
    report["details"][:0] = warnings
    return cast(Report, report)


def get_model_source(model: Any) -> Any:
    """Unwrap a LoadedModel. An ONNX model keeps the game and action format from `api.load`."""
    return (model.onnx_model or model.source) if isinstance(model, LoadedModel) else model


def _get_model_name(model: Any) -> str:
    if isinstance(model, LoadedModel):
        return str(model.source)
    if isinstance(model, str | Path):
        return str(model)
    return getattr(model, "__name__", type(model).__name__)
