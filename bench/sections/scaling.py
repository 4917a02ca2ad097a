"""Measures the remaining operations at a typical size and at ten times that."""

import gc
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from threadpoolctl import threadpool_limits

from bench.figures import Figure, compute_ratios
from bench.plan import Plan, log_progress
from bench.processes import ROOT, SKYLINE, capture_output
from bench.servers import open_browser, start_lab_server
from bench.trainers import train_to_completion
from builder.workspace import BUILDER, run_program
from lab.evaluation.evaluator import Evaluator
from lab.evaluation.suites import EvaluationSettings, Suite
from lab.formats.demo import Demo, read_demo, verify_demo, write_demo
from lab.games.catalogue import GAMES
from lab.games.interface import Level, require_playable
from lab.games.skyline.solver import solve
from lab.library.item_formats import ITEM_FORMATS
from lab.library.store import Library
from lab.training.checkpoints import resume_run, save_run
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer

_GAME = require_playable(GAMES["skyline"])
_MAX_GROWTH_RATIO = 15

Timings = dict[str, list[float]]
"""The milliseconds of each repeat, by operation name."""


def measure_scaling(plan: Plan) -> Iterator[Figure]:
    """Each job at a usual size and at ten times that, on one thread. Linear growth gives a ratio of
    10, and the target allows for noise. Demos are the solver's, on training levels.
    """
    with threadpool_limits(1):
        for job, (typical_size, unit) in _JOBS.items():
            size = plan.scale_size(typical_size)
            log_progress(f"{job.__name__}: {size:,} and {10 * size:,} {unit}")
            small_timings, large_timings = job(size, plan.repeats), job(10 * size, plan.repeats)
            for name in small_timings:
                yield Figure(f"{name}, {size:,} {unit}", "ms", small_timings[name])
                yield Figure(f"{name}, {10 * size:,} {unit}", "ms", large_timings[name])
                growth_ratios = compute_ratios(large_timings[name], small_timings[name])
                yield Figure(f"{name}: growth", "×", growth_ratios, max_target=_MAX_GROWTH_RATIO)
    for command in (["--help"], ["train", "--help"], ["eval", "--help"], ["replay", "--help"]):
        startup_ms = _time_repeats(plan.repeats, partial(capture_output, *SKYLINE, *command))
        yield Figure(f"skyline {' '.join(command)}", "ms", startup_ms)


def _time_repeats(repeat_count: int, function: Callable[[], Any]) -> list[float]:
    """Call `function` `repeat_count` times, and return the milliseconds of each call."""
    durations_ms = []
    for _ in range(repeat_count):
        gc.collect()  # Exclude the previous job's garbage from the measurement.
        start_time = time.perf_counter()
        function()
        durations_ms.append(1000 * (time.perf_counter() - start_time))
    return durations_ms


def _generate_levels(level_count: int) -> list[Level]:
    return [_GAME.generate("training", seed, 0.5, "rooftops") for seed in range(level_count)]


@cache
def _solve_levels() -> list[Demo]:
    solutions = [
        (level, _GAME.inputs_of(level, bytes(solve(level)))) for level in _generate_levels(10)
    ]
    return [verify_demo(_GAME, level, inputs, {"source": "model"}) for level, inputs in solutions]


def _make_demos(demo_count: int) -> list[Demo]:
    return list(islice(cycle(_solve_levels()), demo_count))


def _train_run(**overrides: Any) -> Trainer:
    return train_to_completion(Trainer(resolve_run_settings(overrides)))


@cache
def _train_actor() -> bytes:
    return _train_run(decisions=100_000).serialise_actor()


def _time_generation(level_count: int, repeats: int) -> Timings:
    return {"Generate": _time_repeats(repeats, partial(_generate_levels, level_count))}


def _time_solver(level_count: int, repeats: int) -> Timings:
    levels = _generate_levels(level_count)
    return {"Solve": _time_repeats(repeats, lambda: list(map(solve, levels)))}


def _time_verification(demo_count: int, repeats: int) -> Timings:
    demo_files = list(map(write_demo, _make_demos(demo_count)))
    return {"Verify": _time_repeats(repeats, lambda: list(map(read_demo, demo_files)))}


def _time_cloning(demo_count: int, repeats: int) -> Timings:
    # The classic preset has no minimum number of updates, which would hide the growth.
    demos, settings = (
        _make_demos(demo_count),
        resolve_run_settings({"recipe": "classic", "decisions": 0}),
    )

    def clone() -> None:
        run = Trainer(settings, demos)
        while run.stage == "cloning":
            run.advance(10**6)

    return {"Clone": _time_repeats(repeats, clone)}


def _time_evaluation(level_count: int, repeats: int) -> Timings:
    actor, suites = _train_actor(), [Suite("levels", _generate_levels(level_count), 1)]

    def evaluate() -> None:
        Evaluator(actor, EvaluationSettings(sticky=0), suites).run_to_completion()

    return {"Evaluate": _time_repeats(repeats, evaluate)}


def _time_checkpoints(run: Trainer, repeats: int) -> Timings:
    return {
        "Save a checkpoint": _time_repeats(repeats, partial(save_run, run)),
        "Resume it": _time_repeats(repeats, partial(resume_run, save_run(run))),
    }


def _time_wide_checkpoints(hidden_size: int, repeats: int) -> Timings:
    return _time_checkpoints(_train_run(decisions=1, hidden=str(hidden_size)), repeats)


def _time_long_checkpoints(iteration_count: int, repeats: int) -> Timings:
    run = _train_run(decisions=1)
    [row], sample_uniform = run.history.metrics.read_rows(), Random(0).random
    for _ in range(iteration_count):
        run.history.metrics.append_row({name: sample_uniform() for name in row})
    return _time_checkpoints(run, repeats)


def _time_charts(point_count: int, repeats: int) -> Timings:
    with TemporaryDirectory() as directory, open_browser() as browser:
        run_program("node", BUILDER / "bundle.mjs", directory, ROOT / "bench/chart.js")
        page = browser.new_page()
        page.add_style_tag(path=Path(directory, "chart.css"))
        page.add_script_tag(path=Path(directory, "chart.js"))
        durations_ms = [
            page.evaluate("points => redrawChart(points)", point_count) for _ in range(repeats + 1)
        ]
    return {"Redraw a chart": durations_ms[1:]}


def _time_library(demo_count: int, repeats: int) -> Timings:
    entry = ITEM_FORMATS["demos"].validate(write_demo(_solve_levels()[0]), "The demo")
    entries = [
        replace(entry, id=f"{index:032x}", name=f"run {index}") for index in range(demo_count)
    ]
    uploads = (
        write_demo(replace(_solve_levels()[0], metadata={"copy": copy_index}))
        for copy_index in range(repeats)
    )
    with TemporaryDirectory() as directory:
        library = Library(Path(directory))
        [fill_ms] = _time_repeats(1, lambda: list(map(library.add_item, entries)))
        timings = {
            "Library: fill": [fill_ms],
            "Library: list all": _time_repeats(repeats, partial(library.list_items, "demos")),
            "Library: search": _time_repeats(
                repeats, partial(library.list_items, "demos", "run 77")
            ),
        }
        start_time = time.perf_counter()
        with start_lab_server(directory) as url:
            send_request = partial(_send_request, HTTPConnection(urlsplit(url).netloc))
            send_request("/api/demos?limit=1")
            return timings | {
                "skyline serve answers": [1000 * (time.perf_counter() - start_time)],
                "HTTP: list all": _time_repeats(repeats, partial(send_request, "/api/demos")),
                "HTTP: list 50": _time_repeats(
                    repeats, partial(send_request, "/api/demos?limit=50")
                ),
                "HTTP: download": _time_repeats(
                    repeats, partial(send_request, f"/api/demos/{entries[0].id}")
                ),
                "HTTP: upload": _time_repeats(
                    repeats, lambda: send_request("/api/demos", next(uploads))
                ),
            }


def _send_request(connection: HTTPConnection, path: str, body: bytes | None = None) -> bytes:
    connection.request("POST" if body else "GET", path, body)
    response = connection.getresponse()
    if response.status >= 400:
        raise RuntimeError(f"{path} returned {response.status}: {response.read()!r}")
    return response.read()


_JOBS: dict[Callable[[int, int], Timings], tuple[int, str]] = {
    _time_cloning: (10, "demos"),
    _time_evaluation: (200, "levels"),
    _time_verification: (50, "demos"),
    _time_generation: (1000, "levels"),
    _time_solver: (10, "levels"),
    _time_wide_checkpoints: (48, "hidden units"),
    _time_long_checkpoints: (1000, "iterations"),
    _time_charts: (10_000, "points"),
    _time_library: (1000, "demos"),
}
