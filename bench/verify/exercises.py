"""The Code view's exercises, run as the page runs them but in this process."""

import json
import math
from collections.abc import Iterator
from itertools import product
from typing import Any

from bench.figures import Figure
from bench.plan import Plan, log_progress
from builder.workspace import ROOT
from lab.apps.worker.code import UserCode
from lab.apps.worker.code_checks import CodeChecks
from lab.apps.worker.evaluation import EvaluationJobs
from lab.apps.worker.exercise_goals import ExerciseSpec, GoalResult
from lab.apps.worker.training import Training
from lab.training.evaluation_jobs import execute_request

_EXERCISE_DIRECTORY = ROOT / "web" / "exercises"
EXERCISES = {
    spec["id"]: spec for spec in json.loads((_EXERCISE_DIRECTORY / "exercises.json").read_bytes())
}


def verify_goals(_: Plan) -> Iterator[Figure]:
    """With each of three seeds, an exercise's starting code misses its goal, and its solution meets
    it. Neither meets it after an early stop. The settings are otherwise the exercise's own.
    """
    for name, exercise in EXERCISES.items():
        correct_count = 0
        for seed, solved in product((1, 2, 3), (False, True)):
            result = attempt_exercise(exercise, solved, f"seed={seed}")
            log_progress(f"{name}, seed {seed}, {solved=}: {result['message']}")
            correct_count += result["is_met"] == solved
        yield Figure(f"{name}: as expected", "of 6", [correct_count], min_target=6)
        if exercise["goal"].get("hook") != "policy":
            results = [
                attempt_exercise(exercise, solved, stop_after=2000) for solved in (False, True)
            ]
            met_count = sum(result["is_met"] for result in results)
            yield Figure(f"{name}: met after an early stop", "of 2", [met_count], max_target=0)


def read_exercise(exercise: dict[str, Any], solved: bool) -> str:
    return (_EXERCISE_DIRECTORY / f"{exercise['id']}{'.solution' * solved}.py").read_text()


def attempt_exercise(
    exercise: dict[str, Any], solved: bool, settings: str = "", stop_after: float = math.inf
) -> GoalResult:
    """Run the exercise's solution or its starting code, as `run_exercise` does."""
    return run_exercise(exercise, read_exercise(exercise, solved), settings, stop_after)


def run_exercise(
    exercise: dict[str, Any], source: str, settings: str = "", stop_after: float = math.inf
) -> GoalResult:
    """Run `source` and check the goal. Training is stopped after `stop_after` decisions.

    `settings` go after the exercise's own, and so replace them.
    """
    with UserCode() as user_code:
        code_plan = user_code.load_code(
            "mine.py", source, exercise["game"], f"{exercise['settings']} {settings}"
        )
        user_code.dry_run(code_plan)
        if code_plan["is_policy"]:
            report_json, checkpoint = _evaluate_policy(code_plan["overrides"]), None
        else:
            report_json, checkpoint = train_to_verdict(
                code_plan["overrides"] | {"game": code_plan["game"]}, stop_after
            )
        probe = user_code.probe_hooks(code_plan["game"], exercise["goal"])
    spec = ExerciseSpec(
        goal=exercise["goal"], text=read_exercise(exercise, False), settings=exercise["settings"]
    )
    return CodeChecks().check_goal(spec, report_json, checkpoint, probe)


def _evaluate_policy(overrides: dict[str, str]) -> str:
    jobs = EvaluationJobs()
    job_id = jobs.evaluate(b"", "The policy", overrides, [])
    while not (report_json := jobs.advance_job(job_id)["result"]):
        pass
    return report_json


def train_to_verdict(overrides: dict[str, str], stop_after: float = math.inf) -> tuple[str, bytes]:
    """Return the final report as JSON, and the last checkpoint."""
    training = Training()
    training.prepare_and_start(overrides)
    while True:
        update = training.advance_turbo()
        if update["decisions"] >= stop_after:
            update = training.stop_run()
        if update["has_request"] and (request := training.get_next_request()["request"]):
            update = training.record_result(json.dumps(execute_request(request)))
            reports = update["run_results"]["reports"]
            if "final" in reports:
                return reports["final"], training.export_file("checkpoint")
