"""The contract that every game must satisfy."""

import subprocess
import sys
from itertools import combinations
from random import Random

import numpy as np
import pytest

from lab.apps.worker.episodes import replay_actions
from lab.errors import LabError
from lab.games.catalogue import GAMES
from lab.games.interface import RUNNING, SPLITS, TERMINATED, TRUNCATED, Limits, require_playable
from lab.nn.inputs import dense_view
from tests.examples import make_example_game

TASKS = ["gym:CartPole-v1", "catch"]


@pytest.fixture(params=[*GAMES, *TASKS])
def game(request):
    return make_example_game() if request.param == "catch" else GAMES[request.param]


def make_level(game, seed=0, split="training"):
    return game.generate(split, seed, 0.5, "rooftops")


def run_random_episode(game, environment, level, seed=0, start=0):
    """Return the first observation, the actions and the result of each step."""
    rng, first_observation, actions, steps = Random(seed), environment.reset(level, start), [], []
    while not steps or steps[-1][2] == RUNNING:
        actions.append(rng.randrange(len(game.actions)))
        steps.append(environment.step(actions[-1]))
    return first_observation, actions, steps


def test_observations_match_layout_and_episodes_respect_limits(game):
    environment = game.environment(game.limits)
    for seed in range(3):
        first_observation, _, steps = run_random_episode(
            game, environment, make_level(game, seed), seed
        )
        observations = [first_observation, *(observation for observation, _, _ in steps)]
        assert {len(observation) for observation in observations} == {game.layout.compact_size}
        assert np.isfinite(dense_view(game.layout, b"".join(observations))).all()
        assert steps[-1][2] in (TERMINATED, TRUNCATED)
        assert environment.decisions == len(steps) <= game.limits.decisions
        assert environment.deaths <= game.limits.deaths
        assert 0 <= environment.progress <= 1


def test_reused_environment_equals_new_environment(game):
    reused_env, level = game.environment(game.limits), make_level(game)
    run_random_episode(game, reused_env, make_level(game, 1), 1)
    assert run_random_episode(game, reused_env, level) == run_random_episode(
        game, game.environment(game.limits), level
    )


def test_restored_environment_continues_identically(game):
    level, environment = make_level(game), game.environment(game.limits)
    _, actions, steps = run_random_episode(game, environment, level, start=level.starts - 1)
    midpoint = len(actions) // 2
    environment.reset(level, level.starts - 1)
    for action in actions[:midpoint]:
        environment.step(action)
    saved_state, restored_env = environment.save(), game.environment(game.limits)
    environment.step(actions[midpoint])
    assert all(isinstance(value, int) for value in saved_state)
    assert restored_env.restore(level, saved_state) == steps[midpoint - 1][0]
    assert [restored_env.step(action) for action in actions[midpoint:]] == steps[midpoint:]


def test_reward_equals_sum_of_terms(game):
    level, environment = make_level(game), game.environment(game.limits)
    _, actions, _ = run_random_episode(game, environment, level)
    environment.reset(level)
    assert len(environment.reward_totals()) == len(game.reward_terms)
    for action in actions:
        old_total, reward = sum(environment.reward_totals()), environment.step(action)[1]
        assert sum(environment.reward_totals()) - old_total == pytest.approx(reward, abs=1e-9)


def test_splits_are_disjoint_and_level_text_round_trips(game):
    levels = {split: [make_level(game, seed, split) for seed in range(20)] for split in SPLITS}
    for levels_a, levels_b in combinations(levels.values(), 2):
        assert not {level.digest for level in levels_a} & {level.digest for level in levels_b}
    for level in [*game.campaign(), levels["held-out"][3]]:
        parsed_level = game.parse_level("\ufeff" + level.text.replace("\n", "\r\n\r\n"), level.name)
        assert (parsed_level.text, parsed_level.digest, parsed_level.game) == (
            level.text,
            level.digest,
            game.name,
        )
    with pytest.raises(LabError, match="scribble"):
        game.parse_level("?", "scribble")
    with pytest.raises(LabError, match="seed"):
        make_level(game, -1)


@pytest.mark.parametrize("game", list(GAMES), indirect=True)
class TestPlayable:
    def test_playthrough_matches_environment(self, game):
        level, environment = make_level(game), game.environment(Limits(5, 300, 300))
        first_observation, actions, steps = run_random_episode(game, environment, level)
        playthrough, observations = game.playthrough(level), []
        for nibble in game.inputs_of(level, bytes(actions)):
            observations += [playthrough.observe()] * playthrough.at_decision
            playthrough.tick(nibble)
        assert [*observations, playthrough.observe()] == [
            first_observation,
            *(observation for observation, _, _ in steps),
        ]
        assert (playthrough.deaths, playthrough.completed) == (
            environment.deaths,
            environment.cleared,
        )

    def test_intent_recovers_action_from_its_buttons(self, game):
        button_mask = sum(bit for _, bit in game.buttons)
        for action, nibble in enumerate(game.nibbles):
            assert game.intent(game.inputs_of(make_level(game), bytes([action]))) == action
            assert nibble & button_mask == nibble

    def test_replay_has_one_pose_per_tick(self, game):
        level = make_level(game)
        replay, tick_count = replay_actions(level, b"\1\0\1"), len(game.inputs_of(level, b"\1\0\1"))
        assert replay["scene"]["game"] == game.name
        assert len(replay["trajectory"]["values"]) == (tick_count + 1) * len(
            replay["trajectory"]["fields"]
        )

    def test_lessons_match_scenes_and_exclude_held_out_levels(self, game):
        levels = [game.parse_level(lesson.text, lesson.name) for lesson in game.lessons()]
        assert [game.scene(level)["id"] for level in levels] == [
            lesson.id for lesson in game.lessons()
        ]
        levels += [game.practice(seed, 0.5, "rooftops") for seed in range(10)]
        held_out_digests = {make_level(game, seed, "held-out").digest for seed in range(10)}
        assert not held_out_digests & {level.digest for level in levels}

    def test_play_imports_neither_numpy_nor_other_games(self, game):
        script = f"""
import sys
from lab.apps.worker.play import Play
Play().open_level({{"game": "{game.name}", "district": "{game.lessons()[0].name}"}})
print(*sys.modules)
"""
        modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
        assert "numpy" not in modules
        assert [name for name in GAMES if f"lab.games.{name}" in modules] == [game.name]


def test_catalogue_adds_defaults_to_game_without_base_class():
    class PlainGame:
        name, state_fields = "plain", ("x",)

        def parse_level(self, text, name):
            return text, name

    with GAMES.register_temporarily(PlainGame()):
        game = GAMES["plain"]
        assert game is GAMES["plain"]
        assert (game.name, game.state_fields, game.bounds) == ("plain", ("x",), ())
        assert game.parse_stored_level("text", "name") == ("text", "name")


@pytest.mark.parametrize("game", TASKS, indirect=True)
def test_task_is_not_playable(game):
    with pytest.raises(LabError, match="no demo files"):
        require_playable(game)
