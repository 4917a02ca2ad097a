"""One JERK episode: an optional replay, then segments of running right or backtracking."""

import math
from dataclasses import dataclass, field

from lab.formats.sequence import MovementActions
from lab.learners.baselines.jerk.config import JerkSettings
from lab.state import Count


@dataclass
class JerkEpisode:
    """The state of one episode. Its field names are keys in a checkpoint."""

    replays: int | None = None
    """The id of the sequence that this episode replays."""
    plan: bytes = b""
    actions: list[int] = field(default_factory=list)
    """The actions that the environment executed."""
    reward: float = 0.0
    peak: float = -math.inf
    peak_length: Count = 0
    backing: bool = False
    stretch_left: Count = 0
    reward_before_stretch: float = -math.inf
    jump_left: Count = 0

    def choose_action(
        self, settings: JerkSettings, moves: MovementActions, uniform_sample: float
    ) -> int:
        """Return the next action. `uniform_sample`, in [0, 1), decides whether a jump starts."""
        if len(self.actions) < len(self.plan):
            return self.plan[len(self.actions)]
        if self.replays is not None and settings.afterwards != "explore":
            return moves.wait if settings.afterwards == "wait" else moves.right[False]
        if not self.stretch_left:
            self._start_segment(settings)
        self.stretch_left -= 1
        if not self.jump_left and uniform_sample < settings.jump_chance:
            self.jump_left = settings.jump_steps
        is_jumping = self.jump_left > 0
        self.jump_left -= is_jumping
        return (moves.left if self.backing else moves.right)[is_jumping]

    def _start_segment(self, settings: JerkSettings) -> None:
        segment_reward = self.reward - self.reward_before_stretch
        self.backing = not self.backing and segment_reward <= settings.threshold
        self.stretch_left = settings.left_steps if self.backing else settings.right_steps
        self.reward_before_stretch, self.jump_left = self.reward, 0

    def record_step(self, action: int, reward: float) -> None:
        self.actions.append(action)
        self.reward += reward
        if self.reward > self.peak:
            self.peak, self.peak_length = self.reward, len(self.actions)
