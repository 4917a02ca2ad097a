"""The goals of the Code view's exercises. `make verify` trains the long ones in full."""

import json

import pytest

from bench.verify.exercises import (
    EXERCISES,
    attempt_exercise,
    read_exercise,
    run_exercise,
    train_to_verdict,
)
from lab.apps.worker.code import UserCode
from lab.apps.worker.exercise_goals import check_goal
from lab.training.checkpoints import read_record

pytestmark = pytest.mark.usefixtures("short_final_evaluation")

TINY_SETTINGS = "decisions=256 environments=4 horizon=16 minibatch=64 levels=5 validation_levels=2"


def relax_threshold(name, settings=TINY_SETTINGS):
    """Return the exercise with a short run and no threshold, so only its conditions can fail."""
    goal = EXERCISES[name]["goal"]
    goal = {key: value for key, value in goal.items() if key not in ("min_value", "max_value")}
    return EXERCISES[name] | {"goal": goal, "settings": settings}


def probe_source(name, source):
    exercise = EXERCISES[name]
    with UserCode() as user_code:
        plan = user_code.load_code("mine.py", source, exercise["game"], "")
        return user_code.probe_hooks(plan["game"], exercise["goal"])


def test_solution_meets_goal_and_starting_code_does_not():
    """`make verify ARGS=exercises` checks the exercises that train, on three seeds."""
    assert not attempt_exercise(EXERCISES["by-hand"], False)["is_met"]
    assert attempt_exercise(EXERCISES["by-hand"], True)["is_met"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("speed", "a change to reward"), ("clip", "without clipping")],
)
def test_conditions_accept_solution_and_reject_starting_code(name, expected):
    exercise = relax_threshold(name)
    assert attempt_exercise(exercise, True)["is_met"]
    result = run_exercise(exercise, f"# A comment is no change.\n{read_exercise(exercise, False)}")
    assert not result["is_met"] and expected in result["message"]


@pytest.mark.parametrize("name", [name for name in EXERCISES if name != "by-hand"])
def test_early_stop_misses_goal(name):
    result = attempt_exercise(
        relax_threshold(name, EXERCISES[name]["settings"]), True, stop_after=1
    )
    assert not result["is_met"] and "finished training run" in result["message"]


@pytest.mark.parametrize(
    ("name", "source", "settings", "expected"),
    [
        ("by-hand", None, "difficulty=0 wide=100 sticky=0", "exercise's evaluation settings"),
        ("by-hand", None, "wide=10 sticky=0", "exercise's evaluation settings"),
        ("sparse", "", "game=gym:CartPole-v1", "The goal requires the game flappy"),
        ("hide", "def observe(observation): return observation", "", "uses 4 of the features"),
        ("hide", "", "", "uses your observe"),
        ("hide", None, "hooks=none", "uses your observe"),
        ("hide", "def policy(observation): return 0", "wide=0", "a finished training run"),
        ("hide", read_exercise(EXERCISES["hide"], False), "frames=2", "a change to observe"),
        ("gridworld", read_exercise(EXERCISES["gridworld"], False), "", "earned no reward"),
        (
            "gridworld",
            read_exercise(EXERCISES["gridworld"], False).replace("reward = 0.0", "reward = -1.0"),
            "",
            "a change to MAP",
        ),
    ],
    ids=range(10),
)
def test_shortcut_misses_goal(name, source, settings, expected):
    exercise = relax_threshold(
        name, EXERCISES[name]["settings"] if name == "by-hand" else TINY_SETTINGS
    )
    result = run_exercise(
        exercise, read_exercise(exercise, True) if source is None else source, settings
    )
    assert not result["is_met"] and expected in result["message"]


def test_collapse_counts_only_with_settings_of_exercise():
    exercise = relax_threshold("clip") | {"text": ""}
    with UserCode() as user_code:
        plan = user_code.load_code(
            "mine.py", read_exercise(exercise, True), "skyline", f"{TINY_SETTINGS} seed=7"
        )
        report, checkpoint = train_to_verdict(plan["overrides"])
        probe_result = user_code.probe_hooks("skyline", exercise["goal"])

    def check_against(settings, **goal):
        changed_exercise = exercise | {
            "settings": f"{TINY_SETTINGS} {settings}",
            "goal": exercise["goal"] | goal,
        }
        return check_goal(
            changed_exercise, json.loads(report), read_record(checkpoint), probe_result
        )

    assert check_against("")["is_met"]
    assert "decisions=100000" in check_against("decisions=100000")["message"]
    assert "learning_rate=0.018" in check_against("learning_rate=0.018")["message"]
    assert check_against("decisions=100000", fixed_settings=False)["is_met"]
    assert "difficulty=0.9" in check_against("difficulty=0.9", fixed_settings=False)["message"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x[2:]", 2),
        ("[0, 0, x[2], x[3]]", 2),
        ("[x[0] + x[2], x[1] + x[3]]", 4),
        ("[x[2] + x[3] > 0, x[1] > 0]", 3),
        ("[x[2], history.append(x[2]) or history[-2]]", 1),
    ],
)
def test_probe_counts_features_that_influence_observation(expression, expected):
    source = f"history = [0]\ndef observe(x): return {expression}"
    assert probe_source("hide", source)["observed_feature_count"] == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-b.ratio * b.advantages", True),
        ("-np.mean(np.minimum(b.ratio * b.advantages, b.ratio * b.advantages))", True),
        ("-np.clip(b.ratio, 0.1, 5) * b.advantages", False),
        ("-np.minimum(b.ratio, 1.2) * b.advantages", False),
        ("b.ratio * b.advantages", False),
        ("-1e-9 * b.ratio * b.advantages", False),
    ],
)
def test_probe_recognises_unclipped_surrogate(expression, expected):
    source = f"import autograd.numpy as np\ndef policy_loss(b): return {expression}"
    assert probe_source("clip", source)["is_loss_unclipped"] is expected
