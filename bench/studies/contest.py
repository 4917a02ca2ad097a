"""The Retro Contest's protocol: a learner is scored while it trains on a new level."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import fmean

from bench.trainers import train_to_completion
from lab.evaluation.suites import EvaluationSettings, make_held_out_suite
from lab.formats.model_files import read_model_bytes
from lab.games.catalogue import GAMES
from lab.games.interface import Level
from lab.settings import Value
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer

_SEEDS = (1, 2, 3)
_LEARNERS = [
    ("jerk", "baseline", False),
    ("jerk", "tuned", False),
    *(("dqn", "rainbow", pretrained) for pretrained in (False, True)),
    *(("ppo", "fast", pretrained) for pretrained in (False, True)),
]
_OVERRIDES: dict[str, Value] = {
    **{"decisions": 50_000, "districts": 0, "levels": 0},
    **{"lives": 1, "patience": 150, "checkpoint_starts": False},
}


def compute_score(progress: float, cleared: bool, decisions: int) -> float:
    """Return 9000 × `progress`, plus a bonus for a clear that falls from 1000 to 0 with time."""
    return 9000 * progress + (1000 * max(1 - decisions / 4500, 0) if cleared else 0)


def collect_episode_scores(level: Level, parent: bytes | None, **settings: Value) -> list[float]:
    """Train on `level` from the model `parent`, and return each completed episode's score."""
    run = Trainer(resolve_run_settings(_OVERRIDES | settings), parent=parent, custom_levels=[level])
    scores = []

    def record_episode(env_index: int) -> None:
        episode = run.envs.environments[env_index]
        scores.append(compute_score(episode.progress, episode.cleared, episode.decisions))

    run.envs.on_episode_end = record_episode
    train_to_completion(run)
    return scores


def run_contest(runs: list[tuple[str, Path]]) -> Iterator[dict[str, object]]:
    """Yield each learner's mean score by level. The `runs` of methods.toml are the parents."""
    levels = make_held_out_suite(GAMES["skyline"], EvaluationSettings()).levels
    for (learner, recipe, is_pretrained), seed in product(_LEARNERS, _SEEDS):
        settings: dict[str, Value] = {"learner": learner, "recipe": recipe, "seed": seed}
        directories = [directory for variant, directory in runs if variant == f"{learner} {recipe}"]
        parent = read_model_bytes(str(directories[_SEEDS.index(seed)])) if is_pretrained else None
        yield {**settings, "pretrained": is_pretrained} | {
            level.name: round(fmean(collect_episode_scores(level, parent, **settings)))
            for level in levels
        }
