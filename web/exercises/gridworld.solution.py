import gymnasium
import numpy as np

MAP = ["....#G", ".##.#.", "....X.", "#.#...", "......"]
COLOURS = {".": (30, 34, 72), "#": (100, 108, 168), "X": (255, 61, 104), "G": (255, 224, 102)}
MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]
ROWS, COLUMNS = len(MAP), len(MAP[0])


class Gridworld(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 6}
    observation_space = gymnasium.spaces.Discrete(ROWS * COLUMNS)
    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.column = self.np_random.choice([0, 1, 2, 4]), 0
        return self.row * COLUMNS + self.column, {}

    def step(self, action):
        row, column = self.row + MOVES[action][0], self.column + MOVES[action][1]
        if 0 <= row < ROWS and 0 <= column < COLUMNS and MAP[row][column] != "#":
            self.row, self.column = row, column
        tile = MAP[self.row][self.column]
        reward = 1.0 if tile == "G" else 0.0  # a cost for X teaches it to stay at home
        state = self.row * COLUMNS + self.column
        return state, reward, tile in "GX", False, {"is_success": tile == "G"}

    def render(self):
        picture = np.array([[COLOURS[tile] for tile in line] for line in MAP], np.uint8)
        picture[self.row, self.column] = (62, 230, 255)
        return picture


gymnasium.register("Gridworld-v0", Gridworld, max_episode_steps=50)
