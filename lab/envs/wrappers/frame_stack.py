"""Frame stacking."""

from lab.games.action_masks import attach_action_mask, get_action_mask
from lab.games.interface import Action, Environment, Level
from lab.games.wrappers import Wrapper
from lab.layout import push_frame


class FrameStack(Wrapper):
    """Concatenates the last `frame_count` observations, oldest first.

    A reset fills the stack with copies of the episode's first observation.
    """

    def __init__(self, environment: Environment, frame_count: int) -> None:
        super().__init__(environment)
        self._frame_count, self.stack = frame_count, b""

    def reset(self, level: Level, start: int = 0) -> bytes:
        observation = self.environment.reset(level, start)
        self.stack = observation * self._frame_count
        return attach_action_mask(self.stack, get_action_mask(observation))

    def step(self, action: Action) -> tuple[bytes, float, int]:
        observation, reward, status = self.environment.step(action)
        self.stack = push_frame(self.stack, observation, self._frame_count)
        return attach_action_mask(self.stack, get_action_mask(observation)), reward, status
