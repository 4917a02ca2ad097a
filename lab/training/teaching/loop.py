"""Teaching by a model or a function, for `skyline teach` and `api.teach`."""

import csv
import io
import json
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from random import Random
from typing import Any, Final, NamedTuple

from lab.errors import LabError
from lab.evaluation.evaluator import Evaluator
from lab.evaluation.policies.external import open_model
from lab.evaluation.policies.interface import resolve_model
from lab.evaluation.report import Report
from lab.evaluation.suites import build_evaluation_settings
from lab.evaluation.tables import format_report_csv, format_report_markdown
from lab.evaluation.takeover import Failure
from lab.formats.actor import read_actor
from lab.formats.demo import Demo, write_demo
from lab.formats.files import lock_directory, read_demos, write_file, write_new_file
from lab.formats.model import Model
from lab.formats.model_files import ACTOR_FILE, read_model_bytes
from lab.learners.generator import Computation
from lab.learners.teaching.teachers import CORRECTION_TIMEOUT, NoisyTeacher, Teacher
from lab.training.start import OptionalPath, OptionalPaths, to_path_list
from lab.training.teaching.session import FINAL_EPOCHS, TeachingSession

_MIN_ROUND_DECISIONS: Final = 120
_MAX_ROUNDS: Final = 50
_ATTEMPTS_PER_FAILURE: Final = 2
_DEMO_TIMEOUT: Final = 600
_CURVE_FILE, _SUMMARY_FILE, _DEMO_DIRECTORY = "curve.csv", "teaching.json", "demos"
_REPORT_FORMATTERS: Final[dict[str, Callable[[Report], str]]] = {
    "report.json": json.dumps,
    "report.md": format_report_markdown,
    "report.csv": format_report_csv,
}


class CurvePoint(NamedTuple):
    """The state after one round of attempts and the fit that follows it."""

    teacher_decisions: int
    demos: int
    corrections: int
    failed_attempts: int
    labels: int
    validation: float
    """The clear rate, or the mean return for a task."""


def run_to_completion[Result](computation: Computation[Result]) -> Result:
    while True:
        try:
            next(computation)
        except StopIteration as stop:
            result: Result = stop.value
            return result


class TeachingLoop:
    """Spends the teacher's decisions on whole demos first, and then on corrections.

    `save_demo` receives each successful attempt, if the game has demos.
    """

    def __init__(
        self, session: TeachingSession, model: Model, save_demo: Callable[[Demo], object]
    ) -> None:
        self._session, self._save_demo = session, save_demo
        teacher_type = NoisyTeacher if session.settings.sloppy else Teacher
        self._teacher = teacher_type(model, Random(f"teacher {session.settings.seed}"))
        self._decision_count = self._demo_count = self._correction_count = self._failed_count = 0

    def run_rounds(self) -> Iterator[CurvePoint]:
        """Yield after each fit, until the decisions are spent or no failure can be found."""
        session, budget = self._session, self._session.settings.teacher_decisions
        run_to_completion(session.record_anchors())
        demo_budget = min(session.settings.demo_decisions, budget)
        while (remaining_decisions := demo_budget - self._decision_count) > 0:
            # Finishing the last demo must not use up a small budget.
            timeout = min(max(remaining_decisions, budget // 2), _DEMO_TIMEOUT)
            failure = Failure(session.generate_demo_level())
            self._demo_count += self._play_attempt(failure, 0, timeout)
        round_decisions, has_failures = max(_MIN_ROUND_DECISIONS, budget // _MAX_ROUNDS), True
        while self._decision_count < budget and has_failures:
            yield self._fit_and_validate(0)
            has_failures = self._correct_failures(
                min(self._decision_count + round_decisions, budget)
            )
        yield self._fit_and_validate(FINAL_EPOCHS)

    def _correct_failures(self, stop_decisions: int) -> bool:
        """Correct failures until `stop_decisions`. Return False if there are no more."""
        failures = deque[Failure]()
        while self._decision_count < stop_decisions:
            failures = failures or deque(run_to_completion(self._session.find_failures()))
            if not failures:
                return False
            failure = failures.popleft()
            self._correction_count += any(
                self._play_attempt(failure, retry_index, CORRECTION_TIMEOUT)
                for retry_index in range(_ATTEMPTS_PER_FAILURE)
            )
        return True

    def _play_attempt(self, failure: Failure, retry_index: int, timeout: int) -> bool:
        """Let the teacher take over, and return whether that gave labels."""
        session = self._session
        if not (remaining_decisions := session.settings.teacher_decisions - self._decision_count):
            return False
        takeover = session.begin_takeover(failure, retry_index)
        self._teacher.play_takeover(takeover, min(timeout, remaining_decisions))
        self._decision_count += takeover.decision_count
        if not (recording := takeover.build_recording({"source": "model"})):
            self._failed_count += 1
            return False
        run_to_completion(session.add_recording(recording))
        if isinstance(recording, Demo):
            self._save_demo(recording)
        return True

    def _fit_and_validate(self, min_epochs: int) -> CurvePoint:
        session = self._session
        run_to_completion(session.student.fit(min_epochs))
        counts = self._decision_count, self._demo_count, self._correction_count, self._failed_count
        score = run_to_completion(session.validate_actor())
        return CurvePoint(*counts, session.student.label_count, score)


def teach_in_directory(
    teacher: Any,
    game_name: str,
    output_directory: Path,
    overrides: Mapping[str, Any],
    demos: OptionalPaths,
    init: OptionalPath,
    on_progress: Callable[[float, str], object],
) -> Report:
    """Teach an actor, write its files after every round, and return the report on it.

    Args:
        teacher: Anything that `open_model` accepts.
        game_name: The game, or "" for that of `init`, `demos` or `teacher`.
        output_directory: The directory, which must have none of the files.
        overrides: Values of `TeachingSettings` that replace the defaults.
        demos: Demo files or directories to begin with. They cost no teacher decisions.
        init: The actor to begin with.
        on_progress: Receives the completed fraction and a description.
    """
    parent = read_actor(read_model_bytes(str(init)), str(init)) if init else None
    initial_demos = [demo for path in to_path_list(demos) for demo in read_demos(path)]
    if first_input := parent or next(iter(initial_demos), None):
        game_name, overrides = (
            game_name or first_input.game.name,
            {"demo_decisions": 0, **overrides},
        )
    model = resolve_model(open_model(teacher, game_name), "The teacher")
    session = TeachingSession(model.game.name, overrides, parent)
    for demo in initial_demos:
        run_to_completion(session.add_recording(demo))
    demo_paths = (
        output_directory / _DEMO_DIRECTORY / f"demo-{index:05}.json"
        for index in range(1, 10**6 + 1)
    )
    loop = TeachingLoop(
        session, model, lambda demo: write_new_file(next(demo_paths), write_demo(demo))
    )
    with lock_directory(output_directory, "teaching session"):
        for name in (ACTOR_FILE, _CURVE_FILE, _SUMMARY_FILE, _DEMO_DIRECTORY, *_REPORT_FORMATTERS):
            if (output_directory / name).exists():
                raise LabError(
                    f"{output_directory} already contains {name}. Choose another directory."
                )
        curve = []
        for point in loop.run_rounds():
            curve.append(point)
            if point.labels or parent:
                _write_progress(output_directory, session, curve)
            fraction = point.teacher_decisions / session.settings.teacher_decisions
            on_progress(
                fraction, f"{point.corrections} corrections, validation {point.validation:.2f}"
            )
        if not (point.labels or parent):
            raise LabError(
                f"All {point.failed_attempts} of the teacher's attempts failed, so there is no "
                "label to learn from. Use a better teacher, or raise teacher_decisions."
            )
        on_progress(1, "evaluating on the held-out levels")
        protocol = build_evaluation_settings(session.game, {})
        report = Evaluator(session.serialise_actor(), protocol).run_to_completion()
        report["details"].append(_describe_teaching(point, session.settings.teacher_decisions))
        for name, format_report in _REPORT_FORMATTERS.items():
            write_file(output_directory / name, format_report(report))
    return report


def _write_progress(directory: Path, session: TeachingSession, curve: list[CurvePoint]) -> None:
    write_file(directory / ACTOR_FILE, session.serialise_actor())
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows([CurvePoint._fields, *curve])
    write_file(directory / _CURVE_FILE, table.getvalue())
    summary = {"game": session.game.name, "settings": session.settings.to_dict()}
    write_file(directory / _SUMMARY_FILE, json.dumps(summary | curve[-1]._asdict()))


def _describe_teaching(point: CurvePoint, budget: int) -> str:
    description = (
        f"The teacher (a model or a function) made {point.teacher_decisions:,} decisions. "
        f"Full-level demos: {point.demos}. Corrections: {point.corrections}. Failed attempts: "
        f"{point.failed_attempts}."
    )
    if point.teacher_decisions < budget:
        return f"{description} It stopped early, because no further failure was found."
    return description
