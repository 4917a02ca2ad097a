import pytest

from lab.errors import LabError
from lab.formats.demo import read_demo
from lab.formats.model_types import read_model
from lab.formats.sequence import get_movement_actions
from lab.games.catalogue import GAMES
from lab.learners.baselines.jerk.algorithm import StoredSequence
from lab.learners.baselines.jerk.config import JerkSettings
from lab.learners.baselines.jerk.episode import JerkEpisode
from lab.training.config import resolve_run_settings
from lab.training.run_directory import RunDirectory
from lab.training.trainer import Trainer
from tests.examples import make_example_game
from tests.training_runs import train_to_end


def play_episode(game, episode, rewards, jump_starts=(), **settings):
    jerk_settings, movement_actions = JerkSettings(**settings), get_movement_actions(game, "JERK")
    for step, reward in enumerate(rewards):
        episode.record_step(
            episode.choose_action(
                jerk_settings, movement_actions, 0.09 if step in jump_starts else 0.1
            ),
            reward,
        )
    return episode.actions


def make_run(**settings):
    return Trainer(resolve_run_settings({"learner": "jerk"} | settings))


def test_episode_backtracks_once_after_segment_without_gain(game):
    actions = play_episode(game, JerkEpisode(), [1] * 100 + [0] * 200, jump_starts=(10, 12, 205))
    right_actions, left_actions = [2] * 10 + [5] * 4 + [2] * 186, [1] * 5 + [4] * 4 + [1] * 61
    assert actions == right_actions + left_actions + [2] * 30


@pytest.mark.parametrize(
    ("fallback_mode", "expected"), [("wait", [0, 0]), ("hold-right", [2, 2]), ("explore", [2, 5])]
)
def test_fallback_mode_sets_actions_after_replay(game, fallback_mode, expected):
    actions = play_episode(
        game, JerkEpisode(1, b"\6\3"), [1] * 4, jump_starts=(3,), afterwards=fallback_mode
    )
    assert actions == [6, 3, *expected]


def test_model_is_peak_prefix_with_best_mean_return(game):
    jerk = make_run().learner
    for rewards in ([1, 1, 1, -2, 1], [2, 0.5, -1]):
        episode = JerkEpisode()
        play_episode(game, episode, rewards)
        jerk._record_episode(episode, False)
    assert list(jerk.sequences.values()) == [
        StoredSequence(b"\2\2\2", 3),
        StoredSequence(b"\2\2", 2.5),
    ]
    assert len(jerk.model().actions) == 3
    low_return_replay = JerkEpisode(1, b"\2\2\2")
    play_episode(game, low_return_replay, [1, -2])
    jerk._record_episode(low_return_replay, False)
    assert (jerk.sequences[1].mean_return, len(jerk.model().actions)) == (1, 2)


def test_replay_probability_is_bias_plus_budget_fraction():
    run = make_run(decisions=1000)
    run.learner.sequences[1], run.envs.decisions = StoredSequence(b"\2", 1), 400
    replay_count = sum(run.learner._start_episode(0).replays is not None for _ in range(2000))
    assert replay_count / 2000 == pytest.approx(0.65, abs=0.04)


def test_clears_are_saved_as_scripted_demos_of_pinned_level(game, tmp_path):
    run = make_run(decisions=60_000)
    train_to_end(run)
    RunDirectory(tmp_path, run)
    demos = [read_demo(path.read_bytes()) for path in tmp_path.glob("demos/*.json")]
    assert {(demo.source, demo.level.name) for demo in demos} == {("scripted", "district-01")}
    assert read_model(run.serialise_actor()).seen_levels.fingerprints.keys() == {
        game.campaign()[0].digest
    }


def test_game_without_jump_action_is_supported():
    game = make_example_game()
    with GAMES.register_temporarily(game):
        run = Trainer(
            resolve_run_settings({"learner": "jerk", "game": game.name, "decisions": 200})
        )
        run.advance(200)
        assert 0 < len(read_model(run.serialise_actor()).actions) <= 8


def test_game_without_movement_actions_is_rejected():
    with pytest.raises(LabError, match=r"JERK needs actions that flappy lacks: .*right"):
        make_run(game="flappy")
