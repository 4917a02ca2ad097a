from itertools import pairwise

import numpy as np
import pytest

from lab.formats.model import write_model
from lab.formats.model_types import read_model
from lab.games.seen_levels import SeenLevels
from lab.training.history import MAX_SNAPSHOTS, History


def make_history(actor, score_count):
    history = History()
    for decisions in range(1, score_count + 1):
        result = {"kind": "held-out", "iteration": 1, "decisions": decisions, "progress": 0}
        history.add_score(
            actor, result | {"clears": 0, "episodes": 1, "exposure": "unseen"}, SeenLevels()
        )
    return history


@pytest.mark.parametrize("score_count", [9, 20, 77, 500])
def test_snapshots_are_bounded_and_evenly_spaced(random_actor, score_count):
    actor = random_actor(
        hidden=(2,), seen_levels=SeenLevels(legacy_digests=frozenset({"0123456789ab"}))
    )
    snapshots = History.restore(make_history(write_model(actor), score_count).save()).snapshots
    decision_counts = [snapshot["decisions"] for snapshot in snapshots]
    assert (len(decision_counts), decision_counts[0], decision_counts[-1]) == (
        MAX_SNAPSHOTS,
        1,
        score_count,
    )
    assert max(after - before for before, after in pairwise(decision_counts)) <= score_count / 3
    snapshot_actor = read_model(snapshots[0]["actor"])
    assert snapshot_actor.seen_levels is None
    assert np.array_equal(snapshot_actor.layers[0][0], actor.layers[0][0])


def test_large_actors_have_fewer_snapshots(random_actor):
    history = make_history(write_model(random_actor(hidden=(512,))), 6)
    assert [snapshot["decisions"] for snapshot in history.snapshots] == [1, 6]
