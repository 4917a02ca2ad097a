import pytest

from bench.studies.contest import collect_episode_scores, compute_score
from lab.formats.model_files import read_model_bytes
from lab.games.catalogue import GAMES


@pytest.mark.parametrize(
    ("progress", "cleared", "decisions", "expected"),
    [(0.5, False, 90, 4500), (1, True, 0, 10_000), (1, True, 450, 9900), (1, True, 4500, 9000)],
)
def test_score_rewards_progress_and_fast_clear(progress, cleared, decisions, expected):
    assert compute_score(progress, cleared, decisions) == pytest.approx(expected)


def test_training_episodes_are_scored():
    level = GAMES["skyline"].campaign()[0]
    untrained_scores, trained_scores = (
        collect_episode_scores(level, parent, decisions=2048, environments=4)
        for parent in (None, read_model_bytes("trap-ppo"))
    )
    assert len(untrained_scores) > 4
    assert 0 <= min(untrained_scores) < 9000 < max(trained_scores) < 10_000
