"""The state of a teaching session, and its steps. Each step yields between units of work."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from random import Random
from statistics import fmean
from typing import Any, Final, cast

from lab.envs.training_levels import TrainingLevels, make_level_series
from lab.errors import LabError
from lab.evaluation.episodes import EpisodeRunner, EpisodeSpec
from lab.evaluation.policies import ActorPolicy
from lab.evaluation.takeover import Failure, Takeover
from lab.formats.actor import Actor
from lab.formats.demo import Demo
from lab.formats.model import write_model
from lab.games.applicability import get_game_restrictions, reject_inapplicable
from lab.games.catalogue import GAMES
from lab.games.interface import Game, Level, is_playable
from lab.games.level_names import DEFAULT_DIFFICULTY
from lab.games.seen_levels import SeenLevels
from lab.games.wrappers import unwrap_game
from lab.learners.generator import NOMINAL_UNIT, Computation
from lab.learners.interface import NetworkSettings
from lab.learners.teaching.failure_search import SearchedEpisode, search_levels
from lab.learners.teaching.recordings import Recording, transform_observation
from lab.learners.teaching.routes import convert_demo
from lab.learners.teaching.student import HIDDEN_SIZES, Student
from lab.learners.teaching.task_takeover import TaskTakeover
from lab.learners.teaching.teachers import AnyTakeover
from lab.settings import Settings, build_settings, setting
from lab.training.config import resolve_run_settings
from lab.training.normaliser import ObservationNormaliser, needs_normalisation
from lab.training.user_code import collect_code_records, format_plugin_names

FINAL_EPOCHS: Final = 10
"""The minimum number of epochs in the last fit, which matters only for a large set of demos."""
_SEARCH_BATCH_SIZE: Final = 8
_MAX_SEARCH_DECISIONS: Final = 200_000
_MAX_VALIDATION_LEVELS: Final = 50
_ANCHOR_COUNT: Final = 4000
_MAX_ANCHOR_BATCHES: Final = 8


@dataclass(frozen=True)
class TeachingSettings(Settings):
    """Teaching."""

    teacher_decisions: int = setting(
        3000, "The teacher's total number of decisions, including failed attempts.", 1, 10**6
    )
    demo_decisions: int = setting(
        150,
        "The teacher plays whole levels until it has made this many decisions. With demos or an "
        "initial actor, the default is 0.",
        0,
        10**6,
    )
    sloppy: bool = setting(False, "Add simulated delays, pauses and lapses to the teacher's input.")
    seed: int = setting(
        1, "The random seed. The same seed and settings give the same actor.", 0, 2**32 - 1
    )
    difficulty: float = setting(
        0.75, "The difficulty of the generated levels. For Flappy, the default is 0.5.", 0, 1
    )
    style: str = setting("", "The generator's style. The default is the game's first style.")


class TeachingSession:
    """Finds an agent's failures on training levels, and retrains it on their corrections.

    Args:
        game_name: The game, which must be that of `parent`.
        overrides: Values of `TeachingSettings` that replace the defaults.
        parent: The actor to begin with, or None for random weights.
    """

    def __init__(self, game_name: str, overrides: Mapping[str, Any], parent: Actor | None) -> None:
        defaults = {} if GAMES[game_name].styles else {"difficulty": DEFAULT_DIFFICULTY}
        self.settings = settings = build_settings(TeachingSettings, {**defaults, **overrides})
        if parent and parent.game.name != game_name:
            raise LabError(f"The initial actor is for {parent.game.name}, not {game_name}.", "init")
        run_overrides = {"game": game_name, "difficulty": settings.difficulty, "spread": 0}
        run_settings = resolve_run_settings(run_overrides | {"style": settings.style}, parent)
        observed_game = parent.game if parent else run_settings.get_observed_game()
        self.game = game = unwrap_game(observed_game)
        """The game with raw observations, in which teachers play."""
        reject_inapplicable(settings, overrides, get_game_restrictions(game))
        if game.seed_effect == "loose":
            raise LabError(
                f"{game.name} cannot restore a state: the same seed and actions give different "
                "episodes. Teaching needs that to rewind a failure.",
                "game",
            )
        if settings.sloppy and not is_playable(game):
            raise LabError(f"sloppy needs a game with buttons, and {game.name} has none.", "sloppy")

        self.parent, self._rng = parent, Random(settings.seed)
        self._plugins = format_plugin_names(collect_code_records(run_settings))
        self._seen_levels = SeenLevels()
        self._level_seeds = count(self._rng.randrange(10**8))
        self._training_series = make_level_series(game, run_settings, "training")
        self._validation_series = make_level_series(game, run_settings, "validation")
        self._validation_level_count = min(run_settings.validation_levels, _MAX_VALIDATION_LEVELS)
        self._validation_episodes: list[EpisodeSpec] = []
        self._validation_seeds = count()

        self._normaliser: ObservationNormaliser | None = None
        if needs_normalisation(run_settings, observed_game):
            levels = TrainingLevels(observed_game, run_settings)
            self._normaliser = ObservationNormaliser(
                observed_game, levels, settings.seed, game.bounds
            )
            self._seen_levels.update(self._normaliser.seen_levels)
        self.student = self._build_student(observed_game, run_settings)

    def _build_student(self, game: Game, network_settings: object) -> Student:
        assert isinstance(network_settings, NetworkSettings)
        architecture, parent = network_settings.build_architecture(game.layout), self.parent
        if parent:
            max_pixel_value = architecture.max_pixel_value
            architecture = replace(parent.architecture, max_pixel_value=max_pixel_value)
        elif is_playable(game):
            architecture = replace(architecture, hidden=HIDDEN_SIZES, activation="tanh")
        if normaliser := self._normaliser:
            game, parent = (
                normaliser.game,
                parent and cast(Actor, normaliser.unfold_from_model(parent)),
            )
        return Student(game, architecture, parent, self.settings.seed)

    @property
    def actor(self) -> Actor:
        """The latest actor, with the record of every level that has reached its weights."""
        actor, parent = self.student.actor, self.parent
        parent_levels = parent.seen_levels if parent else SeenLevels()
        return replace(
            cast(Actor, self._normaliser.fold_into_model(actor)) if self._normaliser else actor,
            seen_levels=parent_levels and parent_levels | self._seen_levels,
            decisions=parent.decisions if parent else 0,
            plugins=self._plugins,
            requires_action_mask=bool(parent and parent.requires_action_mask),
        )

    def serialise_actor(self) -> bytes:
        return write_model(self.actor)

    def record_anchors(self) -> Computation[None]:
        """Record the parent's play, so that corrections do not overwrite what it does well."""
        if not self.parent:
            return
        recordings: list[Recording] = []
        for _ in range(_MAX_ANCHOR_BATCHES):
            recordings += [episode.recording for episode in (yield from self._search_batch())]
            label_count = sum(len(recording.label_indices) for recording in recordings)
            if label_count >= _ANCHOR_COUNT:
                break
        decision_count = sum(len(recording.actions) for recording in recordings)
        stride = max(label_count // _ANCHOR_COUNT, 1)
        anchors = [
            recording._replace(label_indices=recording.label_indices[::stride])
            for recording in recordings
        ]
        self._seen_levels.add(*(anchor.level for anchor in anchors))
        yield from self.student.set_anchors(anchors, label_count / decision_count)

    def reserve_level(self, recording: Demo | Recording) -> None:
        """Mark the level of `recording` as seen, so that the teacher is not shown it again."""
        if (game_name := recording.level.game) != self.game.name:
            raise LabError(f"A demo is for {game_name}, not {self.game.name}.")
        self._seen_levels.add(recording.level)

    def add_recording(self, recording: Demo | Recording) -> Computation[None]:
        """Add the teacher's decisions in `recording` to the next fit. Its level becomes seen."""
        self.reserve_level(recording)
        parts = (yield from convert_demo(recording)) if isinstance(recording, Demo) else [recording]
        student_game = self.student.actor.game
        for part in parts:
            yield NOMINAL_UNIT
            observations = [
                transform_observation(student_game, raw_observation)
                for raw_observation in part.observations
            ]
            self.student.add_labels(part._replace(observations=observations))

    def generate_demo_level(self, max_difficulty: float = 1) -> Level:
        """Return a new training level for a whole demo."""
        game, series = self.game, self._training_series
        if not is_playable(game):
            return self._generate_level()
        difficulty = min(series.difficulty, max_difficulty)
        levels = (game.practice(seed, difficulty, series.style) for seed in self._level_seeds)
        return next(filter(self._is_new_level, levels))

    def _generate_level(self) -> Level:
        levels = (
            self._training_series.generate_level(self.game, seed) for seed in self._level_seeds
        )
        return next(filter(self._is_new_level, levels))

    def _is_new_level(self, level: Level) -> bool:
        """A task may have only a few levels, so any of its levels counts as new."""
        return level.digest not in self._seen_levels.fingerprints or not is_playable(self.game)

    def find_failures(self) -> Computation[list[Failure]]:
        """Play new training levels until the actor fails. Return [] if it does not for long."""
        decision_count = 0
        while decision_count < _MAX_SEARCH_DECISIONS:
            episodes = yield from self._search_batch()
            if failures := [episode.failure for episode in episodes if episode.failure]:
                return failures
            decision_count += sum(len(episode.recording.actions) for episode in episodes)
        return []

    def _search_batch(self) -> Computation[list[SearchedEpisode]]:
        levels = []
        for _ in range(min(_SEARCH_BATCH_SIZE, self.game.copies)):
            yield NOMINAL_UNIT
            levels.append(self._generate_level())
        return (yield from search_levels(self.student.actor, levels, self._rng))

    def begin_takeover(self, failure: Failure, retry_index: int = 0) -> AnyTakeover:
        if is_playable(self.game):
            return Takeover(self.game, failure, retry_index)
        return TaskTakeover(self.game.environment(self.game.limits), failure, retry_index)

    def validate_actor(self) -> Computation[float]:
        """Return the current actor's validation clear rate, or its mean return for a task.

        The result selects nothing, so the validation levels stay unseen. One that a demo has
        shown is replaced by the next.
        """
        actor, episodes = self.student.actor, self._validation_episodes
        seen_digests = self._seen_levels.fingerprints
        episodes[:] = [episode for episode in episodes if episode.level.digest not in seen_digests]
        while len(episodes) < self._validation_level_count:
            yield NOMINAL_UNIT
            level = self._validation_series.generate_level(self.game, next(self._validation_seeds))
            if level.digest not in seen_digests:
                episodes.append(EpisodeSpec(level))
        runner = EpisodeRunner(actor.game, ActorPolicy(actor), episodes, 0)
        while not runner.finished:
            yield NOMINAL_UNIT
            runner.advance(NOMINAL_UNIT.size)
        results = map(runner.get_result, episodes)
        return fmean(
            result.cleared if self.game.has_goal else result.episode_return for result in results
        )
