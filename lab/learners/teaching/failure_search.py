"""Plays levels with an actor, each until its first death or stall."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any, Final, NamedTuple

from lab.evaluation.policies import ActorPolicy
from lab.evaluation.takeover import REWIND_DECISIONS, Failure
from lab.formats.actor import Actor
from lab.games.interface import TRUNCATED, Level, is_playable
from lab.learners.generator import Computation, Unit
from lab.learners.teaching.recordings import Recording
from lab.learners.teaching.task_takeover import is_successful_end

_STALL_DECISIONS: Final = 30
"""Two seconds without progress is a stall. A shorter wait may be for a drone."""


class SearchedEpisode(NamedTuple):
    recording: Recording
    """Its `label_indices` are the decisions that did not lead to the failure."""
    failure: Failure | None


def search_levels(
    actor: Actor, levels: Sequence[Level], rng: Random
) -> Computation[list[SearchedEpisode]]:
    """Play `levels` at once with the greedy policy of `actor`, and return one episode for each.

    A task's timeout does not show where the agent went wrong, so `rng` picks that decision.
    """
    game, policy = actor.game, ActorPolicy(actor)
    limits = replace(game.limits, deaths=1)
    if is_playable(game):
        limits = replace(limits, stalled=_STALL_DECISIONS)
    environments = [game.environment(limits) for _ in levels]
    observations = [[env.reset(level)] for env, level in zip(environments, levels, strict=True)]
    actions: list[list[Any]] = [[] for _ in levels]
    rewards: list[list[float]] = [[] for _ in levels]
    statuses = [0] * len(levels)
    for index in range(len(levels)):
        policy.start_episode(index, rng)
    while active_indices := [index for index, status in enumerate(statuses) if not status]:
        yield Unit(len(active_indices))
        step_actions = policy.act(active_indices, [observations[i][-1] for i in active_indices])
        for index, action in zip(active_indices, step_actions, strict=True):
            observation, reward, statuses[index] = environments[index].step(action)
            observations[index].append(observation)
            actions[index].append(action)
            rewards[index].append(reward)

    episodes = []
    for index, (level, status) in enumerate(zip(levels, statuses, strict=True)):
        failure, label_count = None, len(actions[index])
        if is_successful_end(environments[index], rewards[index], status):
            pass
        elif status == TRUNCATED and not is_playable(game):
            failure = Failure(level, actions[index][: rng.randint(1, label_count)], True)
        else:
            failure = Failure(level, actions[index], status == TRUNCATED)
            label_count -= 2 * REWIND_DECISIONS + _STALL_DECISIONS * failure.is_stall
        recording = Recording(level, observations[index], actions[index], range(label_count))
        episodes.append(SearchedEpisode(recording, failure))
    return episodes
