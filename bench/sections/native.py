"""The terminal's trainer against Stable-Baselines3's."""

import time
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from bench.figures import Figure, compute_ratios
from bench.plan import Plan, log_progress
from bench.processes import call_benchmark, call_on_cores
from lab.games.catalogue import GAMES
from lab.training.config import resolve_run_settings

LAB, SB3, SBX = "bench.trainers", "bench.peers.sb3", "bench.peers.sbx"
SB3_CORE_MODES = ("one thread", "two threads", "a subprocess")
_SBX_CORE_MODES = ("two threads", "a subprocess")
"""JAX always uses both cores, so SBX has no single-threaded mode."""
_RECIPE_DECISIONS = [("classic", 100_000), ("fast", 400_000)]
_TRIAL_DECISIONS = 120_000
_LAB_MAX_SECONDS = 120
_PEER_TIME_FACTOR = 5
"""The peer's time limit as a multiple of the lab's time. It suffices to test a ratio of 0.25."""


def round_to_iterations(recipe: str, decisions: int) -> int:
    """Round `decisions` to whole iterations, because the peers cannot end on a partial one."""
    settings = resolve_run_settings({"recipe": recipe})
    batch_size = settings.environments * settings.horizon
    return max(round(decisions / batch_size), 1) * batch_size


def measure_speed(plan: Plan) -> Iterator[Figure]:
    """Short runs of classic and fast on the real game, in processes pinned
    to one core. Each side's clock starts after its imports, and covers set-up, level generation,
    training, the periodic evaluations and the final verdict, all played by the lab's evaluator. The
    lab's side is `skyline train`, so it also parses flags, draws progress and saves files.
    """
    for recipe, decision_count in _RECIPE_DECISIONS:
        flags = {
            "recipe": recipe,
            "decisions": round_to_iterations(recipe, plan.scale_size(decision_count)),
        }
        label = f"{recipe}, {decision_count:,}"
        rates: dict[str, list[float]] = {LAB: [], SB3: []}
        for seed in plan.iterate_rounds():
            for module, module_rates in rates.items():
                module_rates.append(call_benchmark(1, module, seed=seed, **flags)["rate"])
        yield Figure(f"{label}: lab", "decisions/s", rates[LAB])
        yield Figure(f"{label}: Stable-Baselines3", "decisions/s", rates[SB3])
        yield Figure(f"{label}: ratio", "×", compute_ratios(rates[LAB], rates[SB3]), min_target=2.5)


def choose_core_mode(
    name: str, module: str, core_modes: tuple[str, ...], **arguments: Any
) -> tuple[str, list[Figure]]:
    """Benchmark `module` in each of `core_modes`, and return the fastest mode and the figures."""
    rates = {
        mode: call_benchmark(2, module, core_mode=mode, **arguments)["rate"] for mode in core_modes
    }
    figures = [
        Figure(f"{name}, a trial with {mode}", "decisions/s", [rates[mode]]) for mode in core_modes
    ]
    return max(core_modes, key=rates.__getitem__), figures


def measure_two_cores(plan: Plan) -> Iterator[Figure]:
    """`skyline train` with its defaults, against each peer's best use of the same two cores: one
    thread, two, or half of the environments in a subprocess. The clocks cover what `native`'s do.
    Every side evaluates in another process. The lab's time includes process start-up, and the
    peers' times do not. SBX's time also excludes its set-up and compilation. SBX has a separate
    critic and no edge steps or averaging, because it has no option for them.
    """
    peers = {"Stable-Baselines3": (SB3, SB3_CORE_MODES, 3.5), "SBX": (SBX, _SBX_CORE_MODES, 3)}
    trial_decisions, best_modes = round_to_iterations("fast", plan.scale_size(_TRIAL_DECISIONS)), {}
    for name, (module, core_modes, _) in peers.items():
        best_modes[name], figures = choose_core_mode(
            name, module, core_modes, decisions=trial_decisions
        )
        yield from figures
    decisions = round_to_iterations("fast", plan.scale_size(resolve_run_settings({}).decisions))
    lab_rates, peer_rates = [], {name: [] for name in peers}
    for seed in plan.iterate_rounds():
        lab_rates.append(call_benchmark(2, LAB, seed=seed, decisions=decisions)["rate"])
        for name, (module, _, _) in peers.items():
            arguments = {"core_mode": best_modes[name], "seed": seed, "decisions": decisions}
            peer_rates[name].append(call_benchmark(2, module, **arguments)["rate"])
    yield Figure("Lab", "decisions/s", lab_rates)
    for name, (_, _, target_ratio) in peers.items():
        yield Figure(f"{name}, with {best_modes[name]}", "decisions/s", peer_rates[name])
        ratios = compute_ratios(lab_rates, peer_rates[name])
        yield Figure(f"Ratio to {name}", "×", ratios, min_target=target_ratio)


def measure_gym_step(plan: Plan) -> Iterator[Figure]:
    """100,000 random actions on the first district, resets included."""
    game = GAMES["skyline"]
    level, engine = game.campaign()[0], game.environment(game.limits)
    actions = np.random.default_rng(0).integers(len(game.actions), size=plan.scale_size(100_000))
    env = gymnasium.make("lab.gym:Skyline-v0", pinned=level.name)

    def time_steps(step: Any, reset: Any) -> float:
        reset()
        start_time = time.perf_counter()
        for action in actions.tolist():
            if any(step(action)[2:4]):
                reset()
        return (time.perf_counter() - start_time) / len(actions) * 1e6

    for name, env_functions in {
        "The engine alone": (engine.step, lambda: engine.reset(level)),
        "The Gymnasium adapter": (env.unwrapped.step, env.unwrapped.reset),
        "With gymnasium.make's wrappers": (env.step, env.reset),
    }.items():
        yield Figure(name, "µs a step", [time_steps(*env_functions) for _ in range(plan.repeats)])


def measure_clears(plan: Plan) -> Iterator[Figure]:
    """The last actor of `skyline train --decisions 500000`, for seeds 1 to 5, plays each level of
    the directory once: greedy, with no sticky actions.
    """
    flags = {"decisions": plan.scale_size(500_000), "levels": str(plan.levels.resolve())}
    clear_percents = []
    for seed in range(1, 6):
        log_progress(f"seed {seed} of 5")
        clear_percents.append(call_benchmark(2, LAB, seed=seed, **flags)["cleared"])
    yield Figure(f"Levels of {plan.levels.name} cleared", "%", clear_percents, min_target=90)


def measure_race(plan: Plan) -> Iterator[Figure]:
    """Wall time on two cores from set-up until an actor clears 90% of the validation levels, which
    are played every 50,000 decisions with the clock stopped on both sides. Stable-Baselines3 has
    its best use of the cores, and fast's settings, rates and budget, for up to 5 times the lab's
    time. ">" marks a row in which a run ended short of 90%.
    """
    trial_decisions = round_to_iterations("fast", plan.scale_size(_TRIAL_DECISIONS))
    core_mode, figures = choose_core_mode(
        "Stable-Baselines3", SB3, SB3_CORE_MODES, decisions=trial_decisions
    )
    yield from figures
    lab_results, peer_results = [], []
    for seed in plan.iterate_rounds():
        max_seconds = _LAB_MAX_SECONDS * plan.scale
        lab_results.append(call_on_cores(2, f"{LAB}:run_race", max_seconds=max_seconds, seed=seed))
        max_seconds = _PEER_TIME_FACTOR * lab_results[-1]["seconds"]
        peer_results.append(
            call_on_cores(
                2, f"{SB3}:run_race", max_seconds=max_seconds, seed=seed, core_mode=core_mode
            )
        )
    lab_figure = _make_time_figure("Lab", lab_results)
    peer_figure = _make_time_figure(f"Stable-Baselines3, with {core_mode}", peer_results)
    yield from (lab_figure, peer_figure)
    bound = ("?" if lab_figure.bound else "<") if peer_figure.bound else lab_figure.bound
    ratios = compute_ratios(lab_figure.values, peer_figure.values)
    yield Figure("Lab over Stable-Baselines3", "×", ratios, max_target=0.25, bound=bound)


def _make_time_figure(name: str, runs: list[dict[str, Any]]) -> Figure:
    bound = "" if all(run["reached"] for run in runs) else ">"
    return Figure(name, "s", [run["seconds"] for run in runs], bound=bound)
