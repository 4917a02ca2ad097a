"""The wait from Train to a good agent in the page, against an earlier commit and TensorFlow.js."""

from collections.abc import Iterator
from typing import NamedTuple

from playwright.sync_api import Browser

from bench.figures import Figure, compute_ratios
from bench.peers.site import serve_peer_site
from bench.plan import Plan, log_progress
from bench.sections.browser import compute_on_time_percent, run_tfjs
from bench.servers import open_browser, start_lab_server
from bench.train_page import start_training
from bench.trainers import RACE_GOAL, measure_clear_percent
from lab.training.config import resolve_run_settings


class _RunResult(NamedTuple):
    verdict_seconds: float
    goal_seconds: float
    has_reached_goal: bool
    rate: float
    clear_percent: float
    on_time_percent: float


def measure_wait(plan: Plan) -> Iterator[Figure]:
    """One default run in Turbo for each side and round, with the round's number as its seed. The
    sides are this tree and the checkout in --baseline, and they take turns to go first. Every clock
    starts at the press of Train. The time to 90% ends when the page receives a validation score of
    90% or more, at the run's own validation interval. If none does, it is the time to the verdict,
    marked ">". The rate covers training only, and the frames cover the verdict too. The downloaded
    actor plays each test level once, greedily. TensorFlow.js is timed as in `browser`.
    """
    if not plan.baseline:
        raise SystemExit("wait requires --baseline, a checkout in which build_wasm.py has run.")
    lab_runs, baseline_runs, peer_rates, gradient_errors = [], [], [], []
    with (
        start_lab_server() as lab_url,
        start_lab_server(checkout=plan.baseline.resolve()) as baseline_url,
        serve_peer_site() as site_url,
        open_browser() as browser,
    ):
        sides = [(lab_url, lab_runs), (baseline_url, baseline_runs)]
        for seed in plan.iterate_rounds():
            for url, runs in sides:
                runs.append(_measure_run(browser, url, plan, seed))
                log_progress(f"{'lab' if url == lab_url else 'baseline'}: {runs[-1]}")
            sides.reverse()
            responses = run_tfjs(browser, site_url, plan, "fast", "handWritten")
            peer_rates.append(max(response["rate"] for response in responses))
            gradient_errors += [response["disagreement"] for response in responses]

    lab, baseline = (
        _RunResult(*map(list, zip(*runs, strict=True))) for runs in (lab_runs, baseline_runs)
    )
    for name, side in (("Lab", lab), ("Baseline", baseline)):
        min_clear_percent, min_on_time_percent = (94, 99) if side is lab else (None, None)
        bound = "" if all(side.has_reached_goal) else ">"
        yield Figure(f"{name}: Train to the verdict", "s", side.verdict_seconds)
        yield Figure(f"{name}: Train to 90% of validation", "s", side.goal_seconds, bound=bound)
        yield Figure(f"{name}: rate", "decisions/s", side.rate)
        yield Figure(
            f"{name}: {plan.levels.name} cleared", "%", side.clear_percent, min_clear_percent
        )
        yield Figure(f"{name}: frames within 20 ms", "%", side.on_time_percent, min_on_time_percent)
    yield Figure("TF.js, hand-written: rate", "decisions/s", peer_rates)
    yield Figure("Its gradients' error", "", [max(gradient_errors)], max_target=1e-3)

    verdict_ratios = compute_ratios(lab.verdict_seconds, baseline.verdict_seconds)
    yield Figure("Time to the verdict over the baseline's", "×", verdict_ratios, max_target=0.35)
    bounds = {(True, True): "", (True, False): "<", (False, True): ">", (False, False): "?"}
    yield Figure(
        "Time to 90% over the baseline's",
        "×",
        compute_ratios(lab.goal_seconds, baseline.goal_seconds),
        max_target=0.4,
        bound=bounds[all(lab.has_reached_goal), all(baseline.has_reached_goal)],
    )
    yield Figure("Rate over the baseline's", "×", compute_ratios(lab.rate, baseline.rate), 1.8)
    yield Figure("Rate over TF.js's", "×", compute_ratios(lab.rate, peer_rates), min_target=1)


def _measure_run(browser: Browser, url: str, plan: Plan, seed: int) -> _RunResult:
    """Train with the defaults of the page at `url`. A scaled plan gives both sides one budget."""
    decisions = plan.scale_size(resolve_run_settings({}).decisions)
    overrides = {} if plan.scale == 1 else {"decisions": decisions}
    with start_training(browser, url, pace="turbo", seed=seed, **overrides) as page:
        rate = page.measure_rate()
        page.wait_until("probe.verdict")
        verdict_seconds = page.get_seconds_until("verdict")
        start_ms, validations = page.page.evaluate("[probe.started, probe.validations]")
        on_time_percent = compute_on_time_percent(page.get_frame_milliseconds())
        actor = page.download_actor()
    goal_times = [(ms - start_ms) / 1000 for ms, score in validations if score >= RACE_GOAL]
    return _RunResult(
        verdict_seconds,
        min(goal_times, default=verdict_seconds),
        bool(goal_times),
        rate,
        measure_clear_percent(actor, plan.levels),
        on_time_percent,
    )
