"""Evaluates one model, or one run's final model, on every suite of a report."""

from collections.abc import Sequence
from itertools import islice
from math import ceil
from pathlib import Path
from random import Random

from lab.distributed.process import limit_to_one_thread
from lab.distributed.process_pool import ProgressCallback
from lab.envs.training_levels import TrainingLevels, make_level_series
from lab.errors import LabError
from lab.evaluation.contamination import classify_exposure
from lab.evaluation.evaluator import Evaluator
from lab.evaluation.policies.external import open_model
from lab.evaluation.policies.interface import ModelSource, resolve_model
from lab.evaluation.report import Exposure, Report
from lab.evaluation.suites import WIDE, EvaluationSettings, Suite
from lab.experiments.report.measurement import (
    Measurement,
    build_run_measurement,
    measure_from_final_report,
)
from lab.experiments.report.stored import restrict_report
from lab.experiments.report.suites import SEEN, FilteredSuite
from lab.experiments.stored_run import RunInputs, StoredRun
from lab.experiments.sweep.job import read_run
from lab.formats.demonstrations import list_known_levels, read_demonstration
from lab.formats.model import Model
from lab.formats.model_types import UnavailableModel, read_model, read_stored_model
from lab.games.interface import Level
from lab.games.seen_levels import SeedSet, SeenLevels
from lab.training.config import RunSettings, load_stored_settings

_DECISIONS_PER_STEP = 8192


def measure_model(
    source: str,
    game: str,
    protocol: EvaluationSettings,
    suites: Sequence[FilteredSuite],
    callback: ProgressCallback,
) -> Measurement:
    """Evaluate the model at `source` on `suites`. `callback` receives the fraction done."""
    model_source = open_model(source, game)
    report = _evaluate_model(model_source, protocol, [suite.filtered for suite in suites], callback)
    model = resolve_model(model_source)
    return Measurement(report, _classify_exposures(model, suites), model.decisions)


def measure_run(
    directory: Path,
    protocol: EvaluationSettings,
    suites: Sequence[FilteredSuite],
    callback: ProgressCallback,
) -> Measurement:
    """Evaluate the run in `directory` on `suites` and on a sample of its training levels."""
    record, inputs = run = read_run(directory)
    settings, model = load_stored_settings(record.settings), read_model(record.actor)
    seen_suite = _sample_training_suite(model, settings, inputs, protocol.wide)
    all_suites = [seen_suite, *(suite.filtered for suite in suites)]
    report = _evaluate_model(record.actor, protocol, all_suites, callback)
    initial_report = _evaluate_initial_model(run, protocol, suites, callback)
    return build_run_measurement(run, report, _classify_exposures(model, suites), initial_report)


def measure_from_stored_report(
    directory: Path,
    protocol: EvaluationSettings,
    suites: Sequence[FilteredSuite],
    callback: ProgressCallback,
) -> Measurement:
    """Return the run's stored final results, for a model that cannot be loaded."""
    run = read_run(directory)
    return measure_from_final_report(
        run, protocol, suites, _evaluate_initial_model(run, protocol, suites, callback)
    )


def _evaluate_initial_model(
    run: StoredRun,
    protocol: EvaluationSettings,
    suites: Sequence[FilteredSuite],
    callback: ProgressCallback,
) -> Report | None:
    """Return the wide suite's report for the clone or parent that `run` started from, if any."""
    record, inputs = run
    [wide_suite] = [suite for _, suite in suites if suite.name == WIDE]
    if not (record.decisions and wide_suite.levels):
        return None
    if clone_report := record.history.reports.get("clone"):  # The clone's weights are not stored.
        return restrict_report(clone_report, protocol, [wide_suite])
    if not inputs.parent or isinstance(read_stored_model(inputs.parent), UnavailableModel):
        return None
    return _evaluate_model(inputs.parent, protocol, [wide_suite], callback)


def _classify_exposures(model: Model, suites: Sequence[FilteredSuite]) -> dict[str, list[Exposure]]:
    return {
        suite.name: [classify_exposure(model, level) for level in suite.levels]
        for suite, _ in suites
    }


def _evaluate_model(
    model: ModelSource,
    protocol: EvaluationSettings,
    suites: Sequence[Suite],
    callback: ProgressCallback,
) -> Report:
    evaluator = Evaluator(model, protocol, [suite for suite in suites if suite.levels])
    with limit_to_one_thread():
        while not evaluator.finished:
            if not callback(evaluator.fraction_done):
                raise LabError("The evaluation was stopped.")
            evaluator.advance(_DECISIONS_PER_STEP)
    report = evaluator.build_report()
    report["suites"] = []  # The level texts are most of a report's size.
    return report


def _sample_training_suite(
    model: Model, settings: RunSettings, inputs: RunInputs, episode_count: int
) -> Suite:
    """Return a suite of about `episode_count` episodes on levels that the run trained on.

    The levels are a random sample. If there are too few, all are used, with several episodes each.
    A clone's training levels are those of its demos. Each seed draws its own sample, so that the
    sampling errors of the seeds are independent.
    """
    seen_levels = model.seen_levels or SeenLevels()
    seeds = seen_levels.generated.get(
        make_level_series(model.game, settings, "training"), SeedSet()
    )

    def was_trained_on(level: Level) -> bool:
        """Match only the exact level, as a near duplicate is weaker evidence of memorisation."""
        has_seed = level.origin is not None and level.origin.seed in seeds
        return (
            has_seed
            or level.digest in seen_levels.fingerprints
            or level.digest in seen_levels.legacy_digests
        )

    demo_levels = list_known_levels(map(read_demonstration, inputs.demos), model.game)
    level_pool: TrainingLevels | list[Level] = demo_levels
    if settings.decisions:
        start_levels = demo_levels if settings.starts_from_demos else []
        custom_levels = inputs.parse_levels(model.game)
        level_pool = TrainingLevels(model.game, settings, custom_levels, demo_levels=start_levels)
    shuffled_levels = (
        level_pool[i] for i in Random(settings.seed).sample(range(len(level_pool)), len(level_pool))
    )
    levels = {
        level.digest: level
        for level in islice(filter(was_trained_on, shuffled_levels), episode_count)
    }
    return Suite(SEEN, list(levels.values()), ceil(episode_count / max(len(levels), 1)))
