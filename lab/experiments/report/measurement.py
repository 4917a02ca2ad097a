"""Holds the evaluation results of one model or run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lab.evaluation.aggregation import exclude_duplicates
from lab.evaluation.report import Exposure, LevelRow, Report
from lab.evaluation.suites import HELD_OUT, EvaluationSettings
from lab.experiments.report.stored import restrict_report
from lab.experiments.report.suites import FilteredSuite
from lab.experiments.stored_run import StoredRun
from lab.settings import Value
from lab.training.history import History

Curve = list[tuple[int, float]]


@dataclass(frozen=True)
class Measurement:
    """A model's results. The fields from `settings` on are empty for a model without a run."""

    report: Report
    exposures: dict[str, list[Exposure]]
    """By suite name, the model's exposure to each level, before seen levels were excluded."""
    decisions: int | None
    settings: dict[str, Value] = field(default_factory=dict)

    started_from: str = ""
    code: str = ""
    demos: int | None = None
    seconds: float | None = None
    curves: dict[str, Curve] = field(default_factory=dict)
    initial_rows: list[LevelRow] = field(default_factory=list)
    """The wide suite's rows for the clone, or else the parent, that training started from."""
    start_hash: str = ""
    """The hash of that model."""

    def select_rows(self, suite: str, sticky: float) -> list[LevelRow]:
        return filter_rows(self.report["rows"], suite, sticky)


class Variant(NamedTuple):
    name: str
    runs: list[Measurement]


def filter_rows(rows: Sequence[LevelRow], suite: str, sticky: float) -> list[LevelRow]:
    """Return the `rows` of `suite` at `sticky`, without duplicate levels."""
    return exclude_duplicates(
        row for row in rows if (row["suite"], row["sticky"]) == (suite, sticky)
    )


def measure_from_final_report(
    run: StoredRun,
    protocol: EvaluationSettings,
    suites: Sequence[FilteredSuite],
    start_report: Report | None = None,
) -> Measurement:
    """Return a measurement from the run's stored final report, without running any episode."""
    final_report = run.record.history.reports["final"]
    report = restrict_report(final_report, protocol, [suite.filtered for suite in suites])
    stored_exposures = {
        (row["suite"], row["level"]): row["exposure"] for row in final_report["rows"]
    }
    exposures: dict[str, list[Exposure]] = {
        suite.name: [
            stored_exposures.get((suite.name, name), "unknown") for name in suite.level_names
        ]
        for suite, _ in suites
    }
    return build_run_measurement(run, report, exposures, start_report)


def build_run_measurement(
    run: StoredRun,
    report: Report,
    exposures: dict[str, list[Exposure]],
    start_report: Report | None,
) -> Measurement:
    """Combine `report` with the run's record. `start_report` is for its initial model."""
    record, inputs = run
    elapsed_seconds = [row.get("seconds") or 0 for row in record.history.metrics.read_rows()]
    origins = (str(origin) for origin in record.started_from.values() if origin)
    return Measurement(
        report,
        exposures,
        record.decisions,
        record.settings,
        "; ".join(origins) or "nothing",
        " ".join(f"{code['name']}@{code['hash']}" for code in record.code),
        len(inputs.demos),
        round(max(elapsed_seconds, default=0), 1),
        _extract_curves(record.history),
        start_report["rows"] if start_report else [],
        start_report["model"]["hash"] if start_report else "",
    )


def _extract_curves(history: History) -> dict[str, Curve]:
    """Return the learning curves by metric.

    The held-out curve ends in the final evaluation. It is omitted if the run has seen those levels.
    """
    curves = {
        name: [
            (int(row["decisions"] or 0), value)
            for row in history.metrics.read_rows()
            if (value := row.get(name)) is not None
        ]
        for name in ("clear_rate", "return")
    }
    held_out_scores = [score for score in history.checks if score["kind"] == HELD_OUT]
    is_contaminated = any(score["exposure"] in ("seen", "partly seen") for score in held_out_scores)
    for kind in ["validation"] if is_contaminated else ["validation", HELD_OUT]:
        scores = {score["decisions"]: score for score in history.checks if score["kind"] == kind}
        curves[kind] = [
            (decisions, score["clears"] / score["episodes"]) for decisions, score in scores.items()
        ]
        curves[f"{kind} return"] = [
            (decisions, score["return"]) for decisions, score in scores.items() if "return" in score
        ]
    return curves
