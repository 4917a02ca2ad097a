"""Reads what is new in a run, so that messages stay small however long the run is."""

import json
from typing import Literal, TypedDict

from lab.apps.worker.charts import score_to_metrics
from lab.apps.worker.choices import EpisodeActions
from lab.training.recorder import RecordedEpisode
from lab.training.records import Event
from lab.training.trainer import Trainer

_MIN_DISPLAYED_DECISIONS = 8
"""An unfinished episode is displayed once it has this many decisions."""

EpisodeKind = Literal["first clear", "whole", "under way"]


class MetricsDelta(TypedDict):
    rows: str
    """Metrics and evaluation scores as JSON lines, which the trainer need not parse."""
    events: list[Event]


class TrainingEpisode(EpisodeActions):
    kind: EpisodeKind
    number: int
    decisions: int
    cleared: bool


class MetricsCursor:
    def __init__(self, run: Trainer) -> None:
        self._run = run
        self._last_episode_key = (0, 0)
        """The id and the length of the newest episode that was returned."""
        self._has_sent_first_clear = False
        self.rewind()

    def rewind(self) -> None:
        self._metrics_offset = self._evaluation_offset = self._event_offset = 0

    def read_delta(self) -> MetricsDelta:
        """Return the rows and events that were added since the previous call."""
        history = self._run.history
        scores = history.checks[self._evaluation_offset :]
        score_rows = "".join(f"{json.dumps(score_to_metrics(score))}\n" for score in scores)
        rows = history.metrics.read_bytes(self._metrics_offset).decode() + score_rows
        events = history.events[self._event_offset :]
        self._metrics_offset, self._evaluation_offset = len(history.metrics), len(history.checks)
        self._event_offset = len(history.events)
        return {"rows": rows, "events": events}

    def read_new_episode(self) -> TrainingEpisode | None:
        """Return a new episode of environment 0, or None.

        In order of priority, it is the first clear, the latest complete episode, or the current
        one.
        """
        recorder = self._run.recorder
        kind: EpisodeKind = "whole"
        episode = recorder.last_episode
        if recorder.first_clear and not self._has_sent_first_clear:
            episode, kind = recorder.first_clear, "first clear"
            self._has_sent_first_clear = True
        elif not episode or _get_episode_key(episode) <= self._last_episode_key:
            episode, kind = recorder.get_current_episode(), "under way"
            episode_key = _get_episode_key(episode)
            if episode_key[1] < _MIN_DISPLAYED_DECISIONS or episode_key <= self._last_episode_key:
                return None
        self._last_episode_key = max(self._last_episode_key, _get_episode_key(episode))
        return {
            "kind": kind,
            "game": self._run.game.name,
            "level": {"name": episode.level.name, "text": episode.level.text},
            "start": episode.start,
            "actions": episode.continuous_actions or episode.actions,
            "number": episode.id,
            "decisions": episode.decisions,
            "cleared": episode.cleared,
        }


def _get_episode_key(episode: RecordedEpisode) -> tuple[int, int]:
    return episode.id, len(episode.continuous_actions or episode.actions)
