"""Extracts results from a stored report, for a model that cannot be loaded."""

from collections.abc import Sequence

from lab.evaluation.aggregation import aggregate_by_suite
from lab.evaluation.failures import count_causes
from lab.evaluation.report import FailureRow, LevelRow, Report
from lab.evaluation.suites import EvaluationSettings, Suite

_PROTOCOL_KEYS = ("seed", "sampled", "blindfold")


def restrict_report(
    report: Report, protocol: EvaluationSettings, suites: Sequence[Suite]
) -> Report:
    """Return `report` with only those `suites` that it evaluated completely under `protocol`."""
    is_same_protocol = all(
        report["settings"].get(key) == getattr(protocol, key) for key in _PROTOCOL_KEYS
    )
    expected_levels = {
        (suite.name, name)
        for suite in suites
        if is_same_protocol and _covers_suite(report, suite)
        for name in suite.level_names
    }

    def filter_rows[R: (LevelRow, FailureRow)](rows: list[R]) -> list[R]:
        return [
            row
            for row in rows
            if (row["suite"], row["level"]) in expected_levels
            and row["sticky"] in protocol.sticky_probabilities
        ]

    rows, failures = filter_rows(report["rows"]), filter_rows(report["mishaps"])
    return {
        **report,
        "results": aggregate_by_suite(rows),
        "rows": rows,
        "causes": count_causes(failures),
        "mishaps": failures,
        "suites": [],
    }


def _covers_suite(report: Report, suite: Suite) -> bool:
    expected_levels = {
        (name, level.text) for name, level in zip(suite.level_names, suite.levels, strict=True)
    }
    return any(
        expected_levels <= {(level["name"], level["text"]) for level in stored_suite["levels"]}
        for stored_suite in report["suites"]
        if (stored_suite["name"], stored_suite["episodes"]) == (suite.name, suite.episodes)
    )
