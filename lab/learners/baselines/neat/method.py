"""Describes NEAT to the trainer and the page."""

from lab.formats.checkpoint import BYTES_PER_JSON_VALUE
from lab.games.interface import Game
from lab.learners.baselines.evolution import FITNESS_CHARTS, EvolutionLearner
from lab.learners.baselines.neat.config import NeatSettings
from lab.learners.baselines.neat.neat_python import PACKAGE
from lab.learners.baselines.neat.population import GenomePopulation
from lab.learners.method import Chart, Footprint, LearnerContext, Method

_VALUES_PER_CONNECTION = 7


def _build_learner(context: LearnerContext) -> EvolutionLearner:
    return EvolutionLearner(
        context, GenomePopulation(context.rollout.game, context.settings, context.random)
    )


def _estimate_footprint(settings: NeatSettings, _game: Game) -> Footprint:
    connection_count = (settings.population + settings.species) * settings.most_links
    return settings.estimate_footprint(
        connection_count * _VALUES_PER_CONNECTION * BYTES_PER_JSON_VALUE
    )


NEAT = Method(
    title="NEAT",
    explanation=(
        "Small networks play whole episodes, and the best reproduce. Mutations add connections "
        "and nodes, so the topology evolves with the weights. Similar networks form a species, "
        "which protects a new topology while it improves."
    ),
    settings=NeatSettings,
    build=_build_learner,
    needs_pin=True,
    footprint=_estimate_footprint,
    charts=(
        *FITNESS_CHARTS,
        Chart(
            "species",
            "Species",
            "The number of groups of similar networks that reproduce separately.",
        ),
        Chart("links", "Links", "The number of connections in the best network."),
        Chart("nodes", "Hidden nodes", "The number of hidden nodes in the best network."),
    ),
    packages=(PACKAGE,),
)
