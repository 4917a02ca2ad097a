"""Converts an episode of a dataset to labelled observations."""

from collections import Counter

from lab.formats.trajectory import Trajectory
from lab.games.interface import Game
from lab.layout import push_frame
from lab.learners.cloning.labels import LabelledDemo


def label_trajectory(trajectory: Trajectory, game: Game, frame_count: int) -> LabelledDemo:
    """Return the frame stack and the action of each decision, as `game` presents them."""
    frame_stacks, frame_stack = [], None
    for observation in trajectory.decode_observations(game)[:-1]:
        frame_stacks.append(frame_stack := push_frame(frame_stack, observation, frame_count))
    return LabelledDemo(frame_stacks, trajectory.actions, [1] * len(frame_stacks), Counter())
