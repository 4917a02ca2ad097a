"""Replays inputs and decisions tick by tick, in any game."""

from array import array
from collections.abc import Iterable
from typing import TypedDict

from lab.games.interface import Playthrough


class Trajectory(TypedDict):
    fields: list[str]
    values: array[int]


def expand_decisions(playthrough: Playthrough, nibbles: Iterable[int]) -> bytes:
    """Play `nibbles`, one per decision, and return the inputs as one nibble per tick."""
    for nibble in nibbles:
        playthrough.tick(nibble)
        while not playthrough.at_decision:
            playthrough.tick(playthrough.inputs[-1])
    return bytes(playthrough.inputs)


def record_trajectory(playthrough: Playthrough, inputs: bytes) -> Trajectory:
    """Play `inputs`, and return the initial pose and each tick's pose in one flat array."""
    pose_values = array("i", playthrough.pose())
    for nibble in inputs:
        playthrough.tick(nibble)
        pose_values.extend(playthrough.pose())
    return {"fields": list(playthrough.pose_fields), "values": pose_values}
