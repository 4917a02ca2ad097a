import json
from collections import Counter
from random import Random
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

from lab.envs.level_samplers import (
    CurriculumSampler,
    LevelSample,
    LevelSampler,
    PrioritisedLevelSampler,
)
from lab.envs.training_levels import LEVEL_SAMPLERS, LevelSettings, TrainingLevels
from lab.envs.vector_env import EpisodeSettings, VectorEnv
from lab.games.catalogue import GAMES


def make_sampler(sampler_class, difficulties):
    levels = MagicMock(
        get_sample=lambda index: LevelSample(None, index), list_difficulties=lambda: difficulties
    )
    levels.shard_index, levels.shard_count = 0, 1
    levels.__len__.return_value = len(difficulties)
    return sampler_class(levels)


def record_episodes(sampler, episode_count, is_cleared):
    level_ids = []
    for _ in range(episode_count):
        sample = sampler.deserialise_sample(sampler.serialise_sample(sampler.sample()))
        sampler.record_outcome(sample, SimpleNamespace(cleared=is_cleared(sample.id)))
        level_ids.append(sample.id)
    return level_ids


def test_round_robin_ignores_results():
    sampler = make_sampler(LevelSampler, [0.9, 0.1, 0.5])
    assert record_episodes(sampler, 7, lambda index: index == 1) == [0, 1, 2, 0, 1, 2, 0]


def test_curriculum_expands_on_clears_and_shrinks_on_failures():
    sampler = make_sampler(CurriculumSampler, [1 - index / 100 for index in range(100)])
    assert set(record_episodes(sampler, 300, lambda _: False)) == set(range(95, 100))
    record_episodes(sampler, 1000, lambda _: True)
    sample_counts = Counter(record_episodes(sampler, 2000, lambda _: True))
    assert set(sample_counts) == set(range(100))
    assert max(sample_counts.values()) - min(sample_counts.values()) <= 4
    record_episodes(sampler, 2000, lambda _: False)
    assert min(record_episodes(sampler, 100, lambda _: False)) >= 49


def test_replay_frequency_is_inverse_to_clear_rate():
    rng, clear_rates = Random(0), [1, 0.5, 0.25, 1]
    sampler = make_sampler(PrioritisedLevelSampler, clear_rates)
    sample_counts = Counter(
        record_episodes(sampler, 20_000, lambda index: rng.random() < clear_rates[index])
    )
    assert [sample_counts[index] / sample_counts[0] for index in range(4)] == pytest.approx(
        [1, 2, 4, 1], 0.06
    )


def test_impossible_levels_do_not_starve_new_levels():
    sampler = make_sampler(PrioritisedLevelSampler, [0.5] * 5000)
    assert set(record_episodes(sampler, 20_000, lambda _: False)) == set(range(5000))
    assert len(sampler.save()["failed"]) <= PrioritisedLevelSampler.QUEUE_CAPACITY


@pytest.mark.parametrize(
    "sampler_name", [sampler_name for sampler_name in LEVEL_SAMPLERS if sampler_name != "evolve"]
)
def test_restored_sampler_continues_identically(sampler_name):
    difficulties = [Random(index).random() for index in range(300)]
    sampler, restored = (make_sampler(LEVEL_SAMPLERS[sampler_name], difficulties) for _ in range(2))
    record_episodes(sampler, 501, lambda index: index % 3)
    restored.restore(json.loads(json.dumps(sampler.save())))
    assert record_episodes(restored, 500, lambda index: index % 2) == record_episodes(
        sampler, 500, lambda index: index % 2
    )


def test_vector_env_reports_failures_to_sampler():
    def count_seen_levels(sampler_name):
        game = GAMES["skyline"]
        levels = TrainingLevels(game, LevelSettings(districts=0, levels=100, order=sampler_name))
        settings = EpisodeSettings(environments=3, patience=1, pin=True)
        envs = VectorEnv(game, levels, settings, "", np.random.default_rng(0))
        for _ in range(20):  # waiting fails an episode at every step
            envs.step(np.zeros(3, np.intp))
        return sum(map(len, envs.seen_levels.generated[levels.series].get_ranges()))

    assert (count_seen_levels("round-robin"), count_seen_levels("replay")) == (42, 12)
