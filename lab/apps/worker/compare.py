"""Compares stored runs, and provides a run's snapshots for playback."""

import re
from collections.abc import Sequence
from difflib import unified_diff
from typing import Final, NamedTuple, TypedDict

from lab.apps.worker.charts import (
    RETURN_CHARTS,
    ChartSpec,
    CurveLabels,
    build_outcome_charts,
    score_to_metrics,
)
from lab.apps.worker.code_checks import CodeChecks, StoredCode, join_code_text
from lab.apps.worker.evaluation import ReportEpisode
from lab.apps.worker.seeds import SeedStudy, build_seed_study, has_trusted_verdict
from lab.errors import LabError
from lab.evaluation.contamination import classify_exposure
from lab.evaluation.policies.interface import hash_model_source
from lab.evaluation.suites import HELD_OUT, make_held_out_suite
from lab.evaluation.tables import format_csv_table
from lab.experiments.stored_run import StoredRun
from lab.formats.model_types import read_stored_model
from lab.formats.unavailable import UnavailableTask, resolve_stored_game
from lab.games.interface import Level
from lab.learners.interface import Metrics
from lab.library.run_names import (
    describe_variants,
    format_name_prefix,
    format_run_name,
    get_run_inputs,
    is_default_name,
)
from lab.training.config import load_stored_settings
from lab.training.evaluation_jobs import get_evaluation_settings

_X_AXIS_METRICS: Final = ("decisions", "iteration")
_MAX_DIFF_LINES: Final = 2000


class Curve(NamedTuple):
    decisions: list[float]
    values: list[float]


class Overlay(ChartSpec):
    """A chart with one curve and one note per run."""

    curves: list[Curve]
    notes: list[str]


class Difference(TypedDict):
    name: str
    values: list[str]


class CodeDifference(TypedDict):
    """The diff from the first run's code to another run's. A single run lists all its code."""

    run: int
    lines: list[str]
    """Each starts with "-", "+", " " or, where lines are left out, "@"."""


class ComparedRun(TypedDict):
    id: str
    name: str
    verdict: str
    snapshots: list[int]
    """The decision counts at which actors were saved."""
    has_goal: bool
    required_code: StoredCode | None
    """The code that must run in a sandbox before its actors can play, if there is any."""


class RunComparison(TypedDict):
    runs: list[ComparedRun]
    names: dict[str, str]
    """The name of each run by id, including the runs that are not displayed."""
    span: int
    outcomes: list[Overlay]
    others: list[Overlay]
    differences: list[Difference]
    code: list[CodeDifference]


class SnapshotRequest(TypedDict):
    """The arguments of `evaluation.replay_report_episode`."""

    actor: bytes
    episode: ReportEpisode


class LoadedRun:
    def __init__(self, name: str, checkpoint: bytes) -> None:
        self.name, self.stored = name, StoredRun.from_checkpoint(checkpoint, name)
        self.record = self.stored.record
        record, history = self.record, self.record.history
        self.settings = load_stored_settings(record.settings)
        self.game = resolve_stored_game(self.settings.game)
        self.inputs = get_run_inputs(record)
        needs_code = "observe" in self.settings.hooks or isinstance(self.game, UnavailableTask)
        has_source = all(code["text"] for code in record.code)
        self.required_code = None
        if needs_code and has_source:
            self.required_code = CodeChecks().read_stored_code(checkpoint, name)
        self.lacks_required_code = needs_code and not self.required_code
        self.labels = CurveLabels(self.settings, any(record.started_from.values()), history.checks)
        snapshot_actors = {
            snapshot["decisions"]: snapshot["actor"] for snapshot in history.snapshots
        }
        self.actors = snapshot_actors | {record.decisions: record.actor}
        self.points: dict[str, dict[float, float]] = {}
        for row in [*self.get_metric_rows(), *map(score_to_metrics, history.checks)]:
            for metric, value in row.items():
                if isinstance(value, int | float) and metric not in _X_AXIS_METRICS:
                    self.points.setdefault(metric, {})[row["decisions"] or 0] = value

    def get_metric_rows(self) -> list[Metrics]:
        """Return each iteration's metrics, without clears if the task never reports success."""
        history = self.record.history
        return [history.omit_unmeasured(row) for row in history.metrics.read_rows()]

    def get_curve(self, metric: str) -> Curve:
        points = self.points.get(metric, {})
        return Curve(list(points), list(points.values()))

    def describe_curve(self, metric: str) -> str:
        """Describe the conditions of `metric`, and its last point if the run continues after it."""
        if metric not in self.points:
            return ""
        last_decisions = max(self.points[metric])
        is_complete = self.record.stage == "finished" and last_decisions == self.record.decisions
        prefix = (
            ""
            if is_complete
            else f"At {last_decisions:,} of {self.settings.decisions:,} decisions. "
        )
        return prefix + self.labels.describe_conditions(metric)

    def format_verdict(self) -> str:
        record, report = self.record, self.record.history.reports.get("final")
        verdict = report["verdict"] if report else "It has not been evaluated yet."
        if report and record.code:
            verdict += " The run used custom code, so this stored result has not been verified."
        if record.stage == "finished":
            return verdict
        progress = f"{record.decisions:,} of {self.settings.decisions:,} decisions"
        return f"Unfinished, at {progress}. {verdict}"

    def get_levels(self) -> list[Level]:
        suite = make_held_out_suite(self.game, get_evaluation_settings(self.settings, HELD_OUT))
        return [*suite.levels, *self.game.campaign()]


class Compare:
    def __init__(self) -> None:
        self._runs: dict[str, LoadedRun] = {}

    def add_run(self, name: str, checkpoint: bytes) -> None:
        """Load one run. Checkpoints can be large, so each has its own call."""
        run = LoadedRun(name, checkpoint)
        self._runs[run.record.id] = run

    def compare_runs(self, ids: list[str], displayed_count: int | None = None) -> RunComparison:
        """Compare the first `displayed_count` runs of `ids`, and release runs not in `ids`."""
        self._runs = {run_id: self._get_run(run_id) for run_id in ids}
        runs = list(self._runs.values())[:displayed_count]
        names = _name_runs(list(self._runs.values()))
        charts = build_outcome_charts(run.labels for run in runs)
        primary_charts = [spec for spec in charts if spec["is_fraction"]]
        if not all(run.game.has_goal for run in runs):
            primary_charts = [*RETURN_CHARTS, *primary_charts]
        metric_names = dict.fromkeys(metric for run in runs for metric in run.points)
        other_charts = [
            ChartSpec(metric=metric, title=metric, description="", is_fraction=False)
            for metric in metric_names
            if all(metric != spec["metric"] for spec in primary_charts)
        ]
        return {
            "runs": [
                ComparedRun(
                    id=run.record.id,
                    name=names[run.record.id],
                    verdict=run.format_verdict(),
                    snapshots=list(run.actors),
                    has_goal=run.game.has_goal,
                    required_code=run.required_code,
                )
                for run in runs
            ],
            "names": names,
            "span": max(run.record.decisions for run in runs),
            "outcomes": [
                _build_overlay(spec, runs)
                for spec in primary_charts
                if spec["metric"] in metric_names
            ],
            "others": [_build_overlay(spec, runs) for spec in other_charts],
            "differences": _diff_settings([run.inputs for run in runs]),
            "code": _diff_code([join_code_text(run.record) for run in runs]),
        }

    def compare_seeds(self, ids: list[str]) -> SeedStudy | None:
        """Return the study of the first game that has a variant with several seeds, if any.

        Runs that the study excludes are listed in its notes, and do not affect its variants' names.
        """
        runs = list(map(self._get_run, ids))
        names = _name_runs(runs)
        finished_runs = [run for run in runs if has_trusted_verdict(run.record)]
        for game in dict.fromkeys(run.settings.game for run in finished_runs):
            included_runs = [run for run in finished_runs if run.settings.game == game]
            descriptions = describe_variants([run.inputs for run in included_runs])
            named_runs = [
                (description or re.sub(r", seed \d+( \(\d+\))?$", "", run.name), run.stored)
                for description, run in zip(descriptions, included_runs, strict=True)
            ]
            if study := build_seed_study(named_runs):
                study["notes"] += [
                    f"{names[run.record.id]} is excluded: {_explain_exclusion(run, game)}."
                    for run in runs
                    if run not in included_runs
                ]
                return study
        return None

    def export_csv(self, ids: list[str]) -> str:
        """Return the metrics of the runs `ids` as CSV. Each evaluation has its own row."""
        rows: list[dict[str, object]] = []
        runs = list(map(self._get_run, ids))
        names = _name_runs(runs)
        for run in runs:
            run_columns = {
                "run": names[run.record.id],
                "id": run.record.id,
                "game": run.settings.game,
            }
            rows += [{**run_columns, **row} for row in run.get_metric_rows()]
            for score in run.record.history.checks:
                kind, row = score["kind"], score_to_metrics(score)
                rows.append(
                    {**run_columns, "iteration": score["iteration"]}
                    | {f"{kind}_clear_rate" if key == kind else key: row[key] for key in row}
                    | {"exposure": score["exposure"], "final": score.get("final", False)}
                )
        return format_csv_table(list(dict.fromkeys(name for row in rows for name in row)), rows)

    def list_levels(self, run_id: str) -> list[str]:
        """Return each playable level's name, with whether the last actor has seen it."""
        run = self._get_run(run_id)
        last_actor = read_stored_model(run.record.actor)
        return [
            f"{level.name} ({classify_exposure(last_actor, level)})" for level in run.get_levels()
        ]

    def get_snapshot_request(
        self, run_id: str, decisions: int, level_index: int
    ) -> SnapshotRequest:
        """Return the request to play the actor saved at `decisions`, without sticky actions."""
        run = self._get_run(run_id)
        if run.lacks_required_code:
            raise LabError(
                f"{run.name} needs custom code to play, and its checkpoint does not include the "
                "source."
            )
        actor, level = run.actors[decisions], run.get_levels()[level_index]
        episode = ReportEpisode(
            hash=hash_model_source(actor),
            settings={"sampled": run.settings.sampled},
            level={"name": level.name, "text": level.text},
            sticky=0,
            number=0,
        )
        return {"actor": actor, "episode": episode}

    def _get_run(self, run_id: str) -> LoadedRun:
        if run_id not in self._runs:
            raise LabError("That run is no longer loaded. Select it again.")
        return self._runs[run_id]


def _name_runs(runs: Sequence[LoadedRun]) -> dict[str, str]:
    """Return a unique name for each run, by id. A name that a user chose is kept."""
    names: dict[str, str] = {}
    has_several_games = len({run.settings.game for run in runs}) > 1
    for run in runs:
        name, game = run.name, run.settings.game
        if not is_default_name(name, run.inputs):
            name += f" ({game})" * (has_several_games and game not in name)
        elif description := _describe_run(run, runs):
            name = format_run_name(run.inputs, description)
        unique_name, suffix_number = name, 1
        while unique_name in names.values():
            suffix_number += 1
            unique_name = f"{name} ({suffix_number})"
        names[run.record.id] = unique_name
    return names


def _describe_run(run: LoadedRun, runs: Sequence[LoadedRun]) -> str:
    """Describe `run` among the `runs` with its name prefix.

    Finished runs are described among themselves, so that an unfinished run does not rename them.
    """
    prefix = format_name_prefix(run.inputs)
    related_runs = [
        other_run for other_run in runs if format_name_prefix(other_run.inputs) == prefix
    ]
    finished_runs = [
        other_run for other_run in related_runs if has_trusted_verdict(other_run.record)
    ]
    compared_runs = (
        finished_runs if run in finished_runs and len(finished_runs) > 1 else related_runs
    )
    return describe_variants([compared_run.inputs for compared_run in compared_runs])[
        compared_runs.index(run)
    ]


def _explain_exclusion(run: LoadedRun, game: str) -> str:
    if run.settings.game != game:
        return f"its game is {run.settings.game}, not {game}"
    return "it has custom code" if run.record.code else "it is unfinished"


def _build_overlay(spec: ChartSpec, runs: list[LoadedRun]) -> Overlay:
    curves = [run.get_curve(spec["metric"]) for run in runs]
    return {**spec, "curves": curves, "notes": [run.describe_curve(spec["metric"]) for run in runs]}


def _diff_code(texts: list[str]) -> list[CodeDifference]:
    baseline_lines, *other_line_lists = (text.splitlines()[:_MAX_DIFF_LINES] for text in texts)
    if not any(texts):
        return []
    if not other_line_lists:
        return [{"run": 0, "lines": [f" {line}" for line in baseline_lines]}]
    return [
        {
            "run": index,
            "lines": list(unified_diff(baseline_lines, other_lines, n=8, lineterm=""))[2:],
        }
        for index, other_lines in enumerate(other_line_lists, 1)
    ]


def _diff_settings(inputs: list[dict[str, str]]) -> list[Difference]:
    differences = (
        Difference(
            name=name, values=[run_inputs.get(name, "not used") or "none" for run_inputs in inputs]
        )
        for name in dict.fromkeys(name for run_inputs in inputs for name in run_inputs)
    )
    return [difference for difference in differences if len(set(difference["values"])) > 1]
