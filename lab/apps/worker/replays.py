"""Builds the replay file that the embedded player shows: a verdict and recorded episodes.

The page calls this for Share and for a reader's new level. The server and `skyline export` call it
natively, so that the player starts without Python.
"""

import gzip
import json
import re
from array import array
from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import sub
from typing import TypedDict

from lab.apps.worker.evaluation import FinishedEpisode, play_episode, replay_result
from lab.errors import LabError
from lab.evaluation.contamination import classify_exposure
from lab.evaluation.episodes import EpisodeSpec, run_episodes
from lab.evaluation.evaluator import Evaluator
from lab.evaluation.observation_ablation import make_evaluation_policy
from lab.evaluation.report import Exposure, Report
from lab.evaluation.suites import (
    CAMPAIGN,
    HELD_OUT,
    WIDE,
    EvaluationSettings,
    build_evaluation_settings,
    make_held_out_suite,
)
from lab.formats.model import Model, hash_model
from lab.formats.model_types import read_model
from lab.games.catalogue import GAMES
from lab.games.interface import Game
from lab.games.level_names import resolve_level
from lab.games.wrappers import unwrap_game
from lab.settings import build_settings

MAX_EPISODES = 24
MAX_REPLAY_BYTES = 180_000
"""The player's other files take about 100 kB, and its first download must stay under 300 kB."""
_BROWSER_TASK_MODULES = ("gymnasium.envs.classic_control.", "gymnasium.envs.toy_text.")


class ReplayEpisode(FinishedEpisode):
    level: str
    sticky: float
    exposure: Exposure


class Replay(TypedDict):
    name: str
    game: str
    headline: str
    """The start of the report's verdict, up to its first result."""
    details: str
    """The rest of the verdict, and how the episodes were selected."""
    runs_in_browser: bool
    episodes: list[ReplayEpisode]


class Replays:
    def build_replay(self, file_bytes: bytes, name: str, report_json: str) -> bytes:
        """Return the replay file of the model file `file_bytes` for a report on it."""
        return build_replay(file_bytes, name, json.loads(report_json))

    def play_level(self, file_bytes: bytes, level_name: str) -> ReplayEpisode:
        """Play the level `level_name` with greedy actions and without sticky actions."""
        model = read_model(file_bytes)
        spec = EpisodeSpec(resolve_level(model.game, level_name))
        return next(_play_episodes(model, [spec], EvaluationSettings()))


@lru_cache(maxsize=16)
def build_default_replay(
    file_bytes: bytes, name: str, use_quick_protocol: bool, level_name: str = ""
) -> bytes:
    """Evaluate the model file `file_bytes` with the default settings, and return its replay file.

    Args:
        file_bytes: The model file.
        name: The model's display name.
        use_quick_protocol: Evaluate only the held-out levels of the verdict's headline, which is
        about 20
            times faster than the whole protocol.
        level_name: If not empty, the only level to record.
    """
    return build_replay(
        file_bytes, name, _evaluate_model(file_bytes, use_quick_protocol), level_name
    )


def build_replay(file_bytes: bytes, name: str, report: Report, level_name: str = "") -> bytes:
    """Return the gzipped JSON of a `Replay`. Outcomes play no part in the choice of episodes.

    If the file would exceed MAX_REPLAY_BYTES, the last episodes are omitted.
    """
    if hash_model(file_bytes) != report["model"]["hash"]:
        raise LabError("The model has changed since its evaluation. Evaluate it again.")
    model, settings = (
        read_model(file_bytes, name),
        build_settings(EvaluationSettings, report["settings"]),
    )
    specs = (
        [EpisodeSpec(resolve_level(model.game, level_name))]
        if level_name
        else _select_episodes(model.game, report)
    )
    try:
        episodes = list(_play_episodes(model, specs, settings))
        caption = "Each replay is the first episode on its level, whether it succeeded or failed."
    except LabError as error:  # A custom game may have no renderer, but it still has a verdict.
        episodes, caption = [], str(error)
    headline, *details = re.split(r"(?<=\.) ", report["verdict"])
    if settings.blindfold != "none":
        headline += f" {details.pop(0)}"
    replay = Replay(
        name=name,
        game=model.game.name,
        headline=headline,
        details=" ".join([*details, caption]),
        runs_in_browser=can_run_in_browser(model),
        episodes=list(map(_delta_encode, episodes)),
    )
    while True:
        replay_json = json.dumps(replay, separators=(",", ":"), default=_encode_array)
        replay_file = gzip.compress(replay_json.encode(), compresslevel=6, mtime=0)
        if len(replay_file) <= MAX_REPLAY_BYTES or len(replay["episodes"]) <= 1:
            return replay_file
        fitting_count = len(replay["episodes"]) * MAX_REPLAY_BYTES // len(replay_file)
        del replay["episodes"][max(fitting_count, 1) :]


def can_run_in_browser(model: Model) -> bool:
    """Return whether the page can run `model` without a plugin or a native package."""
    game = model.game
    if game is not unwrap_game(game) or game.serialised_spaces:
        return False
    if not game.name.startswith("gym:"):
        return game.name in list(GAMES)
    import gymnasium

    spec = gymnasium.registry.get(game.name.removeprefix("gym:"))
    return spec is not None and str(spec.entry_point).startswith(_BROWSER_TASK_MODULES)


@lru_cache(maxsize=16)
def _evaluate_model(file_bytes: bytes, use_quick_protocol: bool) -> Report:
    game = read_model(file_bytes).game
    settings = build_evaluation_settings(game, {})
    suites = [make_held_out_suite(game, settings)] if use_quick_protocol else None
    return Evaluator(file_bytes, settings, suites).run_to_completion()


def _select_episodes(game: Game, report: Report) -> list[EpisodeSpec]:
    """Return the first episode of each level in the verdict's headline, then of the campaign."""
    sticky_values = sorted({row["sticky"] for row in report["rows"]})
    specs = [
        EpisodeSpec(
            resolve_level(game, level["name"])
            if suite["name"] == HELD_OUT
            else game.parse_level(level["text"], level["name"]),
            sticky,
        )
        for suite in report["suites"]
        if suite["name"] not in (CAMPAIGN, WIDE)
        for level in suite["levels"][:MAX_EPISODES]
        for sticky in sticky_values
    ]
    return [*specs, *map(EpisodeSpec, game.campaign())][:MAX_EPISODES]


def _play_episodes(
    model: Model, specs: Sequence[EpisodeSpec], settings: EvaluationSettings
) -> Iterator[ReplayEpisode]:
    if model.game.bounds:  # Only `play_episode` records continuous actions.
        episodes = (play_episode(model, spec, settings) for spec in specs)
    else:
        policy = make_evaluation_policy(model, settings)
        results = run_episodes(model.game, policy, specs, settings.seed)
        episodes = (
            replay_result(spec.level, result) for spec, result in zip(specs, results, strict=True)
        )
    for (level, sticky, _), episode in zip(specs, episodes, strict=True):
        exposure = classify_exposure(model, level)
        yield {**episode, "level": level.name, "sticky": sticky, "exposure": exposure}


def _delta_encode(episode: ReplayEpisode) -> ReplayEpisode:
    """Replace each pose with its difference from the previous one, which compresses far better."""
    fields, values = episode["trajectory"]["fields"], episode["trajectory"]["values"]
    deltas = array("i", map(sub, values, [0] * len(fields) + values.tolist(), strict=False))
    return {**episode, "trajectory": {"fields": fields, "values": deltas}}


def _encode_array(values: array[float] | bytes) -> dict[str, list[float]]:
    """Return the JSON form of a typed array. Floats keep 5 significant digits."""
    if isinstance(values, array) and values.typecode == "f":
        return {"typed_array": [float(f"{value:.5g}") for value in values]}
    return {"typed_array": list(values)}
