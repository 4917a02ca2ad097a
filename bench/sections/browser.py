"""Training in the real page: its speed against TensorFlow.js, its frames and its memory."""

import statistics
import subprocess
import time
from collections.abc import Iterator

from playwright.sync_api import Browser

from bench.figures import Figure, compute_ratios
from bench.peers.site import call_peer, serve_peer_site
from bench.plan import Plan, log_progress
from bench.servers import open_browser, start_lab_server
from bench.train_page import start_training
from lab.training.config import resolve_run_settings

MAX_WORKER_MB = 400
_DECISIONS_BY_RECIPE = {"classic": 80_000, "fast": 400_000}
_PEER_SECONDS = 3
_THREAD_COUNTS = (1, 2)
_GRADIENT_LABELS = {"automatic": "automatic", "handWritten": "hand-written"}
_TARGET_RATIOS = {
    ("classic", "automatic"): 2.5,
    ("fast", "automatic"): 3.5,
    ("fast", "handWritten"): 1.5,
}
_FRAME_SECONDS = 8
_SOAK_SAMPLE_COUNT = 10
_SOAK_SECONDS = 1800


def run_tfjs(
    browser: Browser, site_url: str, plan: Plan, recipe: str, kind: str
) -> list[dict[str, float]]:
    """Time TensorFlow.js with gradients of `kind`. Return its response for each thread count."""
    settings = resolve_run_settings({"recipe": recipe})
    if (len(settings.hidden), settings.activation, settings.frames) != (1, "tanh", 1):
        raise NotImplementedError("The TensorFlow.js peer has one hidden layer of tanh.")
    request = {"settings": settings.to_dict(), "seconds": _PEER_SECONDS * plan.scale, "kind": kind}
    return [
        call_peer(browser, site_url, "tfjs.js", request | {"threads": thread_count})[0]
        for thread_count in _THREAD_COUNTS
    ]


def compute_on_time_percent(frame_milliseconds: list[float]) -> float:
    return 100 * statistics.mean(frame_ms <= 20 for frame_ms in frame_milliseconds)


def measure_speed(plan: Plan) -> Iterator[Figure]:
    """The lab trains in Turbo in the real page, for 80,000 decisions of classic and 400,000 of
    fast. Its clock runs from the press of Train to the last update, so it covers set-up, the game,
    level generation, drawing and periodic evaluations, but not Python's boot or the final verdict.
    TensorFlow.js runs the same networks and recipe on wasm SIMD, with the better of one thread and
    two. Its clock covers only 3 s of whole iterations after a warm-up, on an environment that costs
    nothing.
    """
    gradient_errors = []
    with start_lab_server() as url, serve_peer_site() as site_url, open_browser() as browser:
        for recipe, decisions in _DECISIONS_BY_RECIPE.items():
            query = {"recipe": recipe, "decisions": plan.scale_size(decisions), "pace": "turbo"}
            lab_rates, peer_rates = [], {kind: [] for kind in _GRADIENT_LABELS}
            for seed in plan.iterate_rounds():
                with start_training(browser, url, seed=seed, **query) as page:
                    lab_rates.append(page.measure_rate())
                for kind, rates in peer_rates.items():
                    responses = run_tfjs(browser, site_url, plan, recipe, kind)
                    rates.append([response["rate"] for response in responses])
                    gradient_errors += [response["disagreement"] for response in responses]
            yield Figure(f"{recipe}: lab", "decisions/s", lab_rates)
            for kind, label in _GRADIENT_LABELS.items():
                target_ratio = _TARGET_RATIOS.get((recipe, kind))
                for index, thread_count in enumerate(_THREAD_COUNTS):
                    rates = [round_rates[index] for round_rates in peer_rates[kind]]
                    yield Figure(
                        f"{recipe}: TF.js, {label}, threads {thread_count}", "decisions/s", rates
                    )
                ratios = compute_ratios(lab_rates, map(max, peer_rates[kind]))
                yield Figure(f"{recipe}: ratio to {label}", "×", ratios, target_ratio)
    yield Figure("Hand-written gradients' error", "", [max(gradient_errors)], max_target=1e-3)


def measure_frames(plan: Plan) -> Iterator[Figure]:
    """The gaps between animation frames in the first 8 s after the press of Train, with the default
    settings and the canvas in sight, in headless Chromium at 1280 by 720.
    """
    with start_lab_server() as url, open_browser() as browser:
        for pace in ("watch", "turbo"):
            frame_times_by_run = []
            for _ in plan.iterate_rounds():
                with start_training(browser, url, pace=pace) as page:
                    page.wait_seconds(_FRAME_SECONDS * plan.scale)
                    frame_times_by_run.append(page.get_frame_milliseconds())
            on_time_percents = list(map(compute_on_time_percent, frame_times_by_run))
            frame_rates = [
                1000 / statistics.mean(frame_times) for frame_times in frame_times_by_run
            ]
            yield Figure(f"{pace}: frames a second", "", frame_rates, min_target=59)
            yield Figure(f"{pace}: frames within 20 ms", "%", on_time_percents, min_target=99)
            yield Figure(f"{pace}: longest frame", "ms", list(map(max, frame_times_by_run)))


def measure_soak(plan: Plan) -> Iterator[Figure]:
    """One run in Turbo on 10,000 levels, for at least 10M decisions and 30 minutes. At each tenth
    it reads the wasm memory of the largest worker, and the resident memory of the tab's whole
    process, which also holds the page and the other workers. The first half is the warm-up.
    """
    decisions, wasm_mb, tab_mb = plan.scale_size(10_000_000), [], []
    query = {"decisions": 10**9, "levels": plan.scale_size(10_000), "pace": "turbo"}
    with (
        start_lab_server() as url,
        open_browser() as browser,
        start_training(browser, url, **query) as page,
    ):
        for sample_number in range(1, _SOAK_SAMPLE_COUNT + 1):
            for _ in range(plan.scale_size(_SOAK_SECONDS) // _SOAK_SAMPLE_COUNT):
                time.sleep(1)
            page.wait_until(f"probe.decisions >= {decisions * sample_number // _SOAK_SAMPLE_COUNT}")
            wasm_mb.append(page.get_worker_megabytes())
            tab_mb.append(_measure_tab_memory(browser))
            log_progress(f"{sample_number}: worker {wasm_mb[-1]:.0f} MB, tab {tab_mb[-1]:.0f} MB")
        yield Figure("Decisions", "", [page.page.evaluate("probe.decisions")])
    midpoint_index = _SOAK_SAMPLE_COUNT // 2 - 1
    yield Figure("Worker at the end", "MB", wasm_mb[-1:], max_target=MAX_WORKER_MB)
    yield Figure(
        "Its growth after warm-up", "MB", [wasm_mb[-1] - wasm_mb[midpoint_index]], max_target=5
    )
    yield Figure("Whole tab after warm-up", "MB", tab_mb[midpoint_index:])
    yield Figure(
        "Its growth after warm-up", "MB", [tab_mb[-1] - tab_mb[midpoint_index]], max_target=25
    )


def _measure_tab_memory(browser: Browser) -> float:
    """Return the resident memory of the largest renderer process, in megabytes."""
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    renderer_ids = ",".join(
        str(process["id"]) for process in processes if process["type"] == "renderer"
    )
    kibibytes = subprocess.check_output(["ps", "-o", "rss=", "-p", renderer_ids]).split()
    return max(map(int, kibibytes)) * 1024 / 1e6
