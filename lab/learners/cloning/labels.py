"""Converts a demo to observations, each labelled with the action that followed it."""

from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple, TypedDict

from lab.formats.demo import Demo
from lab.games.replay import expand_decisions
from lab.games.wrappers import Transform
from lab.layout import push_frame
from lab.learners.cloning.config import CloningSettings
from lab.learners.generator import NOMINAL_UNIT, Computation


class LabelledDemo(NamedTuple):
    observations: list[bytes]
    actions: list[Any]
    weights: list[int]
    """The number of times that each sample is repeated in training. It is 0 for a decision that
    the demo's teacher did not play."""
    projection_counts: Counter[str]
    """Counts of the errors in mapping buttons to actions. See `compute_projection_cost`."""

    def subsample_decisions(self, stride: int) -> LabelledDemo:
        """Return every `stride`-th of the samples that have a weight."""
        indices = [index for index, weight in enumerate(self.weights) if weight][::stride]
        return LabelledDemo(
            [self.observations[index] for index in indices],
            [self.actions[index] for index in indices],
            [self.weights[index] for index in indices],
            self.projection_counts,
        )


class ProjectionCost(TypedDict):
    """`changed` and `tied` are fractions of the decisions, and the others of the button presses."""

    changed: float
    tied: float
    presses_between: float
    presses_lost: float


@cache
def find_nearest_action(nibble: int, nibbles: tuple[int, ...]) -> tuple[int, bool]:
    """Return the action at the least Hamming distance, and whether it tied. The first one wins."""
    distances = [(nibble ^ action_nibble).bit_count() for action_nibble in nibbles]
    min_distance = min(distances)
    return distances.index(min_distance), distances.count(min_distance) > 1


def has_mid_decision_input(demo: Demo) -> bool:
    """Return whether the buttons ever change between two decisions, which a model's never do."""
    playthrough = demo.game.playthrough(demo.level)
    for nibble in demo.inputs:
        if not playthrough.at_decision and nibble != playthrough.inputs[-1]:
            return True
        playthrough.tick(nibble)
    return False


def label_demo(demo: Demo, settings: CloningSettings, transform: Transform = bytes) -> LabelledDemo:
    """Replay `demo`, and return the frame stack and the projected action of each decision."""
    game, inputs, playthrough = demo.game, demo.inputs, demo.game.playthrough(demo.level)
    labelled_demo, decision_ticks, frame_stack = LabelledDemo([], [], [], Counter()), [], None
    for tick, nibble in enumerate(inputs):
        if playthrough.at_decision:
            decision_ticks.append(tick)
            frame_stack = push_frame(frame_stack, transform(playthrough.observe()), settings.frames)
            labelled_demo.observations.append(frame_stack)
        playthrough.tick(nibble)
    for start, stop in pairwise([*decision_ticks, len(inputs)]):
        if settings.projection == "intent":
            action, is_tied = game.intent(inputs[start:stop]), False
        else:
            action, is_tied = find_nearest_action(inputs[start], game.nibbles)
        labelled_demo.actions.append(action)
        labelled_demo.weights.append(int(demo.has_teacher_input(start, stop)))
        if not labelled_demo.weights[-1]:
            continue
        is_changed = game.nibbles[action] != inputs[start]
        labelled_demo.projection_counts.update(
            decisions=1, changed=int(is_changed), tied=int(is_tied)
        )
        _count_presses(labelled_demo.projection_counts, inputs, start, stop, game.nibbles[action])
    return labelled_demo


def retrace_demo(demo: Demo) -> Computation[bytes]:
    """Return actions that follow the teacher's route at the agent's decision ticks, or b"".

    A player's timing seldom works at decision ticks. A model's demo needs no retracing, and a demo
    in which a model takes over from the teacher is not retraced.
    """
    start_tick = _find_retrace_start(demo)
    if start_tick is not None and has_mid_decision_input(demo):
        for actions in demo.game.retrace(demo.level, demo.inputs, start_tick):
            if actions:
                return actions
            yield NOMINAL_UNIT
    return b""


def _find_retrace_start(demo: Demo) -> int | None:
    if not demo.teacher_ticks:
        return 0
    return demo.teacher_ticks[0][0] if demo.source == "correction" else None


def build_retraced_demo(demo: Demo, actions: bytes) -> Demo:
    """Return `demo` with the teacher's inputs replaced by `actions`, from `retrace_demo`."""
    playthrough, start_tick = demo.game.playthrough(demo.level), _find_retrace_start(demo) or 0
    for nibble in demo.inputs[:start_tick]:
        playthrough.tick(nibble)
    inputs = expand_decisions(playthrough, (demo.game.nibbles[action] for action in actions))
    return replace(demo, inputs=inputs, teacher_ticks=((start_tick, len(inputs)),))


def add_retraced_samples(
    labelled: LabelledDemo,
    demo: Demo,
    actions: bytes,
    settings: CloningSettings,
    transform: Transform,
) -> None:
    """Add the samples of `actions`, which are the result of `retrace_demo`."""
    retraced_demo = label_demo(build_retraced_demo(demo, actions), settings, transform)
    labelled.observations.extend(retraced_demo.observations)
    labelled.actions.extend(retraced_demo.actions)
    labelled.weights.extend(settings.retrace_weight * weight for weight in retraced_demo.weights)


def compute_projection_cost(counts: Counter[str]) -> ProjectionCost:
    decision_count, press_count = max(counts["decisions"], 1), max(counts["presses"], 1)
    return {
        "changed": counts["changed"] / decision_count,
        "tied": counts["tied"] / decision_count,
        "presses_between": counts["between"] / press_count,
        "presses_lost": counts["lost"] / press_count,
    }


def _count_presses(counts: Counter[str], inputs: bytes, tick: int, stop: int, label: int) -> None:
    """Add the presses in `inputs[tick:stop]` to `counts`.

    A press is "between" if it begins after the decision tick. It is "lost" if it is released before
    the next decision and is not part of `label`.
    """
    next_buttons = inputs[stop] if stop < len(inputs) else 0
    previous_buttons = inputs[tick - 1] if tick else 0
    for offset, nibble in enumerate(inputs[tick:stop]):
        if pressed_buttons := nibble & ~previous_buttons:
            counts["presses"] += pressed_buttons.bit_count()
            counts["between"] += pressed_buttons.bit_count() if offset else 0
            counts["lost"] += (pressed_buttons & ~label & ~next_buttons).bit_count()
        previous_buttons = nibble
