"""The implementation of `api.train` and `api.resume`."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from lab.api.display import DisplayableReport, NotebookProgress
from lab.api.user_code import AnyGame, AnyHook, Imports, activate_user_code, require_importable
from lab.errors import LabError
from lab.evaluation.report import Report
from lab.experiments.config import create_configured_run
from lab.experiments.reproduce import ConfiguredRun
from lab.learners.interface import Metrics
from lab.training import loop
from lab.training.run_directory import is_saved_in
from lab.training.start import OptionalPath, OptionalPaths, resume_from_path
from lab.training.trainer import Trainer

Callback = Callable[[Metrics], object] | None
"""Receives each iteration's metrics and the latest validation score. Returning False stops the
run, which is then evaluated."""


def train(
    game: AnyGame = "",
    out: OptionalPath = None,
    *,
    demos: OptionalPaths = None,
    init: OptionalPath = None,
    own_levels: OptionalPaths = None,
    config: OptionalPath = None,
    tensorboard: bool = False,
    overwrite: bool = False,
    workers: int = 1,
    callback: Callback = None,
    imports: Imports = (),
    reward: AnyHook = None,
    observe: AnyHook = None,
    policy_loss: AnyHook = None,
    **settings: Any,
) -> Report:
    """Train a model, and return the final report on it.

    Args:
        game: A game's name such as "flappy" or "gym:CartPole-v1", a function that creates a
            Gymnasium environment, or a game object. The default is the game of `init`, or else
            Skyline Run.
        out: The directory for the run's files. It is required.
        demos: Demo files, directories of demos or Minari datasets to learn from.
        init: A model file, a run directory or a shipped model's name to start from.
        own_levels: Level files or directories to add to the training levels.
        config: A sweep file, or the `run.json` of a run to repeat. `settings` override it.
        tensorboard: Whether to write TensorBoard events too.
        overwrite: Whether to replace a run in `out`.
        workers: The number of processes. For more than one, a script needs a `__main__` guard.
        callback: A function that receives a dict of each iteration's metrics, with the latest
            validation score as "validation". If it returns False, training stops and the model is
            evaluated.
        imports: Plugins to load, as for `skyline --import`.
        reward: A hook that replaces the training reward of each step.
        observe: A hook that transforms each observation.
        policy_loss: A hook that replaces PPO's policy loss.
        **settings: `learner`, `recipe`, and any settings that override the recipe's values.

    Returns:
        The report of the final evaluation, as `evaluate` returns it.

    Raises:
        LabError: An argument is invalid, the user's code fails, or training diverges.
    """
    if not out:
        raise LabError("out is required: it is the output directory for the run's files.")
    with activate_user_code(
        game, imports, reward=reward, observe=observe, policy_loss=policy_loss
    ) as game_name:
        if workers != 1:
            require_importable(game, reward, observe, policy_loss)
        overrides = settings | ({"game": game_name} if game_name else {})
        configured_run = create_configured_run(
            Path(config) if config else None, overrides, demos, init, own_levels
        )
        for _ in configured_run.iterate_segments(Path(out)):
            report = _train_to_completion(
                configured_run, Path(out), callback, tensorboard, workers, overwrite
            )
            overwrite = False
        is_identical, comparison = configured_run.compare_with_original()
        if not is_identical:
            logging.getLogger("lab").warning("%s", comparison)
        return report


def resume(
    folder: str | Path,
    game: AnyGame = "",
    *,
    out: OptionalPath = None,
    tensorboard: bool = False,
    workers: int = 1,
    callback: Callback = None,
    imports: Imports = (),
    reward: AnyHook = None,
    observe: AnyHook = None,
    policy_loss: AnyHook = None,
    **settings: Any,
) -> Report:
    """Continue the run in `folder`, and return its final report.

    `folder` is a run directory or a checkpoint file. The run is saved there again, unless `out`
    names another directory. The other arguments are those of `train`, and must supply the run's
    original game and hooks. Among `settings`, only `decisions` may change: a larger value trains
    the run further.
    """
    with activate_user_code(
        game, imports, reward=reward, observe=observe, policy_loss=policy_loss
    ) as game_name:
        if workers != 1:
            require_importable(game, reward, observe, policy_loss)
        run, output_directory = resume_from_path(Path(folder), out, settings)
        if game_name not in ("", run.game.name):
            raise LabError(f"{folder} is for {run.game.name}, not {game_name}.")
        return _train_to_completion(
            ConfiguredRun(run), output_directory, callback, tensorboard, workers
        )


def _train_to_completion(
    configured_run: ConfiguredRun,
    output_directory: Path,
    callback: Callback,
    tensorboard: bool,
    worker_count: int,
    overwrite: bool = False,
) -> Report:
    run, progress, status = configured_run.run, NotebookProgress(), ""

    def on_progress(metrics: Metrics | None) -> bool:
        nonlocal status
        if metrics:
            configured_run.stop_if_scheduled()
            status = loop.format_status(metrics, run)
            callback_result = callback(metrics | _get_last_validation(run)) if callback else None
            if callback_result is not None and not callback_result:
                run.stop()
        is_evaluating = run.stage == "finished" or run.stopped
        progress.update(
            run.fraction_done,
            "evaluating on the held-out levels" if is_evaluating else status or run.stage,
        )
        return True

    if not loop.train_run(
        run,
        output_directory,
        on_progress,
        tensorboard=tensorboard,
        overwrite=overwrite,
        workers=worker_count,
    ):
        # A stop signal arrived, and the caller's handler did not raise.
        outcome = "saved in" if is_saved_in(output_directory, run) else "did not replace the run in"
        raise LabError(
            f"The run was stopped at {run.decisions:,} decisions, and {outcome} {output_directory}."
        )
    progress.update(run.fraction_done, f"{run.decisions:,} decisions in {run.seconds:.1f} s", True)
    for event in run.history.events:
        logging.getLogger("lab").warning("%s", event["text"])
    return cast(Report, DisplayableReport(run.history.reports["final"]))


def _get_last_validation(run: Trainer) -> Metrics:
    """Return the latest validation score. Stopping on a held-out score would bias that score."""
    scores = (score for score in reversed(run.history.checks) if score["kind"] == "validation")
    last_score = next(scores, None)
    return {
        "validation": last_score.get("return", last_score["clears"] / last_score["episodes"])
        if last_score
        else None
    }
