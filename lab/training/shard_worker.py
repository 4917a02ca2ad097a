"""The worker side of a sharded run: its initialisation message and its request loop.

Messages are pickles. They pass only between a run and the workers that it started.
"""

import pickle
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Final, NamedTuple

from lab.distributed.parallel_executor import WorkerConnection, handle_request
from lab.formats.demo import read_demo
from lab.formats.model import write_model
from lab.formats.model_types import read_model
from lab.games.catalogue import GAMES
from lab.learners.executor import SerialExecutor
from lab.learners.ppo.config import PpoSettings
from lab.learners.ppo.shard import ShardFactory, build_actor_critic
from lab.learners.warm_start import WarmStart
from lab.nn import Array
from lab.training.config import load_stored_settings
from lab.training.env_factory import EnvFactory
from lab.training.trainer import Trainer
from lab.training.user_code import get_policy_loss

_MIN_REMAINING_DECISIONS: Final = 100_000
_MIN_REMAINING_SECONDS: Final = 5
"""Below both thresholds, a run would be nearly finished before another worker had started."""


class _InitMessage(NamedTuple):
    settings: dict[str, Any]
    custom_levels: Sequence[tuple[str, str]]
    initial_model: bytes | None
    normaliser_statistics: Array | None
    demo_files: Sequence[bytes]


def count_usable_workers(run: Trainer) -> int:
    """Return the largest number of workers that the current stage of `run` can use."""
    return run.shard_count if run.stage == "training" and not run.stopped else 1


def choose_worker_count(run: Trainer) -> int:
    """Return the default number of workers.

    It is 1 for a short run, and for a run with hooks, whose global state workers would not share.
    """
    remaining_decisions = run.settings.decisions - run.decisions
    is_long_run = (
        remaining_decisions >= _MIN_REMAINING_DECISIONS
        or (run.remaining_seconds or 0) > _MIN_REMAINING_SECONDS
    )
    return count_usable_workers(run) if is_long_run and not run.settings.hooks else 1


def estimate_message_size(run: Trainer) -> int:
    """Return a size in bytes that nearly every request and response of `run` fits in."""
    if not run.executor:
        return 0
    return (run.shard_count + 1) * run.executor.network.parameters.nbytes + (2 << 20)


def build_init_message(run: Trainer) -> bytes:
    """Return the message from which a `ShardWorker` builds the network and shards of `run`."""
    levels = [(level.name, level.text) for level in run.custom_levels]
    initial_model = write_model(run.initial_model) if run.initial_model else None
    normaliser_statistics = run.normaliser.statistics if run.normaliser else None
    demo_files = run.demo_files if run.settings.starts_from_demos else []
    settings = run.settings.to_dict()
    return pickle.dumps(
        _InitMessage(settings, levels, initial_model, normaliser_statistics, demo_files)
    )


class ShardWorker:
    """Answers the initialisation message, and then the requests of a ParallelExecutor."""

    def __init__(self) -> None:
        self._executor: SerialExecutor | None = None

    def serve_requests(self, connection: WorkerConnection, timeout: float) -> None:
        """Answer messages until none arrives for `timeout` seconds."""
        while (message := connection.receive(timeout)) is not None:
            connection.send(self.handle_message(message))

    def handle_message(self, message: bytes) -> bytes:
        if not self._executor:
            self._executor = _build_executor(pickle.loads(message))
            return b"ready"
        return handle_request(self._executor, message)


def _build_executor(message: _InitMessage) -> SerialExecutor:
    settings = load_stored_settings(message.settings)
    custom_levels = [
        GAMES[settings.game].parse_level(text, name) for name, text in message.custom_levels
    ]
    env_factory = EnvFactory(settings, custom_levels, list(map(read_demo, message.demo_files)))
    if env_factory.normaliser:
        env_factory.normaliser.statistics[:] = message.normaliser_statistics
    game = env_factory.game
    initial_model = (
        replace(read_model(message.initial_model), game=game) if message.initial_model else None
    )
    assert isinstance(settings, PpoSettings)
    network, custom_loss = build_actor_critic(settings, game), get_policy_loss(settings)
    warm_start = WarmStart(settings, network, initial_model)
    factory = ShardFactory(
        settings, network, warm_start, custom_loss, env_factory.get_shard_factories()
    )
    return SerialExecutor(network, factory.load_shard)
