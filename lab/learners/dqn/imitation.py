"""Selects the decisions of a demo that DQN imitates: the teacher's, without pauses and deaths."""

import re
from itertools import pairwise, starmap
from operator import eq

from lab.formats.demo import Demo
from lab.games.wrappers import Transform
from lab.learners.cloning.config import CloningSettings
from lab.learners.cloning.labels import LabelledDemo, label_demo

_MIN_PAUSE_TICKS, _TICKS_BEFORE_DEATH = 16, 60


def label_decisions(demo: Demo, transform: Transform) -> tuple[LabelledDemo, list[bool]]:
    """Return the labelled demo, and whether to imitate each decision.

    If no decision qualifies, all of the teacher's do.
    """
    playthrough, observations, decision_ticks = demo.game.playthrough(demo.level), [], []
    excluded_ticks: set[int] = set()
    for tick, nibble in enumerate(demo.inputs):
        decision_ticks += [tick] * playthrough.at_decision
        observations.append(playthrough.observe())
        previous_deaths = playthrough.deaths
        playthrough.tick(nibble)
        if playthrough.deaths > previous_deaths:
            excluded_ticks.update(range(tick + 1 - _TICKS_BEFORE_DEATH, tick + 1))
    for pause in re.finditer(b"\0{%d,}" % _MIN_PAUSE_TICKS, demo.inputs):
        if any(starmap(eq, pairwise(observations[pause.start() : pause.end()]))):
            # Exclude the start too, or the release of the buttons would still be learnt.
            excluded_ticks.update(range(pause.start() - 2, pause.end()))
    labelled_demo = label_demo(demo, CloningSettings(), transform)
    samples = list(zip(labelled_demo.observations, labelled_demo.actions, strict=True))
    imitated_samples = {
        sample
        for sample, tick, weight in zip(samples, decision_ticks, labelled_demo.weights, strict=True)
        if weight and tick not in excluded_ticks
    }
    return labelled_demo, [
        bool(weight) and (sample in imitated_samples or not imitated_samples)
        for sample, weight in zip(samples, labelled_demo.weights, strict=True)
    ]
