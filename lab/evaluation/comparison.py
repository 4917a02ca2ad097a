"""Compares a saved report with the result of repeating its evaluation."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, Final

from lab.evaluation.report import Report

_OUTCOME_KEYS: Final = ("sticky", "episodes", "clears", "flawless", "progress", "return")
_RELATIVE_TOLERANCE: Final = 1e-9
_CLEAR_COUNT_PATTERN: Final = re.compile(r"\d+ of \d+")
_MEAN_RETURN_PATTERN: Final = re.compile(r"Mean return (-?\d+(?:\.\d+)?(?:e[-+]\d{1,3})?)")


def find_differences(saved: Mapping[str, Any], repeated_report: Report) -> list[str]:
    """Return one line for each row, total or verdict of `saved` that `repeated_report` contradicts.

    Another release may name levels, classify exposure and word the verdict differently, so only
    the outcomes and the headline figure of its reports are compared.
    """
    is_same_release = saved["versions"].get("lab") == repeated_report["versions"]["lab"]
    compared_keys = () if is_same_release else _OUTCOME_KEYS
    differences = [
        *_compare_rows("rows", saved.get("rows"), repeated_report["rows"], compared_keys),
        *_compare_rows("results", saved.get("results"), repeated_report["results"], compared_keys),
    ]
    if is_same_release:
        differences += _compare_rows(
            "causes", saved.get("causes"), repeated_report["causes"], compared_keys
        )
    saved_verdict = str(saved.get("verdict"))
    if saved_verdict != repeated_report["verdict"] and (
        is_same_release or not _has_same_headline(saved_verdict, repeated_report["verdict"])
    ):
        differences.append(
            f"verdict: saved {saved_verdict!r:.300}, measured {repeated_report['verdict']!r}"
        )
    return differences


def _compare_rows(
    table_name: str,
    saved_table: object,
    repeated_rows: Sequence[Mapping[str, Any]],
    compared_keys: Sequence[str],
) -> Iterator[str]:
    """Compare rows by index, on `compared_keys` or, if that is empty, on every key."""
    saved_rows = saved_table if isinstance(saved_table, list) else []
    if len(saved_rows) != len(repeated_rows):
        yield f"{table_name}: saved {len(saved_rows)} entries, measured {len(repeated_rows)}"
    for saved_row, row in zip(saved_rows, repeated_rows, strict=False):
        expected_row = saved_row if isinstance(saved_row, dict) else {}
        changes = [
            f"{key} saved {expected_row.get(key)!r:.60}, measured {row.get(key)!r}"
            for key in compared_keys or {**row, **expected_row}
            if not _is_close(expected_row.get(key), row.get(key))
        ]
        if changes:
            label = " ".join(row[key] for key in ("suite", "level", "cause") if key in row)
            yield f"{table_name}: {label} at sticky {row['sticky']:g}: {'; '.join(changes)}"


def _is_close(saved: object, measured: object) -> bool:
    if isinstance(saved, list) and isinstance(measured, list) and len(saved) == len(measured):
        return all(map(_is_close, saved, measured, strict=True))
    if isinstance(saved, float) and isinstance(measured, float):
        return math.isclose(saved, measured, rel_tol=_RELATIVE_TOLERANCE)
    return saved == measured


def _has_same_headline(saved_verdict: str, repeated_verdict: str) -> bool:
    """Compare the first clear counts, or the mean returns to the precision of their texts."""
    if repeated_returns := _MEAN_RETURN_PATTERN.findall(repeated_verdict):
        if not (saved_returns := _MEAN_RETURN_PATTERN.findall(saved_verdict)):
            return False
        means = Decimal(saved_returns[0]), Decimal(repeated_returns[0])
        tolerance = sum(Decimal("0.5").scaleb(int(mean.as_tuple().exponent)) for mean in means)
        return abs(means[0] - means[1]) <= tolerance
    return (
        _CLEAR_COUNT_PATTERN.findall(saved_verdict)[:1]
        == _CLEAR_COUNT_PATTERN.findall(repeated_verdict)[:1]
    )
