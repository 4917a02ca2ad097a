"""Describes JERK to the trainer and the page."""

from lab.formats.sequence import MOVEMENT_ACTIONS
from lab.learners.baselines.jerk.algorithm import Jerk
from lab.learners.baselines.jerk.config import JerkSettings
from lab.learners.method import Chart, Method

JERK = Method(
    title="JERK",
    explanation=(
        "JERK ignores the observation. It runs right and jumps at random on the pinned level, "
        "stores the action sequence with the highest reward, and replays it with increasing "
        "probability."
    ),
    settings=JerkSettings,
    build=Jerk,
    needs_actions=MOVEMENT_ACTIONS,
    needs_pin=True,
    charts=(
        Chart("best_mean", "Best sequence", "The mean reward of the sequence that it replays."),
        Chart(
            "best_length", "Sequence length", "The number of decisions in the best action sequence."
        ),
        Chart(
            "replay_chance", "Replay probability", "It rises with the fraction of the budget used."
        ),
    ),
)
