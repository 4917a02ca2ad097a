"""Times each training feature through each interface, at a typical size and at ten times that."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode

import httpx2
from playwright.sync_api import Browser

from bench.figures import Figure
from bench.plan import Plan, log_progress
from bench.processes import SKYLINE, capture_output
from bench.servers import open_browser, start_lab_server
from bench.train_page import start_training, wait_for_train_button
from lab import api

Timings = dict[str, float]
"""The seconds that each interface took."""

_DECISIONS = 4096
_SETTINGS_BY_FEATURE: dict[str, dict[str, Any]] = {
    "Evolving levels": {"order": "evolve"},
    "Start states": {"start_states": "solver"},
    "Memory": {"memory": 32},
    "Long levels and the memory loss": {
        "order": "evolve",
        "long_levels": 0.1,
        "memory": 32,
        "memory_weight": 0.5,
    },
    "Convolution": {"network": "cnn"},
    "Pixels": {"observation": "pixels"},
    "Continuous": {"game": "gym:Pendulum-v1"},
    "SOAP": {"preconditioner": "soap", "minibatch": 2048},
}
_SEEDS = [1, 2, 3]


def measure_interfaces(plan: Plan) -> Iterator[Figure]:
    """One round of 4,096 decisions and of 40,960. Python and the terminal include the verdict, and
    the terminal its start-up. The page runs from the press of Train to the last update, or for
    seeds to their interval. HTTP uploads the run's checkpoint and downloads it.
    """
    with start_lab_server() as url, open_browser() as browser:
        timers = {
            name: partial(_time_run, url, browser, settings)
            for name, settings in _SETTINGS_BY_FEATURE.items()
        }
        timers["Three seeds"] = partial(_time_seeds, url, browser)
        for name, timer in timers.items():
            yield from measure_sizes(plan, name, _DECISIONS, timer)


def measure_sizes(
    plan: Plan, name: str, usual_size: int, timer: Callable[[Path, int], Timings]
) -> Iterator[Figure]:
    """Call `timer` with an empty directory and `usual_size`, and then with ten times that size."""
    log_progress(name)
    for size in (plan.scale_size(usual_size), plan.scale_size(10 * usual_size)):
        with TemporaryDirectory() as directory:
            timings = timer(Path(directory), size)
        for interface, seconds in timings.items():
            yield Figure(f"{name}, {interface}, {size:,}", "s", [seconds])


def time_call(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> float:
    start_time = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start_time


def _time_run(
    url: str, browser: Browser, settings: dict[str, Any], directory: Path, decisions: int
) -> Timings:
    """Return the seconds that one training run takes, by interface."""
    settings = settings | {"decisions": decisions}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    timings = {
        "Python": time_call(api.train, out=directory / "python", **settings),
        "terminal": time_call(
            capture_output, *SKYLINE, "train", *flags, f"--out={directory / 'terminal'}"
        ),
    }

    def upload_and_download() -> None:
        checkpoint = (directory / "python/checkpoint.safetensors").read_bytes()
        item = httpx2.post(f"{url}api/runs", content=checkpoint, trust_env=False).json()
        httpx2.get(f"{url}api/runs/{item['id']}", trust_env=False).raise_for_status()

    timings["HTTP"] = time_call(upload_and_download)
    with start_training(browser, url, pace="turbo", **settings) as page:
        page.wait_until("probe.ended")
        return timings | {"page": page.get_seconds_until("ended") or 0}


def _time_seeds(url: str, browser: Browser, directory: Path, decisions: int) -> Timings:
    """Return the seconds that three seeds and their report take, by interface."""

    def time_python_api() -> None:
        api.sweep({"seeds": _SEEDS, "settings": {"decisions": decisions}}, directory / "python")
        api.report(directory / "python", directory / "python/report")

    def time_terminal() -> None:
        sweep_path, output_directory = directory / "seeds.toml", directory / "terminal"
        sweep_path.write_text(f"seeds = {_SEEDS}\n[settings]\ndecisions = {decisions}\n")
        capture_output(*SKYLINE, "sweep", sweep_path, "--out", output_directory)
        capture_output(*SKYLINE, "report", output_directory, "--out", output_directory / "report")

    timings = {"Python": time_call(time_python_api), "terminal": time_call(time_terminal)}
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{url}?{urlencode({'decisions': decisions})}")
        wait_for_train_button(page)
        page.get_by_role("button", name="Run 3 seeds").click()
        seeds_panel = page.get_by_role("region", name="Seeds")
        return timings | {"page": time_call(seeds_panel.wait_for, timeout=600_000)}
