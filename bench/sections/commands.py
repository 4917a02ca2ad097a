"""Times the features other than training through each interface, at two sizes."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx2
from playwright.sync_api import Browser

from bench.figures import Figure
from bench.plan import Plan
from bench.processes import SKYLINE, capture_output
from bench.sections.interfaces import Timings, measure_sizes, time_call
from bench.servers import open_browser, start_lab_server
from lab import api
from lab.formats.model_files import read_model_bytes
from lab.testing import LabPage

_TRIAL_DECISIONS = 4096
_PROTOCOL_TIMEOUT_MS = 900_000


class _Session(NamedTuple):
    url: str
    browser: Browser


def measure_commands(plan: Plan) -> Iterator[Figure]:
    """One round at each of two sizes, in every interface that has the feature. The terminal's time
    includes its start-up, and it has its default workers. A trial of `tune` has one seed and 4,096
    decisions. The teacher, the dataset's model and the verified model are `robust`. Share runs from
    the press of its button, after the evaluation. HTTP is the embedded player's first request for
    each model.
    """
    with start_lab_server() as url, open_browser() as browser:
        session = _Session(url, browser)
        features: dict[str, tuple[int, Callable[[Path, int], Timings]]] = {
            "Tune, by trials": (2, _time_tune),
            "Teach, by teacher decisions": (300, _time_teach),
            "Dataset, by episodes": (100, _time_dataset),
            "Verify, by held-out levels": (200, _time_verify),
            "Protocol, by decisions": (2048, partial(_time_protocol, session)),
            "Embed, by models": (1, partial(_time_embed, session)),
            "Share, by held-out levels": (200, partial(_time_replay_download, session)),
        }
        for name, (size, timer) in features.items():
            yield from measure_sizes(plan, name, size, timer)


def _time_command(*arguments: object) -> float:
    return time_call(capture_output, *SKYLINE, *map(str, arguments))


def _time_tune(directory: Path, trial_count: int) -> Timings:
    search_path = directory / "search.toml"
    search_path.write_text(
        f"seeds = [1]\ntest_seeds = []\ntrials = {trial_count}\n"
        f"[settings]\ndecisions = {_TRIAL_DECISIONS}\n"
        "[ranges]\nlearning_rate = {low = 1e-3, high = 3e-2, log = true}\n"
    )
    return {
        "Python": time_call(api.tune, search_path, directory / "python"),
        "terminal": _time_command("tune", search_path, "--out", directory / "terminal"),
    }


def _time_teach(directory: Path, decisions: int) -> Timings:
    flags = "--teacher=robust", f"--teacher-decisions={decisions}", f"--out={directory / 'out'}"
    return {
        "Python": time_call(
            api.teach, "robust", out=directory / "python", teacher_decisions=decisions
        ),
        "terminal": _time_command("teach", *flags),
    }


def _time_dataset(directory: Path, episodes: int) -> Timings:
    flags = f"--episodes={episodes}", f"--out={directory / 'terminal-v0'}"
    return {
        "Python": time_call(
            api.export_dataset, "robust", directory / "python-v0", episodes=episodes
        ),
        "terminal": _time_command("dataset", "robust", *flags),
    }


def _time_verify(directory: Path, level_count: int) -> Timings:
    report_directory = directory / "report"
    capture_output(*SKYLINE, "report", "robust", f"--wide={level_count}", "--out", report_directory)
    return {
        "Python": time_call(api.verify, report_directory),
        "terminal": _time_command("verify", report_directory),
    }


def _time_protocol(session: _Session, directory: Path, decisions: int) -> Timings:
    timings = {"terminal": _time_command("protocol", "--decisions", decisions, "--out", directory)}
    with session.browser.new_context() as context:
        lab = LabPage(context.new_page(), session.url)
        lab.open(view="train", recipe="classic", decisions=decisions)
        lab.click_button("Run the founding experiment")
        results = lab.page.locator(".protocol-results")
        return timings | {"page": time_call(results.wait_for, timeout=_PROTOCOL_TIMEOUT_MS)}


def _time_embed(session: _Session, directory: Path, model_count: int) -> Timings:
    model_paths = [directory / f"model-{index}.safetensors" for index in range(model_count)]
    item_ids = []
    for seed, path in enumerate(model_paths, model_count):
        run_directory = directory / path.stem
        # Each model records other training levels, so that the server cannot reuse a replay.
        api.train(out=run_directory, first_level=1000 * seed, init="robust", decisions=1)
        shutil.copy(run_directory / "actor.safetensors", path)
        response = httpx2.post(
            f"{session.url}api/library", content=path.read_bytes(), trust_env=False
        )
        item_ids.append(response.json()["id"])

    def request_replays() -> None:
        for item_id in item_ids:
            replay_url = f"{session.url}api/embed/{item_id}.bin"
            httpx2.get(replay_url, trust_env=False, timeout=None).raise_for_status()

    flags = [f"--model={path}" for path in model_paths]
    return {
        "terminal": _time_command("export", directory / "site", *flags),
        "HTTP": time_call(request_replays),
    }


def _time_replay_download(session: _Session, directory: Path, level_count: int) -> Timings:
    model_path = directory / "model.safetensors"
    model_path.write_bytes(read_model_bytes("robust"))
    with session.browser.new_context() as context:
        lab = LabPage(context.new_page(), session.url)
        lab.evaluate(model_path, wide=level_count)
        return {"page": time_call(lab.download_file, "Share")}
