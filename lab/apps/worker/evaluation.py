"""Runs concurrent evaluation jobs in time slices, and replays episodes for the renderer."""

import json
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import count, takewhile
from random import Random
from typing import Any, Literal, TypedDict

from lab.apps.worker.choices import (
    EpisodeActions,
    LevelChoice,
    LevelText,
    read_level,
    resolve_level_choice,
)
from lab.apps.worker.episodes import Playback, replay_actions
from lab.apps.worker.user_policy import resolve_model_source
from lab.errors import LabError
from lab.evaluation.arena import Arena
from lab.evaluation.comparison import find_differences
from lab.evaluation.contamination import classify_exposure
from lab.evaluation.episodes import EpisodeResult, EpisodeSpec, run_episodes
from lab.evaluation.evaluator import Evaluator
from lab.evaluation.failures import describe_failure
from lab.evaluation.observation_ablation import make_evaluation_policy
from lab.evaluation.policies.interface import hash_model_source, resolve_model
from lab.evaluation.report import Exposure, Failure, Report
from lab.evaluation.suites import (
    CUSTOM,
    PROTOCOL_SUITES,
    EvaluationSettings,
    build_evaluation_settings,
    make_custom_suite,
)
from lab.evaluation.tables import format_report_csv, format_report_markdown
from lab.formats.documents import read_json_object
from lab.formats.model import Model
from lab.formats.model_types import read_model
from lab.games.applicability import get_game_restrictions
from lab.games.catalogue import GAMES
from lab.games.interface import Environment, Game, Level, Limits, require_playable
from lab.games.wrappers import TransformedGame
from lab.settings import FieldSpec, build_settings, describe_settings
from lab.training.evaluation_jobs import EvaluationJob, execute_request
from lab.training.recorder import EpisodeRecorder
from lab.training.records import EvaluationRequest, Request

_DEFAULT_SETTINGS = EvaluationSettings()
_DECISIONS_PER_STEP = 256


class FinishedEpisode(Playback):
    ending: Failure


class PlayedEpisode(FinishedEpisode):
    exposure: Exposure


class ReportEpisode(TypedDict):
    """Identifies one episode of a report."""

    hash: str
    settings: dict[str, object]
    level: LevelText
    sticky: float
    number: int


class JobSlice(TypedDict):
    fraction_done: float
    result: str | None
    """Set in the last slice. It is JSON text, so that integers and floats stay distinct."""


class RepeatedReport(TypedDict):
    overrides: dict[str, str]
    """The report's settings that differ from the form's defaults."""
    levels: list[LevelText]
    """The report's levels if it has only custom levels, and otherwise empty."""
    matches: bool


def run_time_slice[T](steps: Iterator[T], seconds: float = 0.025) -> list[T]:
    """Return the values that `steps` yields within `seconds`, and at least one."""
    results, deadline = [], time.perf_counter() + seconds
    for step in steps:
        results.append(step)
        if time.perf_counter() > deadline:
            break
    if not results:
        raise LabError("That job has ended or was cancelled.")
    return results


def replay_result(level: Level, result: EpisodeResult) -> FinishedEpisode:
    failure = describe_failure(result, GAMES[level.game].limits)
    return {**replay_actions(level, result.actions), "ending": failure}


class EvaluationJobs:
    """A method that starts a job returns its id, for `advance_job` and `cancel_job`."""

    def __init__(self) -> None:
        self._jobs: dict[int, Iterator[JobSlice]] = {}
        self._job_ids = count()

    def get_form_fields(self, game_name: str = "skyline") -> list[FieldSpec]:
        """Return the evaluation settings that apply to `game_name`, with its defaults."""
        game = GAMES[game_name]
        is_inapplicable = {"style": not game.styles, "blindfold": not game.layout.cell_count}
        is_inapplicable |= dict.fromkeys(get_game_restrictions(game), True)
        fields = {field["name"]: field for field in describe_settings(EvaluationSettings)}
        fields["style"]["choices"] = list(game.styles)
        defaults = build_evaluation_settings(game, {}).resolve_for_game(game)
        for name, default in defaults.to_dict().items():
            fields[name]["default"] = default
        return [field for name, field in fields.items() if not is_inapplicable.get(name)]

    def validate_settings(
        self, overrides: dict[str, str], game_name: str = "skyline"
    ) -> dict[str, str]:
        """Return the error message for each invalid value in `overrides`, by setting name."""
        game, errors = GAMES[game_name], {}
        for name, value in overrides.items():
            try:
                build_evaluation_settings(game, {name: value}).resolve_for_game(game)
            except LabError as error:
                errors[name] = str(error)
        return errors

    def check(self, request: Request) -> int:
        """Start the job for a training run's evaluation `request`."""
        if request["kind"] == "levels":
            return self._add_job(None, lambda: execute_request(request))
        job = EvaluationJob(request)
        return self._add_job(job.evaluator, job.build_result)

    def check_part(self, request: EvaluationRequest, part_index: int, part_count: int) -> int:
        """Start a job for every `part_count`-th level of `request`, for `merge_parts`."""
        evaluator = EvaluationJob(request).evaluator
        evaluator.select_part(part_index, part_count)
        return self._add_job(evaluator, lambda: pickle.dumps(evaluator.export_part()).hex())

    def merge_parts(self, request: EvaluationRequest, parts: list[str]) -> int:
        """Start a job that builds the result of `check` from the results of all `check_part` jobs.

        `parts` are pickles, so they must come from the page's trusted workers, never the sandbox.
        """
        job = EvaluationJob(request)
        job.evaluator.select_part(job.evaluator.episode_count, 1)  # This part has no levels.
        for part in parts:
            job.evaluator.import_part(pickle.loads(bytes.fromhex(json.loads(part))))
        return self._add_job(job.evaluator, job.build_result)

    def evaluate(
        self, model: bytes, source_name: str, overrides: dict[str, str], levels: list[LevelText]
    ) -> int:
        """Start an evaluation on the standard protocol, or on `levels` if there are any."""
        source = resolve_model_source(model)
        game = resolve_model(source, source_name).game
        settings = build_evaluation_settings(game, overrides)
        parsed_levels = [read_level(game, level) for level in levels]
        suites = (
            [make_custom_suite(CUSTOM, parsed_levels, settings.episodes)] if parsed_levels else None
        )
        evaluator = Evaluator(source, settings, suites, source_name, compare_sampling=True)
        return self._add_job(evaluator, evaluator.build_report)

    def repeat(self, model: bytes, source_name: str, report: bytes, report_name: str) -> int:
        """Start an evaluation of `model` with the settings and levels of `report`."""
        read_model(model, source_name)
        evaluator = Evaluator.from_report(model, report, report_name)
        return self._add_job(evaluator, evaluator.build_report)

    def rank(self, named_models: list[tuple[str, bytes]], overrides: dict[str, str]) -> int:
        sources = [(name, resolve_model_source(file_bytes)) for name, file_bytes in named_models]
        arena = Arena(sources, build_settings(EvaluationSettings, overrides))
        return self._add_job(arena, arena.build_report)

    def advance_job(self, job_id: int) -> JobSlice:
        return run_time_slice(self._jobs.get(job_id, iter(())))[-1]

    def cancel_job(self, job_id: int) -> None:
        del self._jobs[job_id]

    def compare_reports(self, saved: bytes, repeated_report: str) -> RepeatedReport:
        """Compare the report file `saved` with the JSON of the `repeated_report` evaluation."""
        report: Report = json.loads(repeated_report)
        suite, *other_suites = report["suites"]
        levels = [] if other_suites or suite["name"] in PROTOCOL_SUITES else suite["levels"]
        return {
            "overrides": {
                field["name"]: str(value).lower()
                for field in self.get_form_fields(report["versions"]["game"])
                if (value := report["settings"][field["name"]]) != field["default"]
            },
            "levels": [{"name": level["name"], "text": level["text"]} for level in levels],
            "matches": not find_differences(read_json_object(saved, "The report"), report),
        }

    def export_report(self, report: str, extension: Literal["md", "csv"]) -> str:
        formatters = {"md": format_report_markdown, "csv": format_report_csv}
        return formatters[extension](json.loads(report))

    def replay_episode(self, episode: EpisodeActions) -> Playback:
        """Replay a training episode. This worker does it, so that training is not slowed."""
        level = GAMES[episode["game"]].parse_level(**episode["level"])
        return replay_actions(level, episode["actions"], episode["start"])

    def play_level(self, file_bytes: bytes, choice: LevelChoice) -> PlayedEpisode:
        """Play one greedy episode without sticky actions."""
        model = read_model(file_bytes)
        level = resolve_level_choice(require_playable(model.game), choice)
        episode = play_episode(model, EpisodeSpec(level))
        return {**episode, "exposure": classify_exposure(model, level)}

    def replay_report_episode(self, file_bytes: bytes, episode: ReportEpisode) -> FinishedEpisode:
        source = resolve_model_source(file_bytes)
        if hash_model_source(source) != episode["hash"]:
            raise LabError(
                "This report's model is no longer loaded, so its episodes cannot be replayed."
            )
        model = resolve_model(source)
        settings = build_settings(EvaluationSettings, episode["settings"])
        level = model.game.parse_level(**episode["level"])
        spec = EpisodeSpec(level, episode["sticky"], episode["number"])
        return play_episode(model, spec, settings)

    def compute_actions(
        self, file_bytes: bytes, choice: LevelChoice, episode: ReportEpisode | None
    ) -> bytes:
        """Return the actions of a report's `episode`, or of a default episode if it is None.

        The sandbox returns only actions, and the trusted worker builds the scene from them.
        """
        model, settings = resolve_model(resolve_model_source(file_bytes)), _DEFAULT_SETTINGS
        spec = EpisodeSpec(resolve_level_choice(require_playable(model.game), choice))
        if episode:
            settings = build_settings(EvaluationSettings, episode["settings"])
            spec = EpisodeSpec(spec.level, episode["sticky"], episode["number"])
        policy = make_evaluation_policy(model, settings)
        return run_episodes(model.game, policy, [spec], settings.seed)[0].actions

    def play_actions(self, game_name: str, choice: LevelChoice, actions: bytes) -> FinishedEpisode:
        """Replay the sandbox's `actions` under this worker's game rules."""
        game = require_playable(GAMES[game_name])
        level = resolve_level_choice(game, choice)
        [result] = run_episodes(game, _ReplayPolicy(game, actions), [EpisodeSpec(level)])
        return replay_result(level, result)

    def _add_job(
        self, evaluator: Evaluator | Arena | None, build_result: Callable[[], object]
    ) -> int:
        def iterate_steps() -> Iterator[JobSlice]:
            while evaluator and not evaluator.finished:
                evaluator.advance(_DECISIONS_PER_STEP)
                yield {"fraction_done": evaluator.fraction_done, "result": None}
            yield {"fraction_done": 1, "result": json.dumps(build_result())}

        job_id = next(self._job_ids)
        self._jobs[job_id] = iterate_steps()
        return job_id


class _RecordingGame(TransformedGame):
    """Records continuous actions, which an `EpisodeResult` does not store."""

    def environment(self, limits: Limits) -> Environment:
        self.recorder = EpisodeRecorder(self.game.environment(limits), lambda: 0)
        return self.recorder


class _ReplayPolicy:
    deterministic = True

    def __init__(self, game: Game, actions: bytes) -> None:
        self._actions = takewhile(lambda action: action < len(game.actions), actions)

    def start_episode(self, env_index: int, rng: Random) -> None:
        pass

    def act(self, env_indices: Sequence[int], observations: Sequence[bytes]) -> list[int]:
        if (action := next(self._actions, None)) is None:
            raise LabError("The actions are invalid, or end before the episode does.")
        return [action]


def play_episode(
    model: Model, episode: EpisodeSpec, settings: EvaluationSettings = _DEFAULT_SETTINGS
) -> FinishedEpisode:
    """Play `episode` with `model`, and return its playback and how it ended."""
    policy = make_evaluation_policy(model, settings)
    if not model.game.bounds:
        [outcome] = run_episodes(model.game, policy, [episode], settings.seed)
        return replay_result(episode.level, outcome)
    game: Any = _RecordingGame(model.game, bytes)
    [outcome] = run_episodes(game, policy, [episode], settings.seed)
    return {
        **replay_actions(episode.level, game.recorder.get_current_episode().continuous_actions),
        "ending": describe_failure(outcome, game.limits),
    }
