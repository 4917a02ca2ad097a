"""Decides whether an attempt meets the goal of an exercise in the Code view. It runs no code."""

from collections.abc import Iterator
from typing import Final, Literal, NotRequired, TypedDict

from lab.apps.worker.code_command import parse_overrides
from lab.evaluation.report import Report, SuiteResult
from lab.evaluation.suites import build_evaluation_settings
from lab.games.catalogue import GAMES
from lab.games.source_analysis import dump_definitions
from lab.training.checkpoints import RunRecord
from lab.training.config import resolve_run_settings

_MIN_TEST_LEVELS: Final = 100
_LEVEL_SETTINGS: Final = ("difficulty", "style")
_UNCHECKED_SETTINGS: Final = ("seed", "label", "block")
"""These may differ even under `fixed_settings`. The page chooses `block` itself."""


class Goal(TypedDict):
    game: str
    measure: Literal["clears", "return"]
    min_value: NotRequired[float]
    max_value: NotRequired[float]
    hook: NotRequired[str]
    """The hook that the attempt must use. With `policy`, nothing is trained."""
    edited: NotRequired[str]
    """A top-level name whose definition must differ from the starting code's."""
    max_observed_features: NotRequired[int]
    unclipped_loss: NotRequired[bool]
    nonzero_reward: NotRequired[bool]
    fixed_settings: NotRequired[bool]
    """Whether the run must have all of the exercise's settings, except the seed."""


class ExerciseSpec(TypedDict):
    goal: Goal
    text: str
    """The starting code."""
    settings: str


class HookProbe(TypedDict):
    """The sandbox's measurements. Each is None if the goal does not need it, or has no hook."""

    observed_feature_count: int | None
    is_loss_unclipped: bool | None


class GoalResult(TypedDict):
    is_met: bool
    message: str


def check_goal(
    exercise: ExerciseSpec, report: Report, record: RunRecord | None, probe: HookProbe
) -> GoalResult:
    """Return whether the goal is met, with the measured value and the first unmet condition.

    `record` is None if no run was trained, or if it failed. The value is that of the largest
    held-out suite in `report`, without sticky actions.
    """
    goal = exercise["goal"]
    held_out_results = [
        result for result in report["results"] if result["suite"].startswith("held-out")
    ]
    if report["versions"]["game"] != goal["game"] or not held_out_results:
        return {"is_met": False, "message": f"The goal requires the game {goal['game']}."}
    result = max(held_out_results, key=lambda result: (result["levels"], -result["sticky"]))
    if goal["measure"] == "clears":
        measured_value = result["clears"] / max(result["episodes"], 1)
        message = f"It cleared {measured_value:.0%} of {result['levels']} test levels."
    else:
        measured_value = result.get("return", float("nan"))
        message = f"Its mean return is {measured_value:.4g}."
    if goal.get("hook") == "policy":
        violations = _find_policy_violations(exercise, report, result, record)
    else:
        violations = _find_run_violations(exercise, report, record, probe)
    if violation := next(violations, None):
        return {"is_met": False, "message": f"{message} {violation}"}
    is_met = (
        goal.get("min_value", measured_value)
        <= measured_value
        <= goal.get("max_value", measured_value)
    )
    return {"is_met": is_met, "message": message}


def _find_policy_violations(
    exercise: ExerciseSpec, report: Report, result: SuiteResult, record: RunRecord | None
) -> Iterator[str]:
    if record:
        yield "The goal requires a function named policy."
    game = GAMES[exercise["goal"]["game"]]
    expected_settings = build_evaluation_settings(game, parse_overrides(exercise["settings"]))
    expected_values = expected_settings.resolve_for_game(game).to_dict()
    is_changed = any(report["settings"][name] != expected_values[name] for name in _LEVEL_SETTINGS)
    if is_changed or result["levels"] < _MIN_TEST_LEVELS:
        yield f"The goal requires the exercise's evaluation settings: {exercise['settings']}."


def _find_run_violations(
    exercise: ExerciseSpec, report: Report, record: RunRecord | None, probe: HookProbe
) -> Iterator[str]:
    goal = exercise["goal"]
    if not record or record.stage != "finished":
        yield "The goal requires a finished training run."
        return
    hook_names = record.settings["hooks"].split(",")
    if (required_hook := goal.get("hook")) and required_hook not in hook_names:
        yield f"The goal requires a run that uses your {required_hook}."
    yield from _find_setting_violations(exercise, record)
    has_reward = "reward" in hook_names or any(row.get("return") for row in report["rows"])
    if goal.get("nonzero_reward") and not has_reward:
        yield "Its test episodes earned no reward."
    source = "\n".join(code["text"] for code in record.code)
    edited_name = goal.get("edited")
    if edited_name and dump_definitions(source, edited_name) == dump_definitions(
        exercise["text"], edited_name
    ):
        yield f"The goal requires a change to {edited_name}."
    max_features, feature_count = (
        goal.get("max_observed_features"),
        probe["observed_feature_count"],
    )
    if max_features and (feature_count is None or feature_count > max_features):
        yield f"observe uses {feature_count} of the features, and the goal allows {max_features}."
    if goal.get("unclipped_loss") and not probe["is_loss_unclipped"]:
        yield "The goal requires PPO's loss without clipping."


def _find_setting_violations(exercise: ExerciseSpec, record: RunRecord) -> Iterator[str]:
    goal = exercise["goal"]
    if goal["game"] not in GAMES:  # A Gymnasium task has no difficulty, and may not be registered.
        return
    overrides = parse_overrides(exercise["settings"])
    overrides |= {"game": goal["game"], "hooks": goal.get("hook", "")}
    expected_values = resolve_run_settings(overrides, is_displayed=True).to_dict()
    for name in expected_values if goal.get("fixed_settings") else _LEVEL_SETTINGS:
        if name not in _UNCHECKED_SETTINGS and record.settings.get(name) != expected_values[name]:
            yield f"The goal requires a run with {name}={expected_values[name]}."
