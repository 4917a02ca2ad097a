"""Checks the learning thresholds of behavioural cloning."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from bench.figures import Figure, compute_ratios
from bench.plan import FIRST_CHAMPION, Plan
from bench.studies.demos import record_clean_demos, record_noisy_demos
from bench.trainers import measure_clear_percent
from lab.evaluation.evaluator import Evaluator
from lab.evaluation.suites import EvaluationSettings, Suite
from lab.formats.actor import read_actor
from lab.formats.demo import Demo
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer

SEEDS = (1, 2, 3)
GOAL = 80
_EVALUATION_INTERVAL = 10_000

Curve = list[tuple[int, float]]
"""Pairs of a decision count and the percentage of levels cleared at that count."""


def train_clone(demos: Sequence[Demo], **settings: Any) -> Trainer:
    """Return a run that has finished cloning `demos` and has not started training."""
    run = Trainer(resolve_run_settings(settings), demos)
    while run.stage == "cloning":
        run.advance(10**6)
    return run


def record_curve(run: Trainer, levels: Path, full_run: bool = False) -> Curve:
    """Train `run` until it clears `GOAL` percent of `levels`, or to its end if `full_run`."""
    curve = [(0, measure_clear_percent(run.serialise_actor(), levels))]
    while run.stage != "finished" and (full_run or curve[-1][1] < GOAL):
        run.advance(10**6)
        if run.decisions >= curve[-1][0] + _EVALUATION_INTERVAL or run.stage == "finished":
            curve.append((run.decisions, measure_clear_percent(run.serialise_actor(), levels)))
    return curve


def count_decisions_to_goal(curve: Curve) -> float:
    """Return the first decision count at which `curve` reaches `GOAL`, or infinity."""
    return next(
        (decisions for decisions, clear_percent in curve if clear_percent >= GOAL), float("inf")
    )


@cache
def train_from_scratch(levels: Path) -> list[float]:
    """Return, for each seed, the decisions needed to reach `GOAL` without demos."""
    return [
        count_decisions_to_goal(record_curve(train_clone([], seed=seed), levels)) for seed in SEEDS
    ]


def record_campaign_demos(seed: int) -> list[Demo]:
    champion = read_actor(FIRST_CHAMPION.read_bytes())
    return list(islice(record_noisy_demos(champion, cycle(champion.game.campaign()), seed), 10))


def measure_demo_clear_percent(run: Trainer) -> float:
    """Return the percentage of the demos' levels that the actor of `run` clears greedily."""
    levels = list({demo.level.digest: demo.level for demo in run.demos}.values())
    evaluator = Evaluator(
        run.serialise_actor(), EvaluationSettings(sticky=0), [Suite("shown", levels, 1)]
    )
    evaluator.advance(float("inf"))
    return 100 * sum(row["clears"] for row in evaluator.build_rows()) / len(levels)


def verify_clean_cloning(plan: Plan) -> Iterator[Figure]:
    """`fast` on seeds 1 to 3, each with its own demos of generated levels from a trained actor.
    The standard levels are played greedily every 10,000 decisions, to the end of the run.
    """
    runs = (train_clone(record_clean_demos(50, 1000 * seed), seed=seed) for seed in SEEDS)
    curves = [record_curve(run, plan.levels, full_run=True) for run in runs]
    yield Figure("Clone of 50 demos clears", "%", [curve[0][1] for curve in curves])
    max_drops = [curve[0][1] - min(clear_percent for _, clear_percent in curve) for curve in curves]
    yield Figure(
        "Worst fall below the clone, of any seed", "points", [max(max_drops)], max_target=10
    )
    decisions_after_cloning, decisions_from_scratch = (
        list(map(count_decisions_to_goal, curves)),
        train_from_scratch(plan.levels),
    )
    yield Figure("To 80% from scratch", "decisions", decisions_from_scratch)
    yield Figure("To 80% after cloning", "decisions", decisions_after_cloning)
    yield Figure(
        "After cloning / from scratch",
        "×",
        compute_ratios(decisions_after_cloning, decisions_from_scratch),
        max_target=0.5,
    )
    clone_runs = (
        train_clone(record_clean_demos(200, 1000 * seed), seed=seed, hold_back=0) for seed in SEEDS
    )
    clear_percent = [
        measure_clear_percent(run.serialise_actor(), plan.levels) for run in clone_runs
    ]
    yield Figure("Clone of 200 demos clears", "%", clear_percent, min_target=80)


def verify_noisy_cloning(plan: Plan) -> Iterator[Figure]:
    """`fast` on seeds 1 to 3, each with 10 campaign runs of the first champion, given faults:
    late and off-grid presses, pauses and deaths.
    """
    runs = [train_clone(record_campaign_demos(seed), seed=seed) for seed in SEEDS]
    yield Figure(
        "Deaths in the 10 demos", "", [sum(demo.deaths for demo in run.demos) for run in runs]
    )
    clear_percents = list(map(measure_demo_clear_percent, runs))
    yield Figure("Districts shown that it clears", "%", clear_percents, min_target=50)
    decisions_to_goal = [count_decisions_to_goal(record_curve(run, plan.levels)) for run in runs]
    yield Figure("To 80% after cloning", "decisions", decisions_to_goal)
    decision_ratios = compute_ratios(decisions_to_goal, train_from_scratch(plan.levels))
    yield Figure("After cloning / from scratch", "×", decision_ratios, max_target=1)
