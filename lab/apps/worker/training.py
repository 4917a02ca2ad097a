"""The page's training service. The page sets the pace and relays requests to other workers."""

import json
import time
import uuid
from collections.abc import Container, Iterator
from dataclasses import replace
from typing import Final, Literal, NotRequired, TypedDict

from lab.apps.worker.charts import (
    RETURN_CHARTS,
    ChartSpec,
    CurveLabels,
    add_custom_return_charts,
    build_outcome_charts,
    get_pinned_chart,
)
from lab.apps.worker.choices import LevelText, read_level
from lab.apps.worker.dry_run import estimate_duration
from lab.apps.worker.episodes import Playback, replay_actions
from lab.apps.worker.evaluation import run_time_slice
from lab.apps.worker.form import Form, MethodInfo, build_form, describe_method
from lab.apps.worker.gallery import GalleryPage, build_gallery
from lab.apps.worker.metrics_cursor import MetricsCursor, MetricsDelta, TrainingEpisode
from lab.errors import LabError
from lab.evaluation.suites import CUSTOM, Suite
from lab.experiments.protocol import design
from lab.experiments.seeds import get_seed_overrides
from lab.formats.actor import Actor
from lab.formats.demo import Demo, read_demo, write_demo
from lab.formats.model_types import read_model
from lab.games.catalogue import GAMES
from lab.games.interface import Game, Level
from lab.learners.catalogue import METHODS
from lab.learners.cloning.algorithm import CloningSummary
from lab.learners.interface import Learner
from lab.learners.ppo.config import PpoSettings
from lab.library.runs import convert_actor
from lab.training.callbacks.base import TrainerCallback
from lab.training.callbacks.evaluation import InlineEvaluation
from lab.training.checkpoints import read_record, resume_run, save_run
from lab.training.config import RunSettings, resolve_run_settings, set_block_size
from lab.training.evaluation_jobs import get_evaluation_settings
from lab.training.records import Request, Score, Stage
from lab.training.trainer import Trainer

FRAME_BUDGET: Final = 64
"""The default block size. An animation frame processes this many samples, or one larger block."""
_LARGE_BLOCK_SIZE: Final = 512
"""The block size of `fast` with a small network, whose decisions cost 25% more in blocks of 64."""
_MAX_SMALL_NETWORK_UNITS: Final = 128

_SLICE_SECONDS = 0.025
_TURBO_BUDGET = 1024
_MAX_LISTED_LEVELS = 40

Pace = Literal["watch", "turbo"]


class RunPlan(TypedDict):
    overrides: dict[str, str]
    demos: list[str]
    """The ids that were passed to `add_demo`."""
    levels: list[LevelText]
    uses_solver_demos: NotRequired[bool]
    """Whether the solver's demos of the campaign replace `demos`."""


class ValidationFailure(TypedDict):
    error_message: str
    setting: str | None


class Preview(TypedDict):
    levels: list[str]
    """The levels that can be pinned. It is empty if environment 0 samples levels as others do."""
    pinned: str
    episode: Playback


class Update(MetricsDelta):
    stage: Stage | Literal["stopped"]
    decisions: int
    samples: int
    fraction_done: float
    remaining_seconds: dict[str, float]
    """The estimated time until this stage ends, for each pace that has an estimate."""
    has_request: bool
    is_consistent: bool
    """False once an exception has interrupted a step. The run cannot then continue or be saved."""
    done: bool
    """Whether training has ended or is waiting for evaluations."""


class RunResults(TypedDict):
    charts: list[ChartSpec]
    cloning: CloningSummary | None
    best: Score | None
    reports: dict[str, str]
    """The new reports, as JSON."""


class RunProgress(TypedDict):
    update: Update
    run_results: RunResults


class MainSettings(TypedDict):
    game: str
    recipe: str
    seed: int
    decisions: int
    has_code: bool


class OpenedRun(RunProgress):
    id: str
    levels: list[str]
    pinned: str
    episode: Playback | None
    settings: MainSettings
    method: MethodInfo
    has_onnx: bool
    makes_demos: bool
    evolves: bool
    warning: str | None


class Estimate(TypedDict):
    done: bool
    seconds: float | None
    """The estimated duration of training in Turbo."""


class SeedProgress(TypedDict):
    fraction_done: float
    done: bool


class NextRequest(TypedDict):
    request: Request | None
    update: Update


class Training:
    def __init__(self) -> None:
        self._demos: dict[str, Demo] = {}
        self._prepared: tuple[object, Trainer] | None = None
        self._current: tuple[Trainer, MetricsCursor] | None = None
        self._duration_estimate: tuple[RunSettings, Iterator[float | None]] | None = None
        self._pace: Pace = "watch"
        self._busy_seconds = self._pace_start_seconds = 0.0
        self._evaluation = InlineEvaluation(_TURBO_BUDGET)

    def get_form(self, overrides: dict[str, str], parent: bytes | None = None) -> Form:
        return build_form(overrides, None if parent is None else read_model(parent))

    def list_missing_demos(self, ids: list[str]) -> list[str]:
        """Discard the demos that are not in `ids`, and return the ids that `add_demo` must add."""
        self._demos = {demo_id: demo for demo_id, demo in self._demos.items() if demo_id in ids}
        return [demo_id for demo_id in ids if demo_id not in self._demos]

    def add_demo(self, demo_id: str, file_bytes: bytes) -> None:
        """Add one demo, so that the page can show progress and cancel between calls."""
        self._demos[demo_id] = read_demo(file_bytes, f"Demo {demo_id}")

    def prepare_run(
        self, plan: RunPlan, parent: bytes | None = None
    ) -> Preview | ValidationFailure:
        """Build the run that `start_run` will use, so that starting it cannot fail."""
        try:
            run = self._get_prepared_run(plan, parent)
        except LabError as error:
            return ValidationFailure(error_message=str(error), setting=error.setting)
        return _build_preview(run)

    def estimate_time(self) -> Estimate:
        """Time a disposable copy of the prepared run for one time slice, if its network is slow."""
        settings = self._prepared and self._prepared[1].settings
        if not (isinstance(settings, PpoSettings) and settings.decisions and _is_slow(settings)):
            return {"done": True, "seconds": None}
        if not self._duration_estimate or self._duration_estimate[0] is not settings:
            self._duration_estimate = settings, estimate_duration(settings, FRAME_BUDGET)
        if (seconds := run_time_slice(self._duration_estimate[1])[-1]) is not None:
            self._duration_estimate = None
        return {"done": seconds is not None, "seconds": seconds}

    def start_run(self) -> OpenedRun:
        if not self._prepared:
            raise LabError("No run is ready to start.")
        return self._set_current_run(self._prepared[1])

    def prepare_and_start(self, overrides: dict[str, str]) -> OpenedRun:
        """Prepare and start a run in one call, which raises any validation error."""
        return self._set_current_run(
            self._build_run({"overrides": overrides, "demos": [], "levels": []}, None)
        )

    def list_packages(self, checkpoint: bytes, source_name: str) -> tuple[str, ...]:
        """Return the packages that the page must load before `open_run` can open `checkpoint`."""
        return METHODS[read_record(checkpoint, source_name).settings["learner"]].packages

    def open_run(self, checkpoint: bytes, source_name: str) -> OpenedRun:
        """Open `checkpoint`. A run from the page keeps its block size, and so its result."""
        return self._set_current_run(*resume_run(checkpoint, source_name, _choose_block_size))

    def fork_run(self, run_id: str = "") -> str:
        """Assign and return a new run id, so that saving does not overwrite the original run."""
        self._run.id = run_id or uuid.uuid4().hex
        return self._run.id

    def advance_frame(self) -> Update:
        """Train for one animation frame."""
        return self._build_update(self._advance_run("watch", FRAME_BUDGET, 0))

    def advance_turbo(self) -> Update:
        """Train for one time slice, after which the worker can answer other calls."""
        sample_count = self._advance_run("turbo", _TURBO_BUDGET, _SLICE_SECONDS)
        return self._build_update(sample_count, prefetches=True)

    def make_seed_plans(
        self, plan: RunPlan, count: int, parent: bytes | None = None
    ) -> list[RunPlan]:
        """Return `plan` for `count` consecutive seeds. Each has its own levels, as in a sweep."""
        run, overrides = self._get_prepared_run(plan, parent), plan["overrides"]
        seeds = ((run.settings.seed + offset) % 2**32 for offset in range(count))
        vary_levels = "first_level" not in overrides
        overrides_by_seed = (
            get_seed_overrides(run.settings, run.custom_levels, seed, vary_levels) for seed in seeds
        )
        return [
            {
                **plan,
                "overrides": overrides
                | {name: str(value) for name, value in seed_overrides.items()},
            }
            for seed_overrides in overrides_by_seed
        ]

    def make_protocol_plans(self, plan: RunPlan) -> list[RunPlan]:
        """Return the founding experiment's runs, with the demos and the budget of `plan`."""
        overrides = design.make_overrides(plan["overrides"].get("decisions"))
        return [
            {
                "overrides": overrides | {"seed": str(seed)},
                "demos": plan["demos"] if has_demos else [],
                "levels": [],
                "uses_solver_demos": has_demos and not plan["demos"],
            }
            for seed, has_demos in design.list_runs()
        ]

    def advance_headless(self) -> SeedProgress:
        """Train for one time slice without display, and execute evaluations in this worker."""
        run = self._run
        self._advance_run("turbo", _TURBO_BUDGET, _SLICE_SECONDS, self._evaluation)
        fraction = run.decisions / (run.settings.decisions or 1)
        return {"fraction_done": min(fraction, 1), "done": run.is_complete}

    def stop_run(self) -> Update:
        self._run.stop()
        return self._build_update()

    def resume_run(self) -> RunProgress:
        """Undo a stop. This removes the final score, so the update resends the complete curves."""
        run, cursor = self._require_run()
        run.resume()
        cursor.rewind()
        return self._build_progress()

    def pin_level(self, name: str) -> None:
        self._run.envs.request_pin(name)

    def get_next_request(self) -> NextRequest:
        return {"request": self._run.get_next_request(), "update": self._build_update()}

    def record_result(self, result: str) -> RunProgress:
        """Record the JSON `result` of the request that `get_next_request` returned."""
        parsed_result = json.loads(result)
        self._run.record_result(parsed_result)
        return self._build_progress([parsed_result["kind"]])

    def get_new_episode(self) -> TrainingEpisode | None:
        return self._require_run()[1].read_new_episode()

    def get_protocol(self) -> dict[str, str]:
        """Return the settings of the run's final evaluation, as Evaluate's URL parameters."""
        protocol = get_evaluation_settings(self._run.settings, "final")
        return {"sampled": str(protocol.sampled).lower(), "sticky": f"{protocol.sticky:g}"}

    def get_gallery(self) -> GalleryPage:
        return build_gallery(self._run.envs.levels)

    def export_demos(self) -> list[bytes]:
        """Return the learner's cleared episodes as demo files, best first."""
        return [write_demo(demo) for demo in self._run.learner.export_demos()]

    def export_file(self, kind: Literal["actor", "onnx", "best", "checkpoint"]) -> bytes:
        run = self._run
        if kind == "checkpoint":
            if not run.is_consistent:
                raise LabError(
                    "The run failed during an update, so only its last checkpoint is available."
                )
            return save_run(run)
        actor = run.history.best_actor if kind == "best" else run.serialise_actor()
        if actor is None:
            raise LabError("This run has no best actor yet.")
        return convert_actor(actor, "onnx") if kind == "onnx" else actor

    @property
    def _run(self) -> Trainer:
        return self._require_run()[0]

    def _require_run(self) -> tuple[Trainer, MetricsCursor]:
        if not self._current:
            raise LabError("There is no run in this tab.")
        return self._current

    def _get_prepared_run(self, plan: RunPlan, parent: bytes | None) -> Trainer:
        if not self._prepared or self._prepared[0] != (plan, parent):
            self._prepared = None
            self._prepared = (plan, parent), self._build_run(plan, parent)
        return self._prepared[1]

    def _build_run(self, plan: RunPlan, parent: bytes | None) -> Trainer:
        """Build a run. The first custom level is pinned, unless `plan` pins another level."""
        model = None if parent is None else read_model(parent)
        settings = resolve_run_settings(
            plan["overrides"], model, is_displayed=True, allow_inapplicable=False
        )
        settings = set_block_size(settings, _choose_block_size(settings))
        custom_levels = _parse_custom_levels(GAMES[settings.game], plan["levels"])
        if custom_levels and not plan["overrides"].get("pinned"):
            settings = replace(settings, pinned=custom_levels[0].name)
        demos = [self._demos[demo_id] for demo_id in plan["demos"]]
        if plan.get("uses_solver_demos"):
            demos = design.solve_campaign()
        return Trainer(settings, demos, parent, custom_levels)

    def _set_current_run(self, run: Trainer, warning: str | None = None) -> OpenedRun:
        preview, settings = _build_preview(run), run.settings
        self._current, self._prepared = (run, MetricsCursor(run)), None
        self._duration_estimate, self._evaluation = None, InlineEvaluation(_TURBO_BUDGET)
        self._set_pace("watch")
        return {
            **preview,
            **self._build_progress(run.history.reports),
            "id": run.id,
            "settings": {
                "game": settings.game,
                "recipe": settings.to_dict()["recipe"],
                "seed": settings.seed,
                "decisions": settings.decisions,
                "has_code": bool(run.code),
            },
            "method": describe_method(settings.learner),
            "has_onnx": isinstance(run.learner.model(), Actor) and "observe" not in settings.hooks,
            "makes_demos": type(run.learner).export_demos is not Learner.export_demos,
            "evolves": settings.order == "evolve",
            "warning": warning,
        }

    def _set_pace(self, pace: Pace) -> None:
        self._run.clock.reset_estimate()
        self._pace, self._busy_seconds, self._pace_start_seconds = pace, 0, self._run.clock.seconds

    def _advance_run(
        self, pace: Pace, budget: int, seconds: float, *callbacks: TrainerCallback
    ) -> int:
        """Train for one step, and then for up to `seconds`. Return the update sample count."""
        if pace != self._pace:
            self._set_pace(pace)
        run, start_time = self._run, time.perf_counter()

        def should_continue(_metrics: object) -> bool:
            return time.perf_counter() - start_time < seconds and not run.must_wait

        sample_count = run.train(budget, should_continue, callbacks)
        self._busy_seconds += time.perf_counter() - start_time
        return sample_count

    def _estimate_remaining_seconds(self) -> dict[str, float]:
        """Return the estimate by pace. Turbo's is scaled by the worker's busy fraction."""
        remaining_seconds = self._run.remaining_seconds
        elapsed_seconds = self._run.clock.seconds - self._pace_start_seconds
        if not (remaining_seconds and elapsed_seconds):
            return {}
        return {"turbo": remaining_seconds * min(self._busy_seconds / elapsed_seconds, 1)} | {
            self._pace: remaining_seconds
        }

    def _build_update(self, sample_count: int = 0, prefetches: bool = False) -> Update:
        run, cursor = self._require_run()
        return {
            **cursor.read_delta(),
            "stage": "stopped" if run.stopped else run.stage,
            "decisions": run.decisions,
            "samples": sample_count,
            "fraction_done": run.fraction_done,
            "remaining_seconds": self._estimate_remaining_seconds(),
            "has_request": bool(run.pending or (prefetches and run.get_next_request())),
            "is_consistent": run.is_consistent,
            "done": run.must_wait,
        }

    def _build_progress(self, kinds: Container[str] = ()) -> RunProgress:
        """Return the update and the results, with the reports of `kinds`."""
        run, history = self._run, self._run.history
        has_inputs = bool(run.parent_file or run.demos or run.custom_levels)
        labels = CurveLabels(run.settings, has_inputs, history.checks)
        charts = build_outcome_charts([labels])
        if not run.game.has_goal:
            charts = [*RETURN_CHARTS, *(chart for chart in charts if not chart["is_fraction"])]
        if run.envs.is_pinned and run.settings.environments > 1:
            charts.insert(-1, get_pinned_chart(run.game.has_goal))
        if "reward" in run.settings.hooks:
            charts = add_custom_return_charts(charts)
        charts = [
            chart
            | {
                "description": f"{chart['description']} "
                f"{labels.describe_conditions(chart['metric'])}"
            }
            for chart in charts
        ]
        reports = {
            kind: json.dumps(report) for kind, report in history.reports.items() if kind in kinds
        }
        results = RunResults(
            charts=charts, cloning=history.cloning, best=history.best, reports=reports
        )
        return {"update": self._build_update(), "run_results": results}


def _is_slow(settings: PpoSettings) -> bool:
    return bool(settings.memory or settings.network == "cnn" or settings.observation == "pixels")


def _choose_block_size(settings: RunSettings) -> int:
    """Return the maximum number of update samples that are processed without interruption."""
    is_small = (
        isinstance(settings, PpoSettings)
        and not (_is_slow(settings) or settings.hooks)
        and sum(settings.hidden) <= _MAX_SMALL_NETWORK_UNITS
    )
    return (
        _LARGE_BLOCK_SIZE if is_small and settings.to_dict()["recipe"] == "fast" else FRAME_BUDGET
    )


def _parse_custom_levels(game: Game, texts: list[LevelText]) -> list[Level]:
    """Parse `texts`, and make the level names unique, because a level is pinned by its name."""
    campaign, levels = game.campaign(), [read_level(game, text) for text in texts]
    unique_names = Suite(CUSTOM, [*campaign, *levels], 1).level_names[len(campaign) :]
    return [
        level if name == level.name else game.parse_level(level.text, name)
        for level, name in zip(levels, unique_names, strict=True)
    ]


def _build_preview(run: Trainer) -> Preview:
    levels, pinned_level = run.envs.levels, run.envs.levels[run.envs.pinned_index]
    return {
        "levels": levels.list_names()[:_MAX_LISTED_LEVELS] if run.envs.is_pinned else [],
        "pinned": pinned_level.name,
        "episode": replay_actions(pinned_level),
    }
