"""Records the episodes of environment 0, so that the page can replay them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypedDict

from lab.games.interface import Action, Environment, Level
from lab.games.wrappers import Wrapper
from lab.state import Count, require_valid, validate_type


class RecordedEpisode(NamedTuple):
    level: Level
    start: int
    actions: bytes
    cleared: bool
    id: int
    decisions: int
    """The run's decision count when the episode was read from the recorder."""
    continuous_actions: list[list[float]]
    """The actions, if the action space is continuous."""


class RecorderState(TypedDict):
    start: Count
    actions: bytes
    number: Count


class EpisodeRecorder(Wrapper):
    """Records the current episode, the last complete one, and the first clear from the start."""

    def __init__(self, environment: Environment, get_decisions: Callable[[], int]) -> None:
        super().__init__(environment)
        self._get_decisions = get_decisions
        self._start = self._episode_id = 0
        self._actions = bytearray()
        self._continuous_actions: list[list[float]] = []
        self.last_episode: RecordedEpisode | None = None
        self.first_clear: RecordedEpisode | None = None

    def get_current_episode(self) -> RecordedEpisode:
        episode_fields = self._level, self._start, bytes(self._actions), self.environment.cleared
        return RecordedEpisode(
            *episode_fields, self._episode_id, self._get_decisions(), list(self._continuous_actions)
        )

    def reset(self, level: Level, start: int = 0) -> bytes:
        self._level, self._start = level, start
        self._actions.clear()
        self._continuous_actions.clear()
        self._episode_id += 1
        return self.environment.reset(level, start)

    def step(self, action: Action) -> tuple[bytes, float, int]:
        if isinstance(action, int):
            self._actions.append(action)
        else:
            self._continuous_actions.append(list(action))
        _, _, status = step_result = self.environment.step(action)
        if status:
            self.last_episode = self.get_current_episode()
            if self.last_episode.cleared and not self._start and not self.first_clear:
                self.first_clear = self.last_episode
        return step_result

    def restore(self, level: Level, saved: Sequence[Any]) -> bytes:
        self._level = level
        self._continuous_actions = [action for action in saved if isinstance(action, list)]
        return self.environment.restore(level, saved)

    @contextmanager
    def preserve_recordings(self) -> Iterator[None]:
        """Discard what is recorded in this context, in which a learner repeats earlier steps."""
        attributes = vars(self) | {
            "_actions": self._actions[:],
            "_continuous_actions": self._continuous_actions[:],
        }
        yield
        vars(self).update(attributes)

    def save_recording(self) -> RecorderState:
        return {"start": self._start, "actions": bytes(self._actions), "number": self._episode_id}

    def restore_recording(self, saved: RecorderState, action_count: int) -> None:
        validate_type(saved, RecorderState)
        self._start, self._episode_id = saved["start"], saved["number"]
        self._actions[:] = saved["actions"]
        max_action = max(self._actions, default=0)
        require_valid(
            max_action < action_count, "actions", f"indices below {action_count}", max_action
        )
