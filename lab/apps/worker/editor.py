"""The level editor's calls: validation, solving, and the search for levels that a model fails.

Long operations run in time slices. `start_analysis` and `start_search` run the first slice, and
`continue_analysis` and `continue_search` run the others.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TypedDict, cast

from lab.apps.worker.editor_checks import GAME, LevelAnalysis, analyse_level
from lab.apps.worker.editor_search import SearchProgress, search_failing_level
from lab.apps.worker.episodes import replay_actions
from lab.apps.worker.evaluation import run_time_slice
from lab.evaluation.contamination import classify_exposure
from lab.evaluation.report import Exposure
from lab.formats.identify import decode_level_text
from lab.formats.model_types import read_model
from lab.games.replay import Trajectory
from lab.games.skyline.level import MAX_COLUMNS, MAX_ROWS, LevelError, parse_level
from lab.games.skyline.playthrough import SkylineScene


class RunnerStartState(TypedDict):
    """A runner at a start position, which the editor uses as a rendering template."""

    scene: SkylineScene
    trajectory: Trajectory


class DistrictRows(TypedDict):
    title: str
    rows: list[str]


class LevelSize(TypedDict):
    columns: int
    rows: int


class EditorSetup(TypedDict):
    districts: list[DistrictRows]
    styles: tuple[str, ...]
    max_size: LevelSize
    standing: RunnerStartState


_read_model = lru_cache(maxsize=1)(read_model)


class Editor:
    def __init__(self) -> None:
        self._analysis: Iterator[LevelAnalysis] = iter(())
        self._search: Iterator[SearchProgress] = iter(())

    def get_setup(self) -> EditorSetup:
        return {
            "districts": [
                {"title": lesson.title, "rows": lesson.text.split()} for lesson in GAME.lessons()
            ],
            "styles": GAME.styles,
            "max_size": {"columns": MAX_COLUMNS, "rows": MAX_ROWS},
            "standing": cast(RunnerStartState, replay_actions(GAME.campaign()[0])),
        }

    def generate_level(self, seed: int, difficulty: float, style: str) -> list[str]:
        """Return the rows of a training level, which cannot contaminate a test level."""
        return GAME.practice(seed, difficulty, style).text.split()

    def read_level(self, file_bytes: bytes, name: str) -> list[str]:
        """Return the rows of a level file, even an invalid one, with "?" for unknown tiles."""
        try:
            text = parse_level(decode_level_text(file_bytes, name, GAME.name), name).text
        except LevelError as error:
            text = re.sub(r"[^.#=^SCGhv\n]", "?", error.text)
        return text.split()

    def start_analysis(self, rows: list[str], model: bytes | None) -> LevelAnalysis:
        self._analysis = analyse_level(rows, None if model is None else _read_model(model))
        return self.continue_analysis()

    def continue_analysis(self) -> LevelAnalysis:
        return run_time_slice(self._analysis)[-1]

    def get_exposure(self, rows: list[str], model: bytes) -> Exposure:
        """Return whether `model` has seen the level.

        This is a separate call because the first one for a model regenerates its training levels.
        """
        return classify_exposure(_read_model(model), parse_level("\n".join(rows)))

    def start_search(self, rows: list[str], model: bytes, seed: int) -> SearchProgress:
        """Start the search for a solvable level that `model` fails."""
        self._search = search_failing_level(rows, _read_model(model), seed)
        return self.continue_search()

    def continue_search(self) -> SearchProgress:
        return run_time_slice(self._search)[-1]
