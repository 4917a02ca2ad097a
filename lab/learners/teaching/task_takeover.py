"""The takeover for a game without ticks or demos, such as a Gymnasium task."""

from statistics import fmean
from typing import Any

from lab.evaluation.takeover import REWIND_DECISIONS, Failure, Outcome
from lab.games.interface import TERMINATED, Environment
from lab.learners.teaching.recordings import Recording


def is_successful_end(environment: Environment, rewards: list[float], status: int) -> bool:
    """Return whether an episode with `rewards` that ended with `status` needs no correction.

    A task may not report success. A terminal state then counts as one if its reward exceeds that of
    REWIND_DECISIONS more decisions at the earlier mean, so reaching MountainCar's flag is a success
    and dropping CartPole's pole is not.
    """
    if environment.cleared or environment.deaths or status != TERMINATED:
        return environment.cleared
    return rewards[-1] > REWIND_DECISIONS * fmean(rewards[:-1] or [0])


class TaskTakeover:
    """Like `Takeover`. The teacher passes by lasting REWIND_DECISIONS longer than the agent."""

    def __init__(self, environment: Environment, failure: Failure, retry_index: int = 0) -> None:
        self._environment, self.level = environment, failure.level
        self.outcome: Outcome = "playing"
        self.decision_count = 0
        start_index = max(len(failure.actions) - REWIND_DECISIONS * (1 + retry_index), 0)
        self._stop_index = len(failure.actions) + REWIND_DECISIONS if failure.actions else None
        self._observations = [environment.reset(failure.level)]
        self._actions: list[Any] = []
        self._rewards: list[float] = []
        for action in failure.actions[:start_index]:
            self._apply_action(action)
        self.history = self._observations[:-1]

    def observe(self) -> bytes:
        return self._observations[-1]

    def step(self, action: Any) -> None:
        self.decision_count += 1
        status = self._apply_action(action)
        if status == TERMINATED or self._environment.deaths:
            has_passed = is_successful_end(self._environment, self._rewards, status)
            self.outcome = "passed" if has_passed else "failed"
        elif status or len(self._actions) == self._stop_index:
            self.outcome = "passed"

    def _apply_action(self, action: Any) -> int:
        observation, reward, status = self._environment.step(action)
        self._observations.append(observation)
        self._actions.append(action)
        self._rewards.append(reward)
        return status

    def build_recording(self, metadata: dict[str, object]) -> Recording | None:
        """Return the attempt, or None if it has failed or is an unfinished correction."""
        if self.outcome == "failed" or (self.outcome == "playing" and self._stop_index):
            return None
        indices = range(len(self.history), len(self._actions))
        return Recording(self.level, self._observations[:-1], self._actions, indices)
