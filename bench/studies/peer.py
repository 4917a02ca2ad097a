"""Stable-Baselines3's PPO on Skyline-v0, with the settings and levels of tools.toml's runs."""

from collections.abc import Iterator

from bench.peers import sb3
from lab.evaluation.evaluator import Evaluator
from lab.evaluation.suites import EvaluationSettings, make_unseen_suites
from lab.experiments.seeds import compute_first_level
from lab.training.config import resolve_run_settings

_COLUMNS = ("suite", "sticky", "episodes", "clears", "flawless")


def collect_results() -> Iterator[dict[str, object]]:
    protocol = EvaluationSettings().resolve_for_game(sb3.GAME)
    for seed in (1, 2, 3):
        overrides = {"seed": seed, "first_level": compute_first_level(seed)}
        settings = resolve_run_settings({"recipe": "fast", "decisions": 300_000, **overrides})
        model = sb3.build_model(settings, sb3.make_game_envs(settings))
        actor = sb3.AveragedActor(model, settings)
        for _ in actor.iterate_updates():
            pass
        wide_suites = make_unseen_suites(sb3.GAME, protocol)[-1:]
        report = Evaluator(actor.serialise(), protocol, wide_suites).run_to_completion()
        for result in report["results"]:
            counts = {key: value for key, value in result.items() if key in _COLUMNS}
            yield {**overrides, "decisions": model.num_timesteps, **counts}
