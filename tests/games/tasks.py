"""Small Gymnasium tasks that cover every kind of space."""

import gymnasium
import numpy as np
from gymnasium import spaces

IMAGE = spaces.Box(0, 255, (8, 9, 3), np.uint8)
MIXED = spaces.Dict(
    a=spaces.Discrete(3, start=5),
    image=IMAGE,
    mission=spaces.Text(5),
    z=spaces.Tuple([spaces.Box(-9, 9, (2,)), spaces.MultiBinary(2)]),
)
TORQUE = spaces.Box(np.array([[-1, 0]], "f4"), np.array([[1, 5]], "f4"))


class Echo(gymnasium.Env):
    """Returns random observations of any space for 6 steps, and records its actions."""

    def __init__(self, observations, actions=None):
        self.observation_space, self.action_space = observations, actions or spaces.Discrete(3)
        self.actions = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()

    def step(self, action):
        assert self.action_space.contains(action), action
        self.actions.append(action)
        self.steps += 1
        return self.observe(), float(np.sum(action)), False, self.steps == 6, {}


class Spot(gymnasium.Env):
    """A one-step task whose correct action is the half of the image with the bright spot."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape=(12, 12, 3), channels_first=False):
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)
        self.channels_first = channels_first

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.image = np.zeros(self.observation_space.shape, np.uint8)
        view = np.moveaxis(self.image, 0, 2) if self.channels_first else self.image
        row, column = self.np_random.integers(len(view) - 1, size=2)
        view[row : row + 2, column : column + 2, 1] = 255
        self.correct_action = int(column >= len(view) // 2)
        return self.image, {}

    def step(self, action):
        is_correct = action == self.correct_action
        return self.image, float(is_correct), True, False, {"is_success": is_correct}


class Aim(gymnasium.Env):
    """A one-step task whose optimal action is 200 + 100 * observation."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(100, 300, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.np_random.uniform(-0.8, 0.8, 1).astype("f4")
        return self.target, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.target, -abs((action[0] - 200) / 100 - self.target[0]), True, False, {}
