from collections import Counter
from random import Random
from types import SimpleNamespace

import pytest

from lab.envs import evolving_sampler
from lab.envs.training_levels import LevelSettings, TrainingLevels
from lab.errors import LabError
from lab.games.seen_levels import SeenLevels
from lab.games.skyline.edits import edit_level, join_levels, load_validation_levels
from lab.games.skyline.solver import solve
from lab.training.checkpoints import resume_run, save_run
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer
from tests.training_runs import train_to_end


def make_sampler(game):
    return TrainingLevels(game, LevelSettings(levels=20, order="evolve")).sampler


def record_episodes(sampler, episode_count, get_probability):
    rng, sample_counts = Random(0), Counter()
    for _ in range(episode_count):
        sample = sampler.sample()
        sample_counts[sample.id] += 1
        sampler.record_outcome(
            sample, SimpleNamespace(cleared=rng.random() < get_probability(sample.id))
        )
    return sample_counts


def test_edits_produce_all_tiles_tall_levels_and_deep_drops(game):
    rng, source_level = Random(0).random, game.generate("training", 0, 0.0, "rooftops")
    results = [edit_level(source_level, 8, rng, "edited", 44) for _ in range(200)]
    levels = [result.level for result in results if result]
    assert len(levels) > 190 and not set("=hv") & set(source_level.text)
    assert set("".join(level.text for level in levels)) >= set(".#=^hv")
    assert max(level.height for level in levels) > 28
    assert max(level.goal[1] - level.spawns[0][1] for level in levels) > 12
    for level in levels:
        rows = level.text.split()
        assert level.width <= 44
        assert all(rows[row + 1][column] in "#=" for column, row in (*level.spawns, level.goal))


def test_zero_edits_leave_level_unchanged(game):
    for level in game.campaign():
        assert edit_level(level, 0, Random(0).random, "same").level.text == level.text


def test_joined_level_aligns_each_goal_with_next_start(game):
    ascending_level = game.parse_level("....G\nS.C.#\n##=.#", "rising")
    descending_level = game.parse_level(".S..\n.#^.\n.##G\n####", "falling")
    assert join_levels([ascending_level, descending_level], "joined").text.split() == [
        "S....####^....",
        "###=.#####...G",
        "###..#########",
    ]


def test_long_levels_record_their_roots_and_no_wide_fingerprint(game):
    levels = TrainingLevels(game, LevelSettings(levels=20, order="evolve", long_levels=0.5))
    record_episodes(levels.sampler, 60, lambda _: 0.5)
    long_count = 0
    for _ in range(100):
        sample, seen = levels.sampler.sample(), SeenLevels()
        levels.sampler.mark_seen(sample, seen)
        if sample.id >= len(levels) and sample.level.width > 56:
            long_count += 1
            assert not sample.level.checkpoints and not seen.edited
            assert seen.generated or seen.fingerprints
    assert 25 < long_count < 60


def test_validation_levels_are_distinct_and_clearable():
    levels = load_validation_levels()
    assert len({level.digest for level in levels}) == 300
    assert all(solve(level, 4000) for level in levels[::30])


def test_pool_contains_only_levels_with_mixed_outcomes(game, monkeypatch):
    monkeypatch.setattr(evolving_sampler, "POOL_CAPACITY", 40)
    sampler = make_sampler(game)
    sample_counts = record_episodes(sampler, 2500, lambda level_id: (0, 0.5, 1)[level_id % 3])
    assert 20 <= len(sampler.pool) <= 40
    assert {level_id % 3 for level_id in sampler.pool} == {1}
    assert max(level.generation for level in sampler.pool.values()) > 2
    evolved_counts = {
        level_id: count for level_id, count in sample_counts.items() if level_id >= 28
    }
    max_counts = [
        max(count for level_id, count in evolved_counts.items() if level_id % 3 == remainder)
        for remainder in range(3)
    ]
    assert (max_counts[0], max_counts[2]) == (4, 1) and max_counts[1] > 10


@pytest.mark.parametrize("probability", [0, 1])
def test_level_with_constant_outcome_is_evicted(game, monkeypatch, probability):
    monkeypatch.setattr(evolving_sampler, "POOL_CAPACITY", 20)
    sampler = make_sampler(game)
    record_episodes(sampler, 300, lambda _: 0.5)
    assert sampler.pool
    record_episodes(sampler, 1200, lambda _: probability)
    assert not sampler.pool


def test_run_resumes_exactly_and_records_evolved_levels(game):
    overrides = {"environments": 16, "horizon": 16, "levels": 10, "difficulty": 0, "patience": 8}
    settings = resolve_run_settings(
        overrides | {"order": "evolve", "long_levels": 0.1, "decisions": 12_000}
    )
    uninterrupted_run, resumed_run = Trainer(settings), Trainer(settings)
    train_to_end(uninterrupted_run)
    for step in range(10**6):
        resumed_run.advance(100)
        if resumed_run.stage == "finished":
            break
        if step % 120 == 0:
            resumed_run, _ = resume_run(save_run(resumed_run))
    assert resumed_run.serialise_actor() == uninterrupted_run.serialise_actor()
    pool = uninterrupted_run.envs.levels.sampler.pool
    assert pool and pool == resumed_run.envs.levels.sampler.pool
    edited_columns = uninterrupted_run.envs.seen_levels.edited
    assert all(
        game.parse_level(level.text, "").columns in edited_columns for level in pool.values()
    )


def test_game_without_edits_is_rejected():
    with pytest.raises(LabError, match="flappy cannot evolve"):
        Trainer(resolve_run_settings({"game": "flappy", "order": "evolve"}))
