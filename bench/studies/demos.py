"""Demos for the cloning studies: an actor's clean runs, and runs with simulated input errors."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import count, islice
from pathlib import Path
from random import Random

from bench.trainers import train_to_completion
from lab.distributed.process import limit_to_one_thread
from lab.evaluation.demos import record_demos
from lab.formats.actor import Actor, read_actor
from lab.formats.demo import Demo, verify_demo, write_demo
from lab.formats.files import write_new_file
from lab.games.interface import Level, require_playable
from lab.learners.teaching.teachers import NoisyTeacher
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer

_MAX_TICKS = 7200


@cache
def train_teacher() -> Actor:
    """Return the actor of a default run, with a seed that no study uses."""
    run = Trainer(resolve_run_settings({"seed": 100, "decisions": 1_000_000}))
    with limit_to_one_thread():
        train_to_completion(run)
    return read_actor(run.serialise_actor())


def generate_training_levels(first_seed: int = 0) -> Iterator[Level]:
    game = train_teacher().game
    return (game.generate("training", seed, 0.5, "rooftops") for seed in count(first_seed))


def record_clean_demos(count: int, first_seed: int = 0) -> list[Demo]:
    return list(islice(record_demos(train_teacher(), generate_training_levels(first_seed)), count))


def record_noisy_demos(actor: Actor, levels: Iterable[Level], seed: int) -> Iterator[Demo]:
    """Yield a demo for each of `levels` that the noisy player completes within five attempts."""
    rng = Random(seed)
    for level in levels:
        attempts = (_play_with_noise(actor, level, rng) for _ in range(5))
        yield from islice(filter(None, attempts), 1)


def _play_with_noise(actor: Actor, level: Level, rng: Random) -> Demo | None:
    """Play `level` as `NoisyTeacher` does, and return the demo, or None after `_MAX_TICKS`."""
    game, teacher = require_playable(actor.game), NoisyTeacher(actor, rng)
    playthrough = game.playthrough(level)
    teacher.start_episode([])
    for buttons in islice(teacher.generate_inputs(game, playthrough), _MAX_TICKS):
        playthrough.tick(buttons)
        if playthrough.completed:
            return verify_demo(game, level, bytes(playthrough.inputs), {"source": "model"})
    return None


def write_demos(directory: Path) -> None:
    noisy_demos = list(
        islice(record_noisy_demos(train_teacher(), generate_training_levels(), 0), 50)
    )
    for name, demos in (("clean", record_clean_demos(50)), ("sloppy", noisy_demos)):
        for index, demo in enumerate(demos):
            write_new_file(directory / name / f"demo-{index:02}.json", write_demo(demo))
