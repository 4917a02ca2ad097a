"""Tests of the files and policies of models other than actors."""

from collections import Counter
from random import Random

import numpy as np
import pytest

from lab.errors import LabError
from lab.evaluation.episodes import EpisodeSpec, run_episodes
from lab.evaluation.policies import make_policy
from lab.formats.model import write_model
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model
from lab.formats.neat import NeatNetwork
from lab.formats.safetensors import read_tensors, write_tensors
from lab.formats.sequence import ActionSequence


def get_first_actions(model, action_count, sampled=False):
    policy, blank_observation = make_policy(read_model(model), sampled), bytes(188)
    policy.start_episode(3, Random(0))
    return [policy.act([3], [blank_observation])[0] for _ in range(action_count)]


def run_shipped_model(game, model_name, episodes):
    return run_episodes(game, make_policy(read_model(read_model_bytes(model_name))), episodes)


def test_open_loop_baselines_choose_expected_actions():
    assert get_first_actions(read_model_bytes("hold-right"), 3) == [2, 2, 2]
    action_counts = Counter(get_first_actions(read_model_bytes("random"), 4000))
    assert [action_counts[action] for action in range(8)] == pytest.approx([500] * 8, rel=0.2)


@pytest.mark.parametrize(
    ("fallback_mode", "expected"), [("wait", 0), ("hold-right", 2), ("explore", 5)]
)
def test_sequence_plays_actions_then_fallback(game, fallback_mode, expected):
    sequence = ActionSequence(game, b"\7\1", fallback_mode, 1.0, 2)
    assert get_first_actions(write_model(sequence), 5) == [7, 1, expected, expected, expected]


def test_neat_sampling_follows_softmax(game):
    empty_array = np.zeros(0)
    model = write_model(
        NeatNetwork(game, np.log([1, 3, *[1e-9] * 6]), empty_array, empty_array, empty_array)
    )
    assert set(get_first_actions(model, 50)) == {1}
    assert np.mean(get_first_actions(model, 2000, sampled=True)) == pytest.approx(0.75, abs=0.04)


def test_heuristic_clears_levels_independently_of_batch(game):
    episodes = [
        EpisodeSpec(game.generate("validation", seed, 0.5, "rooftops")) for seed in range(6)
    ]
    batched_results = run_shipped_model(game, "heuristic", episodes)
    assert sum(result.flawless for result in batched_results) >= 5
    assert run_shipped_model(game, "heuristic", episodes[3:4]) == batched_results[3:4]


@pytest.mark.parametrize("model_name", ["trap-neat", "trap-jerk", "trap-ppo"])
def test_trap_model_has_seen_and_clears_first_district(game, model_name):
    district = game.campaign()[0]
    assert read_model(read_model_bytes(model_name)).seen_levels.legacy_digests == {district.digest}
    assert run_shipped_model(game, model_name, [EpisodeSpec(district)])[0].cleared


@pytest.mark.parametrize(
    ("model_name", "key", "corrupt_value", "cause"),
    [
        ("random", "script", lambda _: "os.system", "not one of random"),
        ("heuristic", "game", lambda _: "flappy", "cannot play flappy"),
        ("hold-right", "game", lambda _: "flappy", "flappy lacks"),
        ("trap-jerk", "actions", lambda actions: actions + 8, "bytes below 8"),
        ("trap-jerk", "afterwards", lambda _: "dance", "afterwards must be"),
        ("trap-jerk", "jump_chance", lambda probability: probability * np.nan, "from 0 to 1"),
        ("trap-neat", "sources", lambda sources: sources + 5000, "is not feed-forward"),
        ("trap-neat", "targets", lambda targets: targets - 5000, "does not exist"),
        ("trap-neat", "weights", lambda weights: weights[1:], "a source and a target"),
        ("trap-neat", "weights", lambda weights: weights * np.nan, "not finite"),
        ("trap-neat", "biases", lambda biases: biases[None], "four vectors"),
        ("trap-neat", "biases", lambda biases: biases.repeat(5000), "limit"),
    ],
)
def test_invalid_model_error_names_cause(model_name, key, corrupt_value, cause):
    tensors, metadata = read_tensors(read_model_bytes(model_name), model_name)
    container = tensors if key in tensors else metadata
    container[key] = corrupt_value(container[key])
    with pytest.raises(LabError, match=cause):
        read_model(write_tensors(tensors, metadata))
