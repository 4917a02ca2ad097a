"""JERK's settings. Their defaults are the contest's baseline."""

from dataclasses import dataclass

from lab.envs.vector_env import EpisodeSettings
from lab.formats.sequence import FALLBACK_MODES
from lab.learners.interface import BudgetSettings
from lab.settings import setting


@dataclass(frozen=True)
class JerkSettings(BudgetSettings, EpisodeSettings):
    """JERK."""

    right_steps: int = setting(
        100, "The number of decisions in each segment of running right.", 1, 4500
    )
    left_steps: int = setting(
        70, "The number of decisions in each segment of backtracking to the left.", 1, 4500
    )
    threshold: float = setting(
        0.0, "JERK backtracks after a segment whose reward is at most this value.", -100, 100
    )
    jump_chance: float = setting(0.1, "The probability of starting a jump at each decision.", 0, 1)
    jump_steps: int = setting(4, "The number of decisions for which a jump is held.", 1, 100)
    replay_bias: float = setting(
        0.25,
        "The initial probability of replaying the best sequence. The fraction of the budget "
        "used is added to it.",
        0,
        1,
    )
    afterwards: str = setting(
        "wait", "The behaviour after a replayed action sequence ends.", choices=FALLBACK_MODES
    )
