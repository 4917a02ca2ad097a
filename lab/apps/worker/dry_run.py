"""Creates a small, disposable copy of a run, to test user code or to time a network."""

import time
from collections.abc import Iterator
from typing import Final

from lab.learners.ppo.config import PpoSettings
from lab.training.config import RunSettings, load_stored_settings
from lab.training.trainer import Trainer

_HORIZON: Final = 4
_MIN_TIMING_SECONDS: Final = 0.3


def create_dry_run(settings: RunSettings, env_count: int | None = None) -> Trainer:
    """Return a run with at most `env_count` environments, whose PPO update follows a few steps."""
    setting_values = settings.to_dict()
    if isinstance(settings, PpoSettings):
        dry_run_env_count = min(env_count or settings.environments, settings.environments)
        horizon = min(_HORIZON, settings.horizon)
        setting_values |= {"environments": dry_run_env_count, "horizon": horizon}
        setting_values["minibatch"] = min(settings.minibatch, dry_run_env_count * horizon)
    return Trainer(load_stored_settings(setting_values))


def estimate_duration(settings: RunSettings, budget: int) -> Iterator[float | None]:
    """Yield None after each `budget` of work, and finally the run's estimated seconds."""
    run, total_seconds = create_dry_run(settings), 0.0
    while True:
        start_decisions, start_iteration, iteration_seconds = run.decisions, run.iteration, 0.0
        while run.iteration == start_iteration:
            start_time = time.perf_counter()
            run.advance(budget)
            iteration_seconds += time.perf_counter() - start_time
            yield None
        total_seconds += iteration_seconds
        # The first iteration also includes imports and buffer allocation.
        if run.must_wait or (
            total_seconds > _MIN_TIMING_SECONDS and (start_iteration or iteration_seconds > 3)
        ):
            yield iteration_seconds * settings.decisions / (run.decisions - start_decisions)
            return
