"""Searches for a fair level that the solver clears and that a model fails in Evaluate.

It first tries a few small edits to the user's level, since these isolate the cause of failure.
"""

from collections.abc import Generator, Iterator
from random import Random
from typing import Final, TypedDict

from lab.apps.worker.editor_checks import GAME, STEPS_PER_YIELD, find_warnings
from lab.evaluation.episodes import EpisodeRunner, EpisodeSpec
from lab.evaluation.policies import Policy, make_policy
from lab.evaluation.suites import EvaluationSettings
from lab.formats.model import Model
from lab.games.skyline.edits import edit_level
from lab.games.skyline.level import Level, LevelError, parse_level
from lab.games.skyline.solver import SEARCHING, Search

MAX_ATTEMPTS: Final = 300

_ATTEMPTS_PER_EDIT = 25
_STATES_PER_COLUMN = 60
_PROTOCOL = EvaluationSettings()


class FoundLevel(TypedDict):
    rows: list[str]
    is_user_level: bool
    """Whether it derives from the user's level, and not from a generated one."""
    changes: int
    episodes: int
    tile: tuple[int, int]
    """The approximate tile at which the model's best episode ends."""


class SearchProgress(TypedDict):
    attempt_count: int
    max_attempts: int
    found: FoundLevel | None
    done: bool


def search_failing_level(rows: list[str], model: Model, seed: int) -> Iterator[SearchProgress]:
    """Yield the search's progress. The last value has `done`, and the level if one was found."""
    rng, policy = Random(seed), make_policy(model, _PROTOCOL.sampled)
    progress = SearchProgress(attempt_count=0, max_attempts=MAX_ATTEMPTS, found=None, done=False)
    try:
        user_level: Level | None = parse_level("\n".join(rows))
    except LevelError:
        user_level = None
    if user_level and not (yield from _is_clearable(user_level, progress)):
        user_level = None
    for attempt_index in range(MAX_ATTEMPTS):
        progress["attempt_count"] = attempt_index
        yield progress
        if user_level and attempt_index < MAX_ATTEMPTS // 2:
            base_level, edit_count = user_level, -(-attempt_index // _ATTEMPTS_PER_EDIT)
        else:
            style = rng.choice(GAME.styles)
            base_level = parse_level(GAME.practice(rng.randrange(10**6), 1.0, style).text)
            edit_count = attempt_index % 4
        level = base_level
        if edit_count:
            edit_result = edit_level(base_level, edit_count, rng.random, base_level.name)
            if not edit_result or len(find_warnings(edit_result.level)) > len(
                find_warnings(base_level)
            ):
                continue
            level = edit_result.level
        progress_fractions = yield from _evaluate_failures(level, policy, progress)
        if progress_fractions and (yield from _is_clearable(level, progress)):
            (start_column, start_row), (goal_column, _) = level.spawns[0], level.goal
            progress["found"] = {
                "rows": level.text.split(),
                "is_user_level": base_level is user_level,
                "changes": edit_count,
                "episodes": len(progress_fractions),
                "tile": (
                    start_column + round(max(progress_fractions) * (goal_column - start_column)),
                    start_row,
                ),
            }
            break
    yield {**progress, "done": True}


def _evaluate_failures(
    level: Level, policy: Policy, progress: SearchProgress
) -> Generator[SearchProgress, None, list[float] | None]:
    """Return the progress of each evaluation episode, or None if any clears `level`."""
    progress_fractions = []
    for sticky in _PROTOCOL.sticky_probabilities:
        episodes = [EpisodeSpec(level, sticky, index) for index in range(_PROTOCOL.episodes)]
        runner = EpisodeRunner(GAME, policy, episodes, _PROTOCOL.seed)
        while not runner.finished:
            runner.advance(STEPS_PER_YIELD)
            yield progress
        outcomes = list(map(runner.get_result, episodes))
        if any(outcome.cleared for outcome in outcomes):
            return None
        progress_fractions += [outcome.progress for outcome in outcomes]
    return progress_fractions


def _is_clearable(level: Level, progress: SearchProgress) -> Generator[SearchProgress, None, bool]:
    search = Search(level, _STATES_PER_COLUMN * min(level.width, 500))
    while search.advance(STEPS_PER_YIELD) == SEARCHING:
        yield progress
    return search.actions is not None
