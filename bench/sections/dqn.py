"""DQN in the terminal against Stable-Baselines3's."""

from collections.abc import Iterator

from bench.figures import Figure, compute_ratios
from bench.plan import Plan
from bench.processes import call_benchmark

_TRAINER_MODULES = {"lab": "bench.trainers", "Stable-Baselines3": "bench.peers.sb3_dqn"}


def measure_speed(plan: Plan) -> Iterator[Figure]:
    """400,000 decisions of DQN's baseline recipe on the real game, in fresh processes pinned to one
    core. Both sides have the same network, environments, replay and schedule of updates. The clocks
    cover what they do in `native`, and the lab's also covers saving its replay.
    """
    flags = {"learner": "dqn", "decisions": plan.scale_size(400_000)}
    rates: dict[str, list[float]] = {trainer: [] for trainer in _TRAINER_MODULES}
    for seed in plan.iterate_rounds():
        for trainer, module in _TRAINER_MODULES.items():
            result = call_benchmark(1, module, seed=seed, **flags)
            rates[trainer].append(result["rate"])
    for trainer, trainer_rates in rates.items():
        yield Figure(trainer, "decisions/s", trainer_rates)
    yield Figure("ratio", "×", compute_ratios(*rates.values()), min_target=2)
