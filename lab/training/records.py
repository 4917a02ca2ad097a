"""The plain-data types of a run's requests to workers, and of the results that it stores."""

import hashlib
from collections.abc import Iterable
from typing import Literal, NotRequired, TypedDict

from lab.evaluation.report import MeanReturn, OverallExposure, Report
from lab.formats.model import hash_model
from lab.settings import Value
from lab.state import Count

Stage = Literal["growing", "cloning", "training", "finished"]
EvaluationKind = Literal["held-out", "validation", "clone", "final"]
"""The first two kinds produce a `Score`, and the others a `ReportResult`."""


class RunPosition(TypedDict):
    iteration: Count
    decisions: Count


class Event(RunPosition):
    text: str
    previous_budget: NotRequired[Count]
    """The setting `decisions` until this event, if the event extended the run."""


class PendingEvaluation(RunPosition):
    kind: EvaluationKind
    actor: bytes


class EvaluationRequest(PendingEvaluation):
    settings: dict[str, Value]
    levels: list[tuple[str, str]]
    """The names and texts of the demos' levels ("clone") or of the custom levels ("final")."""


class Score(RunPosition, MeanReturn):
    kind: Literal["held-out", "validation"]
    episodes: Count
    clears: Count
    progress: float
    exposure: OverallExposure
    final: NotRequired[bool]
    """Whether the score comes from the final report."""
    tells_success: NotRequired[bool]
    """In a task with no goal, whether `clears` comes from the task's `is_success`."""


class ReportResult(TypedDict):
    kind: Literal["clone", "final"]
    report: Report
    score: Score
    """The report's headline score."""


class LevelRequest(TypedDict):
    """A request to generate training levels on another core before they are needed."""

    kind: Literal["levels"]
    settings: dict[str, Value]
    seeds: list[int]


class LevelResult(TypedDict):
    kind: Literal["levels"]
    levels: list[tuple[int, str, str]]
    """The seed, name and text of each level."""


class RunProvenance(TypedDict):
    """A run's input files, described by text that is equal for equal files."""

    init: str
    demos: str
    own_levels: str


Request = EvaluationRequest | LevelRequest
Result = Score | ReportResult | LevelResult


def describe_provenance(
    parent: bytes | None, demos: list[bytes], levels: Iterable[str]
) -> RunProvenance:
    """Return the counts and hashes of the `parent` model, the `demos` and the level texts."""
    return {
        "init": f"model {hash_model(parent)[:12]}" if parent else "",
        "demos": _summarise_files("demo", demos),
        "own_levels": _summarise_files("level", [text.encode(errors="replace") for text in levels]),
    }


def _summarise_files(noun: str, files: list[bytes]) -> str:
    digest = hashlib.sha256(b"".join(sorted(files))).hexdigest()[:8]
    return f"{len(files):,} {noun}{'s' * (len(files) > 1)} ({digest})" if files else ""
