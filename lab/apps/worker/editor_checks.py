"""The editor's analysis of one level. Long operations yield between steps."""

from collections.abc import Iterator
from typing import Final, NotRequired, TypedDict

from lab.apps.worker.episodes import replay_actions
from lab.apps.worker.evaluation import FinishedEpisode, replay_result
from lab.evaluation.episodes import EpisodeRunner, EpisodeSpec
from lab.evaluation.policies import make_policy
from lab.evaluation.report import Exposure
from lab.formats.model import Model
from lab.games.catalogue import GAMES
from lab.games.interface import require_playable
from lab.games.replay import Trajectory
from lab.games.skyline.level import DRONE_PERIOD, Level, LevelError, parse_level
from lab.games.skyline.physics import RUNNER_HEIGHT, RUNNER_WIDTH, X, Y, make_spawn_state
from lab.games.skyline.solver import SEARCHING, Search

GAME: Final = require_playable(GAMES["skyline"])
STEPS_PER_YIELD: Final = 20

_SOLVER_BUDGET = 50_000
_DRONE_REACH = 160


class Diagnostic(TypedDict):
    text: str
    tile: tuple[int, int] | None


class LevelAnalysis(TypedDict):
    fault: Diagnostic | None
    warnings: list[Diagnostic]
    patrols: list[list[int]]
    """The two ends of each drone's path."""
    attempt: FinishedEpisode | None
    exposure: NotRequired[Exposure]
    """The page adds this from `Editor.get_exposure`."""
    fraction_done: float
    """The fraction of the solver's budget that has been used."""
    route: Trajectory | None
    furthest: int
    """The last column that the solver reached."""
    done: bool


def analyse_level(rows: list[str], model: Model | None) -> Iterator[LevelAnalysis]:
    """Validate the level, evaluate `model` on it and solve it. Yield the results so far."""
    analysis = LevelAnalysis(
        fault=None,
        warnings=[],
        patrols=[],
        attempt=None,
        fraction_done=0,
        route=None,
        furthest=0,
        done=False,
    )
    try:
        level = parse_level("\n".join(rows))
    except LevelError as error:
        diagnostic = Diagnostic(text=f"{error.cause[0].upper()}{error.cause[1:]}.", tile=error.tile)
        yield {**analysis, "fault": diagnostic, "done": True}
        return
    analysis["warnings"] = find_warnings(level)
    analysis["patrols"] = [
        [*drone.get_centre(-drone.phase), *drone.get_centre(64 - drone.phase)]
        for drone in level.drones
    ]
    if model:
        runner = EpisodeRunner(GAME, make_policy(model), [EpisodeSpec(level)], 0)
        while not runner.finished:
            runner.advance(STEPS_PER_YIELD)
            yield analysis
        analysis["attempt"] = replay_result(level, runner.get_result(EpisodeSpec(level)))
    search = Search(level, _SOLVER_BUDGET)
    while search.advance(STEPS_PER_YIELD) == SEARCHING:
        yield {**analysis, "fraction_done": search.expanded / _SOLVER_BUDGET}
    if search.actions:
        analysis["route"] = replay_actions(level, bytes(search.actions))["trajectory"]
    yield {**analysis, "furthest": search.furthest_column, "done": True}


def find_warnings(level: Level) -> list[Diagnostic]:
    """Return warnings for valid but unfair layouts: missing ground, or a drone near a spawn."""
    rows = [*level.text.split(), "." * level.width]
    spawn_labels = {level.spawns[0]: "The start"} | dict.fromkeys(level.checkpoints, "A checkpoint")
    warnings = [
        Diagnostic(text=f"{label} has no solid ground under it.", tile=(column, row))
        for (column, row), label in (spawn_labels | {level.goal: "The goal"}).items()
        if rows[row + 1][column] != "#"
    ]
    return warnings + [
        Diagnostic(text=f"{spawn_labels[tile]} is within a drone's reach.", tile=tile)
        for index, tile in enumerate(level.spawns)
        if _is_spawn_near_drone(level, index)
    ]


def _is_spawn_near_drone(level: Level, spawn_index: int) -> bool:
    state = make_spawn_state(level, spawn_index)
    x, y = state[X] + RUNNER_WIDTH // 2, state[Y] + RUNNER_HEIGHT // 2
    drones = level.drones_in_reach[level.spawns[spawn_index][0]]
    centres = (drone.get_centre(tick) for drone in drones for tick in range(DRONE_PERIOD))
    return any(max(abs(cx - x), abs(cy - y)) < _DRONE_REACH for cx, cy in centres)
