"""Shipped columns and several workers make an evaluation faster, and leave its result unchanged."""

from lab import api
from lab.evaluation import contamination
from lab.formats.model import FIRST_CHAMPIONS_SERIES
from lab.games.catalogue import GAMES
from lab.training import parallel_evaluation


def test_shipped_columns_equal_those_of_generated_levels():
    game, series = GAMES["skyline"], FIRST_CHAMPIONS_SERIES
    shipped_columns = contamination._load_shipped_columns(game, series)
    index = contamination._load_shipped_index(contamination.get_index_path(game, series))
    assert len(shipped_columns) == len(index)
    for seed in (*range(0, len(index), 2001), len(index) - 1):
        assert shipped_columns[seed] == series.generate_level(game, seed).columns


def test_two_workers_give_same_report_as_one(monkeypatch):
    monkeypatch.setattr(parallel_evaluation, "_MIN_EPISODES_PER_WORKER", 1)
    settings = {"wide": 5, "episodes": 1, "difficulty": 1}
    expected_report = api.evaluate("robust", **settings)
    assert expected_report["causes"]
    assert api.evaluate("robust", workers=2, **settings) == expected_report
