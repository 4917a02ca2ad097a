"""A run's history: metrics, scores, events, reports and its best actor."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from lab.envs.episode_statistics import GOAL_METRICS
from lab.evaluation.aggregation import aggregate_rows
from lab.evaluation.formatting import format_return
from lab.evaluation.report import Report, Totals
from lab.evaluation.suites import HELD_OUT, WIDE
from lab.evaluation.tables import format_report_csv, format_report_markdown
from lab.formats.model import add_seen_levels
from lab.formats.safetensors import read_tensors, write_tensors
from lab.games.seen_levels import SeenLevels
from lab.learners.cloning.algorithm import CloningSummary
from lab.state import Count, require_valid, validate_type
from lab.training.metrics_log import MetricsLog
from lab.training.records import Event, ReportResult, RunPosition, Score

MAX_SNAPSHOTS = 8
_REGRESSION_THRESHOLD = 0.1
_SNAPSHOT_BUDGET_BYTES = 1 << 20
"""Fewer snapshots of a large actor are stored, but at least two, to stay near this total."""


class Snapshot(TypedDict):
    decisions: Count
    actor: bytes


class _State(TypedDict):
    metrics: list[bytes]
    checks: list[Score]
    events: list[Event]
    cloning: CloningSummary | None
    reports: dict[str, Any]
    best: Score | None
    best_actor: bytes | None
    snapshots: list[Snapshot]


@dataclass
class History:
    metrics: MetricsLog = field(default_factory=MetricsLog)
    checks: list[Score] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    cloning: CloningSummary | None = None
    reports: dict[str, Report] = field(default_factory=dict)
    """The reports by kind: "clone" and "final"."""
    best: Score | None = None
    """The validation score of `best_actor`."""
    best_actor: bytes | None = None
    snapshots: list[Snapshot] = field(default_factory=list)
    """A few of the evaluated actors, evenly spaced over the run."""

    def add_report(self, actor: bytes, result: ReportResult) -> None:
        """Record the report in `result`, which evaluated the model file `actor`."""
        self._add_snapshot(actor, result["score"]["decisions"])
        self.reports[result["kind"]] = result["report"]
        if result["kind"] == "final":
            self.checks.append(result["score"])

    def add_score(self, actor: bytes, score: Score, validation_levels: SeenLevels) -> None:
        """Record the `score` of `actor`. A new best actor is marked as having seen the levels."""
        self._add_snapshot(actor, score["decisions"])
        self.checks.append(score)
        if score["kind"] == "validation" and (
            not self.best or _get_sort_key(score) >= _get_sort_key(self.best)
        ):
            self.best, self.best_actor = score, add_seen_levels(actor, validation_levels)

    def describe_regression(self) -> str | None:
        """Compare the last validation score with the initial one, if it is over 10% lower."""
        scores = [score for score in self.checks if score["kind"] == "validation"]
        if not scores or scores[0]["decisions"]:
            return None
        initial_score, final_score = (
            score.get("return", score["clears"]) for score in (scores[0], scores[-1])
        )
        if final_score >= initial_score - _REGRESSION_THRESHOLD * abs(initial_score):
            return None
        if "return" in scores[0]:
            final_text, initial_text = (
                format_return(value, (final_score, initial_score))
                for value in (final_score, initial_score)
            )
            return (
                f"a mean return of {final_text} on the validation levels, down from {initial_text}"
            )
        return (
            f"{final_score} of {scores[0]['episodes']} validation levels cleared, "
            f"down from {initial_score}"
        )

    def omit_unmeasured(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """Return `row` without the goal metrics, if the checks show that the game has no clears."""
        has_clears = not self.checks or any(
            "return" not in score or "tells_success" in score or score["clears"]
            for score in self.checks
        )
        return {key: value for key, value in row.items() if has_clears or key not in GOAL_METRICS}

    def remove_final_report(self) -> None:
        self.reports.pop("final", None)
        self.checks[:] = [score for score in self.checks if not score.get("final")]

    def _add_snapshot(self, actor: bytes, decisions: int) -> None:
        snapshots = self.snapshots
        if snapshots and snapshots[-1]["decisions"] >= decisions:
            return
        tensors, metadata = read_tensors(actor, "The actor")
        metadata.pop("trained_on", None)  # It can be larger than the weights.
        actor = write_tensors(tensors, metadata)
        snapshots.append({"decisions": decisions, "actor": actor})
        if len(snapshots) > max(min(MAX_SNAPSHOTS, _SNAPSHOT_BUDGET_BYTES // len(actor)), 2):
            # Remove the interior snapshot whose removal leaves the smallest gap.
            gaps = [
                next_snapshot["decisions"] - previous_snapshot["decisions"]
                for previous_snapshot, next_snapshot in zip(snapshots, snapshots[2:], strict=False)
            ]
            del snapshots[1 + gaps.index(min(gaps))]

    def save(self) -> dict[str, object]:
        return vars(self) | {"metrics": self.metrics.save()}

    @classmethod
    def restore(cls, saved: Any) -> History:
        validate_type(saved, _State)
        history = cls(**saved | {"metrics": MetricsLog.restore(saved["metrics"])})
        report_kinds = set(history.reports)
        require_valid(
            report_kinds <= {"clone", "final"}, "reports", "the keys clone and final", report_kinds
        )
        has_episodes = all(score["episodes"] for score in history.checks)
        require_valid(has_episodes, "checks", "at least one episode in each score")
        for report in history.reports.values():  # Formatting raises for a malformed report.
            format_report_markdown(report)
            format_report_csv(report)
        return history


def make_score(
    kind: Literal["held-out", "validation"], position: RunPosition, totals: Totals
) -> Score:
    """Return the score of an evaluation at `position` with the aggregate results `totals`."""
    score: Score = {
        "kind": kind,
        "iteration": position["iteration"],
        "decisions": position["decisions"],
        "episodes": totals["episodes"],
        "clears": totals["clears"],
        "progress": totals["progress"],
        "exposure": totals["exposure"],
    }
    if "return" in totals:
        score["return"] = totals["return"]
    if "tells_success" in totals:
        score["tells_success"] = True
    return score


def make_final_score(
    position: RunPosition, report: Report, sticky_probabilities: Container[float]
) -> Score:
    """Return the headline score of `report`, which is the last point of the held-out curve."""
    suite = WIDE if "return" in report["rows"][0] else HELD_OUT
    rows = [
        row
        for row in report["rows"]
        if row["suite"] == suite and row["sticky"] in sticky_probabilities
    ]
    return {**make_score("held-out", position, aggregate_rows(rows)), "final": True}


def _get_sort_key(score: Score) -> tuple[int, float, float]:
    """Rank by clears, progress and then return, which only a game without a goal has."""
    return score["clears"], score["progress"], score.get("return", 0.0)
