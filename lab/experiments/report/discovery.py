"""Finds the finished runs and the models that a report compares."""

from collections.abc import Sequence
from pathlib import Path

from lab.errors import LabError
from lab.evaluation.policies.external import POLICY_FUNCTION_NAME, open_model
from lab.evaluation.policies.interface import resolve_model
from lab.experiments.report.variants import EvaluatedModel, load_evaluated_run
from lab.experiments.sweep.job import read_run
from lab.experiments.sweep.sweep_directory import MANIFEST, is_finished, read_manifest
from lab.formats.model_files import (
    ACTOR_FILE,
    BEST_ACTOR_FILE,
    find_shipped_models,
    get_unfinished_warning,
)
from lab.training.run_directory import CHECKPOINT_FILE


def find_evaluated_models(
    sources: Sequence[str], game: str
) -> tuple[list[EvaluatedModel], list[str]]:
    """Load the runs and models that `sources` name.

    Args:
        sources: Sweep directories, run directories, model files or names of shipped models.
        game: The game that all must play, or "" to infer it.

    Returns:
        The finished runs and the models in the order of `sources`, and a warning for each
        unfinished run.
    """
    variant_names: dict[Path | str, str | None] = {}
    for source in sources:
        path = Path(source).resolve()
        if (path / MANIFEST).is_file():
            variant_names |= {directory: variant for variant, directory in read_manifest(path).runs}
        elif (path / CHECKPOINT_FILE).is_file():
            variant_names.setdefault(path, None)
        elif (
            path.is_file()
            or (path / ACTOR_FILE).is_file()
            or source in (*find_shipped_models(), POLICY_FUNCTION_NAME)
        ):
            variant_names[source] = None
        else:
            raise LabError(
                f"{source} is neither a run nor a sweep directory, and is not a model. "
                f"The shipped models are {', '.join(find_shipped_models())}."
            )
    models_by_source: dict[Path | str, EvaluatedModel | None] = {
        run: load_finished_run(run, variant)
        for run, variant in variant_names.items()
        if isinstance(run, Path)
    }
    # ONNX files are loaded last, because their game may be inferred from the other sources.
    for source in sorted(
        (candidate for candidate in variant_names if isinstance(candidate, str)), key=_is_onnx
    ):
        game_names = (
            candidate.model.game.name for candidate in models_by_source.values() if candidate
        )
        models_by_source[source] = load_model(source, game or next(game_names, ""))
    evaluated_models = [
        candidate for source in variant_names if (candidate := models_by_source[source])
    ]
    if not evaluated_models:
        raise LabError("There is no finished run to report on.")
    if (
        len(
            {candidate.model.game.name for candidate in evaluated_models}
            | ({game} if game else set())
        )
        > 1
    ):
        raise LabError("These runs are of different games. Report on one game at a time.")
    skipped_names = (
        Path(source).name for source, candidate in models_by_source.items() if not candidate
    )
    warnings = [f"{name} has not finished, and is excluded." for name in skipped_names]
    unfinished_warnings = (
        get_unfinished_warning(candidate.source)
        for candidate in evaluated_models
        if not candidate.settings
    )
    return evaluated_models, warnings + list(filter(None, unfinished_warnings))


def load_finished_run(directory: Path, variant: str | None) -> EvaluatedModel | None:
    """Load the run in `directory`, or return None if it is unfinished. A sweep names `variant`."""
    if variant is not None and not is_finished(directory):
        return None
    run = read_run(directory)
    name = variant or run.record.settings["label"] or directory.name
    return load_evaluated_run(run, str(directory), name, variant is not None)


def _is_onnx(source: str) -> bool:
    return source.endswith(".onnx")


def load_model(source: str, game: str) -> EvaluatedModel:
    """Load the model without a run that `source` names, for `game` if it does not name one."""
    path = Path(source)
    name = path.name if _is_onnx(source) else path.stem
    if path.name in (ACTOR_FILE, BEST_ACTOR_FILE):  # Every run uses these file names.
        name = f"{path.resolve().parent.name}/{name}"
    return EvaluatedModel(source, name, resolve_model(open_model(source, game), source))
