import json
import subprocess
import sys
from random import Random

import numpy as np
import pytest

from lab.apps.worker.play import Play
from lab.errors import LabError
from lab.evaluation.policies import ActorPolicy
from lab.formats.actor import Actor
from lab.formats.demo import MAX_TICKS, read_demo
from lab.formats.model import write_model
from lab.games.catalogue import GAMES
from lab.games.interface import Limits
from lab.games.replay import record_trajectory
from lab.games.skyline.campaign import campaign
from lab.games.skyline.generator import generate
from lab.games.skyline.playthrough import expand_nibbles

GAME = GAMES["skyline"]
FLAT_LEVEL = {"text": "S......G\n########\n", "name": "flat"}
RIGHT_INPUT = b"\x02"


def get_pose(last_tick):
    fields = last_tick["fields"]
    return dict(zip(fields, last_tick["values"][len(fields) :], strict=True))


def open_play(choice, actor=None):
    play_service = Play()
    play_service.open_level(choice)
    if actor:
        play_service.set_model(write_model(actor))
    return play_service


def make_rightward_actor():
    return Actor(GAME, [(np.zeros((8, 443)), np.eye(8)[2])])


def make_random_actor(frames=1):
    weight = np.random.default_rng(0).normal(size=(8, 443 * frames)).astype(np.float32)
    return Actor(GAME, [(weight, 6 * np.eye(8, dtype=np.float32)[5])], frames=frames)


def get_agent_inputs(actor, level, decision_count):
    """Return the inputs that the evaluator's environment and policy would play."""
    policy, environment = ActorPolicy(actor), GAME.environment(Limits(999, 999, 999))
    policy.start_episode(0, Random(0))
    observation, nibbles = environment.reset(level), []
    for _ in range(decision_count):
        (action,) = policy.act([0], [observation])
        nibbles.append(GAME.nibbles[action])
        observation = environment.step(action)[0]
    return expand_nibbles(level, nibbles)


def test_play_imports_no_heavy_modules():
    script = """
import sys
from lab.apps.worker.play import Play
play = Play()
play.list_districts(), play.open_level({"district": "district-01"}), play.advance(b"\\x02")
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "lab.games.skyline.physics" in modules
    assert not {"numpy", "json", "lab.formats", "lab.games.skyline.generator"} & set(modules)


def test_demo_ends_on_completing_tick():
    play_service = open_play(FLAT_LEVEL)
    frame = play_service.advance(RIGHT_INPUT * 200)
    assert frame["cleared"] == "player"
    assert "cleared" not in play_service.advance(RIGHT_INPUT)
    play_service.restart_level()
    demo = read_demo(play_service.export_demo())
    assert (demo.inputs, demo.source) == (RIGHT_INPUT * get_pose(frame["runner"])["t"], "player")


def test_unfinished_attempt_has_no_demo():
    play_service = open_play(FLAT_LEVEL)
    play_service.advance(RIGHT_INPUT * 10)
    with pytest.raises(LabError, match="No attempt has reached the goal"):
        play_service.export_demo()


def test_demo_over_tick_limit_is_rejected():
    play_service = open_play(FLAT_LEVEL)
    play_service.advance(bytes(MAX_TICKS) + RIGHT_INPUT * 200)
    with pytest.raises(LabError, match=f"the limit is {MAX_TICKS:,}"):
        play_service.export_demo()


@pytest.mark.parametrize(("player_ticks", "source"), [(0, "model"), (1, "assisted")])
def test_demo_records_its_source(player_ticks, source):
    play_service = open_play(FLAT_LEVEL, make_rightward_actor())
    play_service.advance(RIGHT_INPUT * player_ticks)
    assert play_service.advance(bytes(200), True)["cleared"] == source
    assert read_demo(play_service.export_demo()).source == source
    play_service.restart_level()
    assert play_service.advance(RIGHT_INPUT * 200, False, True)["cleared"] == "player"


def test_takeover_starts_at_decision_and_ends_immediately():
    play_service = open_play(FLAT_LEVEL, make_rightward_actor())
    play_service.advance(b"\x01")
    assert [play_service.advance(b"\x08", True)["nibble"] for _ in range(5)] == [1, 1, 1, 2, 2]
    assert play_service.advance(b"\x04")["nibble"] == 4


@pytest.mark.parametrize("frames", [1, 3])
def test_takeover_inputs_match_evaluation(frames):
    actor = make_random_actor(frames)
    expected_inputs = get_agent_inputs(actor, campaign()[1], 150)
    assert len(set(expected_inputs)) > 2
    play_service = open_play({"district": "district-02"}, actor)
    assert (
        bytes(play_service.advance(b"\0", True)["nibble"] for _ in expected_inputs)
        == expected_inputs
    )


def test_late_ghost_catches_up():
    level, actor = campaign()[0], make_random_actor()
    play_service = open_play({"district": level.name}, actor)
    play_service.advance(bytes(200))
    ghosts = [play_service.advance(b"\0", False, True)["ghost"] for _ in range(10)]
    assert ghosts[0] is None
    expected_trajectory = record_trajectory(
        GAME.playthrough(level), get_agent_inputs(actor, level, 100)[:210]
    )
    assert list(get_pose(ghosts[-1]).values()) == list(
        expected_trajectory["values"][-len(expected_trajectory["fields"]) :]
    )


def test_generated_levels_are_training_levels():
    choice = {"seed": 7, "difficulty": 1, "style": "mixed", "split": "held-out"}
    assert Play().open_level(choice)["scene"]["id"] == generate("training", 7, 1, "mixed").digest


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"district": "district-99"}, "no district 'district-99'"),
        ({"seed": float("nan"), "difficulty": 0, "style": "mixed"}, "whole number"),
        ({"seed": 1, "difficulty": float("nan"), "style": "mixed"}, "between 0 and 1"),
        ({"seed": 1, "difficulty": 0, "style": "moon"}, "no style 'moon'"),
        ({"text": "S..\n###", "name": "mine"}, "exactly one goal"),
    ],
)
def test_invalid_choice_leaves_attempt_running(choice, cause):
    play_service = open_play(FLAT_LEVEL)
    play_service.advance(RIGHT_INPUT * 5)
    with pytest.raises(LabError, match=cause):
        play_service.open_level(choice)
    assert get_pose(play_service.advance(RIGHT_INPUT)["runner"])["t"] == 6


def test_demo_is_verified_before_replay():
    play_service = open_play(FLAT_LEVEL)
    play_service.advance(RIGHT_INPUT * 200)
    assert play_service.replay_demo(play_service.export_demo())["trajectory"]["values"][-1] == 1
    with pytest.raises(LabError, match=r"old\.json is of engine version 0"):
        play_service.replay_demo(
            json.dumps(json.loads(play_service.export_demo()) | {"engine_version": 0}).encode(),
            "old.json",
        )
