"""Describes DQN to the trainer and the page."""

from lab.formats.actor import Actor
from lab.games.interface import Game, is_playable
from lab.learners.dqn.config import DqnSettings
from lab.learners.dqn.demo_buffer import MAX_DEMO_DECISIONS
from lab.learners.dqn.learner import Dqn
from lab.learners.dqn.replay_buffer import TRANSITION_OVERHEAD_BYTES
from lab.learners.method import Chart, Footprint, Method

_ARRAYS_PER_WEIGHT = 6
"""An upper bound, which covers the weight, its target copy and Adam's moments."""


def _estimate_footprint(settings: DqnSettings, game: Game) -> Footprint:
    capacity = settings.replay_capacity + is_playable(game) * MAX_DEMO_DECISIONS
    replay_bytes = capacity * (game.layout.compact_size + TRANSITION_OVERHEAD_BYTES)
    weight_count = settings.build_architecture(game.layout).weight_count
    weight_count += (len(game.actions) + 1) * settings.quantiles * settings.hidden[-1]
    weight_bytes = _ARRAYS_PER_WEIGHT * 4 * weight_count * (2 if settings.noisy else 1)
    return Footprint(replay_bytes + weight_bytes, settings.environments * settings.horizon)


DQN = Method(
    title="DQN",
    explanation=(
        "The network estimates each action's return (its Q-value), and the agent takes the "
        "highest. Training samples a replay buffer, and moves each estimate toward the reward "
        "plus the next state's estimate."
    ),
    settings=DqnSettings,
    build=Dqn,
    footprint=_estimate_footprint,
    charts=(
        Chart("q_value", "Q-value", "The mean estimated return of the sampled transitions."),
        Chart("td_loss", "TD loss", "The error between the Q-values and their TD targets."),
        Chart("epsilon", "Random actions", "The probability ε of a random action."),
        Chart("noise", "Weight noise", "With noisy layers, the scale of the noise on the weights."),
        Chart(
            "margin_loss",
            "Margin loss",
            "With demos, how far their actions' Q-values are from leading by the margin.",
        ),
    ),
    starts_from=(Actor,),
    demos="its own way",
)
