"""The settings that cannot affect a run's game, observation or learner."""

from dataclasses import fields

from lab.envs.training_levels import LevelSettings
from lab.games.applicability import Restriction, get_game_restrictions, restrict_settings
from lab.games.interface import Game, is_playable
from lab.games.wrappers import flatten_images
from lab.learners.baselines.ga.config import GaSettings
from lab.learners.baselines.jerk.method import JERK
from lab.learners.cloning.config import CloningSettings
from lab.learners.dqn.config import DemoSettings
from lab.learners.interface import NetworkSettings
from lab.learners.method import Method
from lab.learners.ppo.config import PpoSettings
from lab.learners.ppo.learner import Ppo
from lab.settings import Settings

_DEMO_SETTINGS = {
    field.name for group in (CloningSettings, DemoSettings) for field in fields(group)
}
_DEMO_SETTINGS -= {field.name for field in fields(NetworkSettings)}


def get_run_restrictions(settings: Settings, game: Game, method: Method) -> dict[str, Restriction]:
    """Return, by name, the settings that have no effect when `method` trains on `game`.

    `game` is the game after any `observe` hook.
    """
    restrictions = get_game_restrictions(game) | _get_learner_restrictions(settings, game, method)
    if isinstance(settings, NetworkSettings):
        restrictions |= _get_observation_restrictions(settings, game)
    return restrictions


def _get_learner_restrictions(
    settings: Settings, game: Game, method: Method
) -> dict[str, Restriction]:
    is_ppo = isinstance(method.build, type) and issubclass(method.build, Ppo)
    start_states = getattr(settings, "start_states", "")
    return {
        **restrict_settings(
            start_states == "none", "start_states is none", start_state_fraction=None
        ),
        **restrict_settings(
            start_states == "demos",
            "the demos only provide start states",
            **dict.fromkeys(_DEMO_SETTINGS),
        ),
        **restrict_settings(
            not game.has_start_states and start_states,
            f"{game.name} cannot begin at a saved state",
            start_states="none",
            start_state_fraction=None,
        ),
        **restrict_settings(
            not is_playable(game) and method.demos != "refused",
            f"{game.name} has no demos except the episodes of a dataset",
            projection=None,
            retrace_weight=0,
            shrink=1,
        ),
        **restrict_settings(
            game.bounds and isinstance(settings, PpoSettings),
            f"the actions of {game.name} are continuous",
            kickstart=0,
            kickstart_decisions=None,
        ),
        **restrict_settings(
            not game.memory_target_count,
            f"{game.name} has no targets for the memory loss",
            memory_weight=0,
        ),
        **restrict_settings(
            isinstance(settings, PpoSettings) and settings.memory < game.memory_target_count,
            f"memory is less than {game.memory_target_count}",
            memory_weight=0,
        ),
        **restrict_settings(
            isinstance(settings, LevelSettings) and settings.order != "evolve",
            "order is not evolve",
            long_levels=0,
        ),
        **restrict_settings(
            not game.bounds,
            f"the actions of {game.name} are discrete",
            infinite_bound=None,
        ),
        **restrict_settings(
            isinstance(settings, PpoSettings) and not is_ppo,
            f"{method.title} does not shard its environments",
            shards=1,
        ),
        **restrict_settings(
            isinstance(settings, GaSettings) and not game.layout.planes,
            "the observation has no tiles",
            mutation_size=None,
        ),
        **restrict_settings(
            method is JERK,
            "JERK replays one action sequence from the start of the pinned level",
            order="round-robin",
            checkpoint_starts=False,
            sampled=False,
        ),
    }


def _get_observation_restrictions(settings: NetworkSettings, game: Game) -> dict[str, Restriction]:
    uses_pixels = settings.observation == "pixels"
    architecture = settings.build_unchecked_architecture(
        (game if uses_pixels else flatten_images(game)).layout
    )
    layout = architecture.layout
    return {
        **restrict_settings(
            not architecture.is_sparse, "the network has no per-input learning rates", number_rate=1
        ),
        **restrict_settings(
            not (architecture.is_sparse and layout.planes),
            "the network has no dense layer on tiles",
            terrain_rate=1,
            object_rate=1,
            edge_rate=0,
            focus=0,
        ),
        **restrict_settings(
            not (uses_pixels and game.layout.make_pixel_layout),
            "only Skyline's observation=pixels is rendered at a chosen size",
            picture_size=None,
        ),
        **restrict_settings(not layout.image, "the network receives no image", brightest=None),
        **restrict_settings(
            len(layout.floats) <= len(layout.binary_indices),
            "the observation has no continuous features",
            normalise=False,
        ),
    }
