"""Describes the genetic algorithm to the trainer and the page."""

from lab.games.interface import Game
from lab.learners.baselines.evolution import FITNESS_CHARTS, EvolutionLearner
from lab.learners.baselines.ga.config import GaSettings
from lab.learners.baselines.ga.population import ActorPopulation
from lab.learners.method import Chart, Footprint, LearnerContext, Method


def _build_learner(context: LearnerContext) -> EvolutionLearner:
    return EvolutionLearner(
        context, ActorPopulation(context.rollout.game, context.settings, context.random)
    )


def _estimate_footprint(settings: GaSettings, game: Game) -> Footprint:
    gene_count = game.layout.dense_size + 1 + len(game.actions)
    return settings.estimate_footprint(
        4 * settings.population * (settings.hidden_units + 1) * gene_count
    )


GA = Method(
    title="Genetic algorithm",
    explanation=(
        "A population of actors plays whole episodes. Those with the highest return become "
        "parents, and crossover and mutation of their weights give the next generation. No "
        "gradient is used."
    ),
    settings=GaSettings,
    build=_build_learner,
    needs_pin=True,
    footprint=_estimate_footprint,
    charts=(
        *FITNESS_CHARTS,
        Chart(
            "diversity",
            "Diversity",
            "The spread of the parents' weights. At 0, they are identical.",
        ),
    ),
)
