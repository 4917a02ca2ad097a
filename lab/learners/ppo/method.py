"""Describes PPO to the trainer and the page."""

from lab.formats.actor import Actor
from lab.games.interface import Game
from lab.learners.method import Chart, Footprint, Method
from lab.learners.ppo.config import PpoSettings
from lab.learners.ppo.learner import Ppo
from lab.learners.ppo.shard import build_actor_critic
from lab.nn.optimisers import soap


def _estimate_footprint(settings: PpoSettings, game: Game) -> Footprint:
    sample_count = settings.environments * settings.horizon
    # In the worst case every sample is truncated, which stores a second observation.
    value_count = 5 * len(game.actions) + 4 * settings.epochs + 2 * settings.memory + 12
    sample_bytes = 2 * settings.frames * game.layout.compact_size + 4 * value_count
    network = build_actor_critic(settings, game)
    weight_bytes = (7 + 3 * bool(settings.averaging)) * network.parameters.nbytes
    if settings.preconditioner == "soap":
        weight_bytes += soap.estimate_state_bytes(network.get_weight_matrices(network.parameters))
    return Footprint(sample_count * sample_bytes + weight_bytes, sample_count)


PPO = Method(
    title="PPO",
    explanation=(
        "The actor (the policy) collects a batch of experience. The critic (a value network) "
        "estimates which actions were better than expected, and a clipped update makes those "
        "more probable."
    ),
    settings=PpoSettings,
    build=Ppo,
    charts=(
        Chart(
            "entropy", "Entropy", "The policy's randomness: 1 is uniform, and 0 is deterministic."
        ),
        Chart(
            "policy_loss",
            "Policy loss",
            "The negated clipped objective. Below 0, the update favoured better actions.",
        ),
        Chart(
            "value_loss",
            "Value loss",
            "The mean squared error of the critic's estimate of the return.",
        ),
        Chart(
            "explained_variance",
            "Explained variance",
            "The fraction of the returns' variance that the critic predicts.",
        ),
        Chart(
            "approx_kl",
            "Approximate KL",
            "The divergence between the policy before and after an iteration.",
        ),
        Chart(
            "clip_fraction",
            "Clip fraction",
            "The fraction of samples whose probability ratio was clipped.",
        ),
    ),
    starts_from=(Actor,),
    demos="cloned first",
    continuous=True,
    footprint=_estimate_footprint,
)
