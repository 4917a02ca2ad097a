"""The Teach view's background work: retraining, the search for failures and validation."""

import time
from collections import deque
from collections.abc import Iterator
from random import Random
from typing import Final, TypedDict

from lab.apps.worker.takeovers import (
    EpisodeExcerpt,
    FailureMessage,
    build_excerpt,
    decode_failure,
    encode_failure,
)
from lab.errors import LabError
from lab.evaluation.takeover import REACTION_DECISIONS, Failure, Takeover
from lab.formats.actor import read_actor
from lab.formats.demo import Demo, read_demo
from lab.formats.documents import compute_content_id
from lab.games.interface import require_playable
from lab.games.skyline.physics import TICKS_PER_SECOND
from lab.learners.teaching.teachers import CORRECTION_TIMEOUT, Teacher
from lab.training.teaching.session import FINAL_EPOCHS, TeachingSession

_SLICE_SECONDS: Final = 0.04
_MIN_QUEUED_FAILURES: Final = 2
_MAX_QUEUED_FAILURES: Final = 6
_MAX_DEMO_SECONDS: Final = 86_400
_MAX_DEMO_DIFFICULTY: Final = 0.25
"""A newcomer must be able to finish the opening levels."""


class AgentRetry(EpisodeExcerpt):
    """The retrained agent's attempt at the failure that was corrected last."""

    has_passed: bool


class TeachingStatus(TypedDict):
    is_idle: bool
    is_retraining: bool
    has_actor: bool
    has_no_failures: bool
    """Whether a long search with the current actor found no failure."""
    failure_count: int
    demo_count: int
    correction_count: int
    teacher_seconds: float
    validation: tuple[float, float] | None
    """A new result: the teacher's seconds that the actor has learnt from, and its clear rate."""
    retry: AgentRetry | None


class _Scheduler:
    """Interleaves a session's work, so that a failure is ready whenever the teacher is."""

    def __init__(self, session: TeachingSession) -> None:
        self.session, self.has_actor = session, False
        self.failures = deque[Failure](maxlen=_MAX_QUEUED_FAILURES)
        self.pending_demos = deque[Demo]()
        self.corrected_failure: Failure | None = None
        self.demo_count = self.correction_count = self.min_epochs = 0
        self.teacher_seconds = self._fitted_seconds = 0.0
        self.needs_fit = True
        self._needs_search = self._needs_validation = self._has_no_failures = False
        self._is_retraining = False
        self._retraining = self._retrain_forever()
        self._search: Iterator[object] | None = None
        self._validation: Iterator[object] | None = None
        self._validation_result: tuple[float, float] | None = None
        self._retry: AgentRetry | None = None

    def run_slice(self) -> TeachingStatus:
        deadline = time.perf_counter() + _SLICE_SECONDS
        while (is_busy := self._run_step()) and time.perf_counter() < deadline:
            pass
        validation, retry = self._validation_result, self._retry
        self._validation_result = self._retry = None
        return {
            "is_idle": not is_busy,
            "is_retraining": self._is_retraining or self.needs_fit,
            "has_actor": self.has_actor,
            "has_no_failures": self._has_no_failures,
            "failure_count": len(self.failures),
            "demo_count": self.demo_count,
            "correction_count": self.correction_count,
            "teacher_seconds": self.teacher_seconds,
            "validation": validation,
            "retry": retry,
        }

    def _run_step(self) -> bool:
        """Run one unit of each task that is due, and return whether there was any.

        Retraining has priority, except that the search continues while no failure is queued.
        """
        is_retraining = self._is_retraining or self.needs_fit
        if is_retraining:
            next(self._retraining)
        is_low = len(self.failures) < _MIN_QUEUED_FAILURES and not self._has_no_failures
        if self.has_actor and not self._search and (is_low or self._needs_search):
            self._search = self._find_failures()
        has_search = bool(self._search)
        if self._search and not (is_retraining and self.failures) and not next(self._search, None):
            self._search = None
        if not is_retraining:
            if self._needs_validation and not self._validation:
                self._validation = self._validate_actor()
            if self._validation and not next(self._validation, None):
                self._validation = None
        return bool(is_retraining or has_search or self._validation or self._needs_validation)

    def _retrain_forever(self) -> Iterator[object]:
        session = self.session
        yield from session.record_anchors()
        while True:
            self._is_retraining = True
            while self.pending_demos:
                yield from session.add_recording(self.pending_demos.popleft())
                yield None
            self.needs_fit, teacher_seconds = False, self.teacher_seconds
            failure, self.corrected_failure = self.corrected_failure, None
            min_epochs, self.min_epochs = self.min_epochs, 0
            yield from session.student.fit(min_epochs)
            self.has_actor = bool(session.parent or session.student.label_count)
            self._needs_search = self._needs_validation = self.has_actor
            self._fitted_seconds, self._is_retraining = teacher_seconds, False
            self._retry = failure and self._retry_failure(failure)
            yield None

    def _retry_failure(self, failure: Failure) -> AgentRetry:
        takeover = Takeover(require_playable(self.session.game), failure, run_up=REACTION_DECISIONS)
        Teacher(self.session.student.actor, Random(0)).play_takeover(takeover, CORRECTION_TIMEOUT)
        inputs, has_died = bytes(takeover.playthrough.inputs), takeover.outcome == "failed"
        excerpt = build_excerpt(failure.level, inputs, takeover.start_tick, has_died)
        return {**excerpt, "has_passed": takeover.outcome == "passed"}

    def _find_failures(self) -> Iterator[object]:
        self._needs_search = False
        failures = yield from self.session.find_failures()
        self.failures.extend(failures)
        self._has_no_failures = not failures

    def _validate_actor(self) -> Iterator[object]:
        self._needs_validation, teacher_seconds = False, self._fitted_seconds
        self._validation_result = teacher_seconds, (yield from self.session.validate_actor())


class Teaching:
    def __init__(self) -> None:
        self._current_scheduler: _Scheduler | None = None

    def open_session(
        self, game: str, overrides: dict[str, str], parent: bytes | None, parent_name: str
    ) -> None:
        """Replace the session with one that begins from the actor file `parent`, if any."""
        actor = read_actor(parent, parent_name) if parent else None
        self._current_scheduler = _Scheduler(TeachingSession(game, overrides, actor))

    def list_content_ids(self, files: list[bytes]) -> list[str]:
        return list(map(compute_content_id, files))

    def add_demo(self, file_bytes: bytes, failure: FailureMessage | None = None) -> None:
        """Queue a demo for retraining. The retrained agent then retries `failure`."""
        scheduler, demo = self._scheduler, read_demo(file_bytes)
        scheduler.session.reserve_level(demo)
        scheduler.pending_demos.append(demo)
        scheduler.needs_fit = True
        scheduler.correction_count += demo.source == "correction"
        scheduler.demo_count += demo.source != "correction"
        match demo.metadata.get("teacher_seconds"):
            case int(seconds) | float(seconds) if 0 < seconds < _MAX_DEMO_SECONDS:
                scheduler.teacher_seconds += seconds
            case _:
                scheduler.teacher_seconds += demo.teacher_tick_count / TICKS_PER_SECOND
        if failure and failure["actions"]:
            scheduler.corrected_failure = decode_failure(failure)

    def advance(self) -> TeachingStatus:
        return self._scheduler.run_slice()

    def take_failure(self) -> FailureMessage | None:
        """Return the failure that was found last, or None if none is ready."""
        failures = self._scheduler.failures
        return encode_failure(failures.pop()) if failures else None

    def generate_demo_level(self) -> FailureMessage:
        level = self._scheduler.session.generate_demo_level(_MAX_DEMO_DIFFICULTY)
        return encode_failure(Failure(level))

    def request_final_fit(self) -> None:
        scheduler = self._scheduler
        scheduler.min_epochs, scheduler.needs_fit = FINAL_EPOCHS, True

    def export_actor(self) -> bytes:
        return self._scheduler.session.serialise_actor()

    @property
    def _scheduler(self) -> _Scheduler:
        if not self._current_scheduler:
            raise LabError("No teaching session is open.")
        return self._current_scheduler
