"""Measures variants from their runs' stored final reports, without running any episode."""

from collections.abc import Sequence

from lab.evaluation.suites import WIDE, build_evaluation_settings
from lab.experiments.report.measurement import Variant, measure_from_final_report
from lab.experiments.report.suites import StudySuites
from lab.experiments.report.variants import group_by_variant, load_evaluated_run
from lab.experiments.stored_run import StoredRun


def measure_final_reports(
    runs: Sequence[tuple[str, StoredRun]], suite_names: Sequence[str] = (WIDE,)
) -> tuple[list[Variant], StudySuites, list[str]]:
    """Return the variants' results on `suite_names`, the suites, and any warnings.

    `runs` holds pairs of a variant's name and a finished run. All are of one game.
    """
    models, runs_by_model_id = [], {}
    for name, run in runs:
        source_name = f"{name}, seed {run.record.settings['seed']}".replace("/", " ")
        if model := load_evaluated_run(run, source_name, name):
            models.append(model)
            runs_by_model_id[id(model)] = run
    models_by_variant, warnings = group_by_variant(models, None)
    is_sampled = all(model.settings["sampled"] for model in models)
    protocol = build_evaluation_settings(models[0].model.game, {"sampled": is_sampled})
    suites = StudySuites(models, protocol, include_matched=False)
    selected_suites = [suites.common_suites[name] for name in suite_names]
    variants = [
        Variant(
            name,
            [
                measure_from_final_report(
                    runs_by_model_id[id(model)], suites.protocol, selected_suites
                )
                for model in seed_models
            ],
        )
        for name, seed_models in models_by_variant.items()
    ]
    warnings += [
        f"{name} has no result: its stored reports used other levels or settings."
        for name, measurements in variants
        if not all(measurement.report["rows"] for measurement in measurements)
    ]
    return variants, suites, warnings + suites.list_warnings()
