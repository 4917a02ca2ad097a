import numpy as np
import pytest

from lab.envs.training_levels import LevelSettings, TrainingLevels
from lab.envs.vector_env import EpisodeSettings, VectorEnv
from lab.errors import LabError
from lab.games.skyline.playthrough import Playthrough, expand_nibbles
from lab.games.skyline.solver import solve
from lab.training.recorder import EpisodeRecorder


def make_envs(game, pinned="", **settings):
    """Return a VectorEnv whose environment 0 is an EpisodeRecorder."""
    levels = TrainingLevels(game, LevelSettings(districts=2, levels=3))
    episode_settings = EpisodeSettings(**{"environments": 4, "patience": 2, "pin": True} | settings)
    recorder = EpisodeRecorder(game.environment(episode_settings.get_limits(game)), lambda: 0)
    return VectorEnv(
        game, levels, episode_settings, pinned, np.random.default_rng(0), first_env=recorder
    )


def test_first_env_stays_pinned_while_others_cycle(game):
    envs = make_envs(game, "district-02")
    assert envs.save()["level_of"] == [1, 0, 1, 2]
    for _ in range(2):
        step = envs.step(np.zeros(4, int))
    assert step.done_indices == [0, 1, 2, 3]
    assert envs.save()["level_of"] == [1, 3, 4, 0]
    assert envs.seen_levels.fingerprints.keys() == {level.digest for level in game.campaign()[:2]}
    assert envs.seen_levels.generated[envs.levels.series].get_ranges() == [range(3)]


@pytest.mark.parametrize("level_name", ["held-out-0", "training-3", "district-03"])
def test_only_training_level_can_be_pinned(game, level_name):
    with pytest.raises(LabError, match="must be a training level"):
        make_envs(game).request_pin(level_name)


def test_clear_rate_counts_only_episodes_from_level_start(game):
    envs, start_indices, level_start_count = (
        make_envs(game, "training-0", environments=1, patience=1),
        [],
        0,
    )
    for _ in range(60):
        envs.step(np.zeros(1, int))
        start_indices.append(envs.environments[0].last_episode.start)
        level_start_count += start_indices[-1] == 0
    assert set(start_indices) == set(range(envs.levels[2].starts)) != {0}
    assert len(envs.recent.save()["clear_rate"]) == level_start_count


def test_recording_contains_executed_sticky_actions(game):
    envs, rng = make_envs(game, patience=500, lives=50, sticky=0.5), np.random.default_rng(1)
    chosen_actions = rng.integers(0, 8, (40, 4))
    for actions in chosen_actions:
        envs.step(actions)
    level, start, actions, *_ = envs.environments[0].get_current_episode()
    assert actions[0] == chosen_actions[0, 0]
    assert 10 < sum(np.array(list(actions)) != chosen_actions[:, 0]) < 30
    playthrough = Playthrough(level, start)
    for nibble in expand_nibbles(level, [game.nibbles[action] for action in actions], start):
        playthrough.tick(nibble)
    assert playthrough.observe() == envs.observations[0]


def test_shaping_changes_rewards_but_not_reported_return(game):
    shaping_settings = {"reward_weights": "death=3, time=0", "action_bonus": "right=0.01,jump=-0.5"}
    plain_envs, shaped_envs = (
        make_envs(game, "training-0", patience=50, **overrides)
        for overrides in ({}, shaping_settings)
    )
    death_count = 0
    for actions in np.random.default_rng(0).choice([0, 2, 5], (300, 4)):
        step, shaped_step = (
            plain_envs.step_without_reset(actions),
            shaped_envs.step_without_reset(actions),
        )
        env_deaths = np.array([environment.deaths for environment in plain_envs.environments])
        bonus = np.select([actions == 2, actions == 5], [0.01, -0.49])
        np.testing.assert_allclose(
            shaped_step.rewards, step.rewards + 0.01 - 4 * env_deaths + bonus, atol=1e-9
        )
        death_count += env_deaths.sum()
        for env_index in step.done_indices:
            plain_envs.reset_env(env_index)
            shaped_envs.reset_env(env_index)
    assert death_count > 3
    assert shaped_envs.recent.metrics() == plain_envs.recent.metrics()


def test_action_bonus_depends_on_death_count(game):
    life_settings = {"lives": 4, "patience": 500}
    bonus_settings = {"action_bonus": ";jump=0.25;right=-1"}
    plain_envs, shaped_envs = (
        make_envs(game, "training-0", **life_settings, **overrides)
        for overrides in ({}, bonus_settings)
    )
    death_counts = set()
    for actions in np.random.default_rng(0).choice([2, 3, 5], (600, 4)):
        step, shaped_step = (
            plain_envs.step_without_reset(actions),
            shaped_envs.step_without_reset(actions),
        )
        for env_index, action in enumerate(actions):
            death_counts.add(death_count := plain_envs.environments[env_index].deaths)
            expected = [0, 0.25 * (action != 2), -1.0 * (action != 3)][min(death_count, 2)]
            assert shaped_step.rewards[env_index] == pytest.approx(
                step.rewards[env_index] + expected
            )
        for env_index in step.done_indices:
            plain_envs.reset_env(env_index)
            shaped_envs.reset_env(env_index)
    assert death_counts >= {0, 1, 2, 3}


def test_reward_terms_sum_to_reward(game, solved_demos):
    environment, level = game.environment(game.limits), solved_demos[2].level
    for actions in (solve(level), [2] * 200):
        environment.reset(level)
        for action in actions:
            previous_total = sum(environment.reward_totals())
            _, reward, status = environment.step(action)
            assert reward == pytest.approx(sum(environment.reward_totals()) - previous_total)
            if status:
                break


@pytest.mark.parametrize("text", ["speed=1", "death", "death=much", "death=nan"])
def test_invalid_reward_weights_are_rejected(game, text):
    with pytest.raises(LabError, match="reward_weights"):
        make_envs(game, reward_weights=text)


def test_step_can_advance_subset_of_envs(game):
    envs = make_envs(game, patience=50)
    old_observations = list(envs.observations)
    envs.step_without_reset(np.array([2, 2]), [1, 3])
    changed_mask = [
        old != new for old, new in zip(old_observations, envs.observations, strict=True)
    ]
    assert changed_mask == [0, 1, 0, 1]
    assert (envs.decisions, envs.environments[0].get_current_episode().actions) == (2, b"")
