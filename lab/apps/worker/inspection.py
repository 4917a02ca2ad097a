"""The Inspect view's calls, which trace a policy's activations in time slices."""

from typing import TypedDict

from lab.apps.worker.choices import LevelChoice, resolve_level_choice
from lab.apps.worker.evaluation import (
    FinishedEpisode,
    PlayedEpisode,
    play_episode,
    replay_result,
    run_time_slice,
)
from lab.errors import LabError
from lab.evaluation.contamination import classify_exposure
from lab.evaluation.episodes import EpisodeSpec
from lab.evaluation.failures import count_causes
from lab.evaluation.report import CauseRow, Failure
from lab.evaluation.suites import EvaluationSettings
from lab.formats.model_types import read_model
from lab.games.interface import require_playable
from lab.games.skyline.observation import COLUMNS_BEHIND, ROWS_ABOVE
from lab.inspection.inspected_model import InspectedModel, inspect_run
from lab.inspection.network_graphs import NetworkOutline
from lab.inspection.trace import DecisionTrace, PolicyTrace

STICKY_EPISODES = 20
"""Episode 0 has no sticky actions. The others match the sticky episodes of a default report."""

_RUNNER_CELLS = {"skyline": (COLUMNS_BEHIND, ROWS_ABOVE)}
_SLICE_SECONDS = 0.008
_MAX_DECISIONS_PER_CALL = 15


class WindowLayout(TypedDict):
    floats: tuple[str, ...]
    planes: tuple[str, ...]
    rows: int
    columns: int
    runner: tuple[int, int] | None
    """The runner's column and row in the observation window."""


class ModelSummary(TypedDict):
    game: str
    kind: str
    learner: str | None
    decisions: int | None
    actions: tuple[str, ...]
    layout: WindowLayout
    episodes: int


class TracedEpisode(PlayedEpisode):
    ticks: list[int]
    """The tick of each decision."""
    network: NetworkOutline | None


class Inspection:
    def __init__(self) -> None:
        self._inspected: InspectedModel | None = None
        self._trace: PolicyTrace | None = None

    def open_model(
        self, file_bytes: bytes, source_name: str, learner: str | None = None
    ) -> ModelSummary:
        return self._set_model(InspectedModel(read_model(file_bytes, source_name), learner))

    def open_run(self, checkpoint: bytes, source_name: str) -> ModelSummary:
        return self._set_model(inspect_run(checkpoint, source_name))

    def trace_episode(
        self, choice: LevelChoice, episode_index: int, prefix_length: int = 0
    ) -> TracedEpisode:
        """Play and trace an episode.

        The first `prefix_length` actions are copied from the previous trace, so that a newer model
        can take over mid-episode.
        """
        episode = self._make_episode(choice, episode_index)
        prefix_actions = (
            self._current_trace.result.actions[:prefix_length] if prefix_length else b""
        )
        trace = self._trace = PolicyTrace(self._current_model, episode, prefix_actions)
        return {
            **replay_result(episode.level, trace.result),
            "exposure": classify_exposure(self._current_model.model, episode.level),
            "ticks": trace.ticks,
            "network": trace.graph.build_outline() if trace.graph else None,
        }

    def trace_decisions(self, first_index: int, unit: int | None) -> list[DecisionTrace]:
        """Trace decision `first_index`, and as many following ones as fit in a time slice."""
        indices = range(first_index, len(self._current_trace.ticks))[:_MAX_DECISIONS_PER_CALL]
        traces = (self._current_trace.trace_decision(index, unit) for index in indices)
        return run_time_slice(traces, _SLICE_SECONDS)

    def play_level(self, choice: LevelChoice, episode_index: int) -> FinishedEpisode:
        return play_episode(self._current_model.model, self._make_episode(choice, episode_index))

    def count_failure_causes(self, failures: list[Failure]) -> list[CauseRow]:
        return count_causes(
            [{"suite": "", "sticky": 0, "level": "", "episode": 0, **row} for row in failures]
        )

    def _set_model(self, inspected: InspectedModel) -> ModelSummary:
        model, game = inspected.model, require_playable(inspected.model.game)
        self._inspected, layout = inspected, game.layout
        return {
            "game": game.name,
            "kind": model.kind,
            "learner": inspected.learner,
            "decisions": model.decisions,
            "actions": game.actions,
            "layout": {
                "floats": layout.floats,
                "planes": layout.planes,
                "rows": layout.rows,
                "columns": layout.columns,
                "runner": _RUNNER_CELLS.get(game.name),
            },
            "episodes": 1 + STICKY_EPISODES,
        }

    def _make_episode(self, choice: LevelChoice, episode_index: int) -> EpisodeSpec:
        if episode_index not in range(1 + STICKY_EPISODES):
            raise LabError(f"The episode must be a whole number from 0 to {STICKY_EPISODES}.")
        level = resolve_level_choice(require_playable(self._current_model.model.game), choice)
        if not episode_index:
            return EpisodeSpec(level)
        return EpisodeSpec(level, EvaluationSettings().sticky, episode_index - 1)

    @property
    def _current_model(self) -> InspectedModel:
        if not self._inspected:
            raise LabError("Choose a model first.")
        return self._inspected

    @property
    def _current_trace(self) -> PolicyTrace:
        if not self._trace:
            raise LabError("No episode is open.")
        return self._trace
