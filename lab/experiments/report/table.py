"""Builds the rows of `runs.csv`, one per run, and of `summary.csv`, one per estimate."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from lab.evaluation.aggregation import combine_exposures, has_clears
from lab.evaluation.report import SuiteKey
from lab.evaluation.suites import WIDE
from lab.experiments.report.estimates import EstimateTable, Measure
from lab.experiments.report.measurement import Measurement, Variant
from lab.experiments.seeds import list_varying_settings

_REQUIRED_COLUMNS = ("game", "learner", "recipe", "decisions", "style", "difficulty", "sticky")

Row = dict[str, object]


def select_setting_columns(variants: Sequence[Variant]) -> list[str]:
    """Return the required columns, followed by the settings that differ between `variants`."""
    varying_names = list_varying_settings([variant.runs[0].settings for variant in variants])
    return list(dict.fromkeys([*_REQUIRED_COLUMNS, *varying_names]))


def build_run_rows(variants: Sequence[Variant]) -> list[Row]:
    """Return one row per run. All rows have the same columns, with None for a missing value."""
    setting_names = ["seed", *select_setting_columns(variants), "first_level"]
    rows = [
        {
            "variant": variant.name,
            **{name: run.settings.get(name) for name in setting_names},
            **_build_run_row(run),
        }
        for variant in variants
        for run in variant.runs
    ]
    empty_row = dict.fromkeys(column for row in rows for column in row)
    return [empty_row | row for row in rows]


def build_summary_rows(
    tables: Sequence[EstimateTable],
    names: Sequence[str],
    extra_columns: Mapping[str, Mapping[int, float]],
    ranks: Mapping[int, int],
) -> list[Row]:
    """Return one row per estimate.

    Args:
        tables: The estimates.
        names: The variants' names.
        extra_columns: Additional columns, each with its values by variant index.
        ranks: The rank on the validation levels, by variant index.
    """
    return [
        {
            "variant": names[variant_index],
            **{
                f"x:{column}": values.get(variant_index) for column, values in extra_columns.items()
            },
            "measure": table.measure,
            "quantity": table.quantity,
            "suite": table.suite,
            "sticky": row.sticky,
            "value": _round_significant(row.value, table.measure),
            "low": row.interval and _round_significant(row.interval[0], table.measure),
            "high": row.interval and _round_significant(row.interval[1], table.measure),
            "seeds": row.seed_count,
            "levels": row.level_count,
            "remark": row.remark,
            "validation_rank": ranks.get(variant_index),
        }
        for table in tables
        for variant_index, rows in table.estimates.items()
        for row in rows
    ]


def _round_significant(value: float, measure: Measure) -> float:
    """Round `value`. A return keeps more digits, because an offset may use up the leading ones."""
    return float(format(value, ".6g" if measure == "clears" else ".12g"))


def _build_run_row(run: Measurement) -> Row:
    report, return_curve = run.report, run.curves.get("return")
    row: Row = {
        "started_from": run.started_from,
        "code": run.code,
        "demos": run.demos,
        "trained": run.decisions,
        "seconds": run.seconds,
        "model": report["model"]["hash"][:12],
        "training_return": _round_significant(return_curve[-1][1], "return")
        if return_curve
        else None,
        **{f"eval_{name}": value for name, value in report["settings"].items()},
    }
    for suite, exposures in run.exposures.items():
        row[f"exposure:{suite}"] = combine_exposures(exposures)
        row[f"seen_levels:{suite}"] = exposures.count("seen")
    reports_clears = has_clears(report["rows"])
    for result in report["results"]:
        row[f"levels:{result['suite']}"] = result["levels"]
        row[_format_column_name("episodes", result)] = result["episodes"]
        if reports_clears:
            row[_format_column_name("clears", result)] = result["clears"]
            row[_format_column_name("flawless", result)] = result["flawless"]
            row[_format_column_name("progress", result)] = round(result["progress"], 3)
        if "return" in result:
            row[_format_column_name("return", result)] = _round_significant(
                result["return"], "return"
            )
    initial_clears = Counter[str]()
    for initial_row in run.initial_rows if has_clears(run.initial_rows) else ():
        initial_clears[_format_column_name("start_clears", initial_row)] += initial_row["clears"]
    row |= initial_clears
    for cause_row in report["causes"]:
        if cause_row["suite"] == WIDE:
            name = re.sub(r"\W", "_", f"failed_{cause_row['cause']}")
            row[_format_column_name(name, cause_row)] = cause_row["failures"]
    return row


def _format_column_name(name: str, suite_key: SuiteKey) -> str:
    """Return a column name. `name` is first, so a suite's name cannot start a CSV formula."""
    return f"{name}:{suite_key['suite']}@{suite_key['sticky']:g}"
