"""Builds a run's training game, its levels, and the vector environment of each shard."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from lab.envs.start_states import DemoInputs, StartStateSettings, build_start_states
from lab.envs.training_levels import TrainingLevels
from lab.envs.vector_env import EpisodeSettings, VectorEnv
from lab.errors import LabError
from lab.formats.demo import Demo
from lab.formats.demonstrations import Demonstration
from lab.games.interface import Environment, Level
from lab.learners.catalogue import METHODS
from lab.learners.ppo.config import PpoSettings
from lab.learners.ppo.learner import Ppo
from lab.settings import extract_settings
from lab.training.config import RunSettings
from lab.training.normaliser import ObservationNormaliser, needs_normalisation
from lab.training.user_code import build_training_game


class EnvFactory:
    def __init__(
        self,
        settings: RunSettings,
        custom_levels: Sequence[Level],
        demos: Sequence[Demonstration] = (),
    ) -> None:
        self._demos: list[DemoInputs] = []
        for demo in demos if settings.starts_from_demos else ():
            if not isinstance(demo, Demo):
                raise LabError("start_states needs demo files, not a dataset.", "start_states")
            if demo.completed:
                self._demos.append((demo.level, demo.inputs))
        self._settings, build_learner = settings, METHODS[settings.learner].build
        # Another learner with PPO's settings expects all environments in one vector environment.
        is_ppo = isinstance(build_learner, type) and issubclass(build_learner, Ppo)
        self.shard_count: int = getattr(settings, "shards", 1) if is_ppo else 1
        self._levels = TrainingLevels(
            settings.get_observed_game(),
            settings,
            custom_levels,
            self.shard_count,
            [level for level, _ in self._demos],
        )
        self.game, self.normaliser = build_training_game(settings), None
        if needs_normalisation(settings, self.game):
            bounds = settings.get_bounds(self.game) if isinstance(settings, PpoSettings) else ()
            self.normaliser = ObservationNormaliser(self.game, self._levels, settings.seed, bounds)
            self.game = self.normaliser.game

    def make_first_shard(self, rng: np.random.Generator, displayed_env: Environment) -> VectorEnv:
        """Return the environments of shard 0, with `displayed_env` as environment 0."""
        settings = self._settings
        return self._make_vector_env(
            self._levels, settings.pin, settings.pinned, rng, displayed_env
        )

    def get_shard_factories(self) -> list[Callable[[], VectorEnv]]:
        """Return a function for each shard after the first, which builds its environments."""
        return [partial(self._make_shard, index) for index in range(1, self.shard_count)]

    def _make_shard(self, shard_index: int) -> VectorEnv:
        rng = np.random.default_rng([self._settings.seed, shard_index])
        return self._make_vector_env(self._levels.copy_for_shard(shard_index), False, "", rng, None)

    def _make_vector_env(
        self,
        levels: TrainingLevels,
        is_pinned: bool,
        pinned_name: str,
        rng: np.random.Generator,
        first_env: Environment | None,
    ) -> VectorEnv:
        frame_count = getattr(self._settings, "frames", 1)
        env_count = self._settings.environments // self.shard_count
        settings = extract_settings(EpisodeSettings, self._settings)
        settings = replace(settings, environments=env_count, pin=is_pinned)
        start_states = None
        if isinstance(self._settings, StartStateSettings):
            start_states = build_start_states(self._settings, levels, env_count, self._demos)
        return VectorEnv(
            self.game, levels, settings, pinned_name, rng, frame_count, first_env, start_states
        )
