"""Converts a teacher's demo to recordings whose actions work at the agent's decision ticks.

A player presses buttons between two decisions, and hesitates. Rounding that input to the decision
ticks gives labels that often fail. So a follower replays the route several times, each with another
timing, and only the replays that reach the route's end become labels.
"""

from copy import copy
from itertools import takewhile
from typing import Final, NamedTuple

import numpy as np

from lab.formats.demo import Demo
from lab.games.interface import Playable, Playthrough
from lab.games.replay import expand_decisions
from lab.learners.cloning.config import CloningSettings
from lab.learners.cloning.labels import has_mid_decision_input, label_demo
from lab.learners.generator import NOMINAL_UNIT, Computation
from lab.learners.teaching.recordings import Recording

_POSE_WEIGHTS: Final = {"x": 1, "y": 0.5, "vx": 2, "vy": 2}
"""The weights of the L1 distance between two poses."""
_TIMINGS: Final = [(0, 2), (1, 2), (2, 2), (3, 2), (1, 1), (2, 1)]
"""Each replay takes its actions from the route's ticks in one of these (offset, length) windows."""
_SEGMENT_DECISIONS: Final = 25
"""A long route is followed in segments, so that a failed replay loses little."""
_HISTORY_DECISIONS: Final = 40
"""The number of decisions before a segment that fill a network's memory."""


class _Decision(NamedTuple):
    decision_index: int
    playthrough: Playthrough
    """A snapshot from before the decision."""
    nibbles: bytearray


def convert_demo(demo: Demo) -> Computation[list[Recording]]:
    """Return recordings of the teacher's decisions in `demo`, without failed attempts."""
    observations, actions, weights, _ = label_demo(demo, CloningSettings(projection="intent"))
    needs_route_following, recordings = has_mid_decision_input(demo), []
    for segment in _split_decisions(_list_surviving_decisions(demo, weights)):
        start, stop = segment[0].decision_index, segment[-1].decision_index + 1
        replays = (yield from _follow_route(demo.game, segment)) if needs_route_following else []
        for index, playthrough, _ in segment:
            actions[index] = _remove_idle_dash(demo.game, playthrough, actions[index])
        history = slice(max(start - _HISTORY_DECISIONS, 0), start)
        for new_observations, new_actions in replays or [
            (observations[start:stop], actions[start:stop])
        ]:
            all_observations = observations[history] + new_observations
            indices = range(start - history.start, len(all_observations))
            recordings.append(
                Recording(demo.level, all_observations, actions[history] + new_actions, indices)
            )
    return recordings


def _list_surviving_decisions(demo: Demo, weights: list[int]) -> list[_Decision]:
    """Return the decisions with a weight that no death undid by respawning at or before them."""
    playthrough, decision_index = demo.game.playthrough(demo.level), -1
    decisions: list[_Decision] = []
    for nibble in demo.inputs:
        decision_index += playthrough.at_decision
        if weights[decision_index]:
            if playthrough.at_decision:
                decisions.append(
                    _Decision(decision_index, _fork_playthrough(playthrough), bytearray())
                )
            decisions[-1].nibbles.append(nibble)
        previous_deaths = playthrough.deaths
        playthrough.tick(nibble)
        if playthrough.deaths > previous_deaths:
            columns = (decision.playthrough.column for decision in decisions)
            del decisions[len(list(takewhile(playthrough.column.__gt__, columns))) :]
    return decisions


def _split_decisions(decisions: list[_Decision]) -> list[list[_Decision]]:
    """Split `decisions` at every gap, and at stable positions in a long sequence."""
    segments: list[list[_Decision]] = []
    for offset, decision in enumerate(decisions):
        is_contiguous = (
            offset and decisions[offset - 1].decision_index == decision.decision_index - 1
        )
        if not is_contiguous or (
            decision.playthrough.is_stable
            and min(len(segments[-1]), 2 * (len(decisions) - offset)) >= _SEGMENT_DECISIONS
        ):
            segments.append([])
        segments[-1].append(decision)
    return segments


def _follow_route(
    game: Playable, segment: list[_Decision]
) -> Computation[list[tuple[list[bytes], list[int]]]]:
    """Return the observations and actions of each replay of `segment` that reaches its end.

    At each decision, a replay takes the player's input from the tick with the most similar pose.
    """
    teacher, poses, nibbles = _fork_playthrough(segment[0].playthrough), [], bytearray()
    for nibble in b"".join(decision.nibbles for decision in segment):
        pose = _get_weighted_pose(teacher)
        teacher.tick(nibble)
        if nibble or not _is_standing(teacher):  # A pause is not part of the route.
            poses.append(pose)
            nibbles.append(nibble)
    route, replays = np.array(poses), []
    for offset, length in _TIMINGS if poses else ():
        yield NOMINAL_UNIT
        forked_playthrough, observations, actions = (
            _fork_playthrough(segment[0].playthrough),
            [],
            [],
        )
        for _ in range(2 * len(segment)):
            tick = int(np.abs(route - _get_weighted_pose(forked_playthrough)).sum(1).argmin())
            start = min(max(tick + offset, 0), len(nibbles) - 1)
            observations.append(forked_playthrough.observe())
            action = game.intent(bytes(nibbles[start : start + length]))
            actions.append(_remove_idle_dash(game, forked_playthrough, action))
            expand_decisions(forked_playthrough, [game.nibbles[actions[-1]]])
            if forked_playthrough.deaths > segment[0].playthrough.deaths:
                break
            has_arrived = (
                forked_playthrough.is_stable and forked_playthrough.column >= teacher.column
            )
            if forked_playthrough.completed or (has_arrived and 2 * tick >= len(route)):
                replays.append((observations, actions))
                break
    return replays


def _remove_idle_dash(game: Playable, playthrough: Playthrough, action: int) -> int:
    """Return `action` without its dash if that has no effect, because the label would be noise."""
    nibbles = game.nibbles[action], game.nibbles[action] & ~dict(game.buttons).get("dash", 0)
    if nibbles[0] == nibbles[1]:
        return action
    forks = _fork_playthrough(playthrough), _fork_playthrough(playthrough)
    for fork, nibble in zip(forks, nibbles, strict=True):
        expand_decisions(fork, [nibble])
    is_idle = forks[0].observe() == forks[1].observe()
    return game.nibbles.index(nibbles[1]) if is_idle else action


def _fork_playthrough(playthrough: Playthrough) -> Playthrough:
    """Return a copy that can advance separately. Its `inputs` begin with only the last tick."""
    forked_playthrough = copy(playthrough)
    forked_playthrough.inputs = playthrough.inputs[-1:]
    return forked_playthrough


def _get_pose(playthrough: Playthrough) -> dict[str, int]:
    return dict(zip(playthrough.pose_fields, playthrough.pose(), strict=True))


def _is_standing(playthrough: Playthrough) -> bool:
    return bool(_get_pose(playthrough).get("grounded"))


def _get_weighted_pose(playthrough: Playthrough) -> list[float]:
    pose = _get_pose(playthrough)
    return [weight * pose.get(name, 0) for name, weight in _POSE_WEIGHTS.items()]
