"""Creates and finishes the small training runs that many tests share."""

from lab.formats.model_types import read_model
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer


def create_trainer(overrides, demos=(), parent=None):
    """Return a Trainer with the settings `overrides`, and the model file `parent` as its start."""
    return Trainer(resolve_run_settings(overrides, parent and read_model(parent)), demos, parent)


def train_to_end(run, budget=10**6):
    """Advance `run` in steps of `budget` samples until it has finished, and return it."""
    while run.stage != "finished":
        run.advance(budget)
    return run


def finish_run(run, budget=10**6):
    """Finish `run`, and return its actor file and its metrics rows without timings."""
    rows = train_to_end(run, budget).history.metrics.read_rows()
    return run.serialise_actor(), [row | {"seconds": 0, "decisions_per_second": 0} for row in rows]
