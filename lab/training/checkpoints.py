"""Saves a run between any two steps, and restores it.

Restoring validates all of the state, so a later exception from the run indicates a bug.
"""

import platform
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from traceback import walk_tb
from typing import Annotated, Any, NamedTuple, NotRequired, TypedDict

import msgspec
import numpy as np

from lab import __version__
from lab.errors import LabError
from lab.evaluation.report import Report
from lab.formats.checkpoint import read_checkpoint, write_checkpoint
from lab.formats.demonstrations import read_demonstration
from lab.formats.migrations.checkpoint import migrate_checkpoint
from lab.formats.model import write_model
from lab.formats.model_types import read_model
from lab.formats.observe_identity import allow_changed_observe_hook
from lab.formats.unavailable import resolve_stored_game
from lab.games.catalogue import GAMES
from lab.games.interface import is_playable
from lab.learners.cloning.algorithm import CloningSummary
from lab.learners.interface import Metrics
from lab.learners.ppo.config import PpoSettings
from lab.learners.ppo.learner import load_critic_layers
from lab.nn import Array
from lab.nn.network import LayerWeights
from lab.plugins import CodeRecord
from lab.settings import Value
from lab.state import Count, require_valid, restore_array, validate_type
from lab.training.config import (
    RunSettings,
    get_settings_class,
    load_stored_settings,
    set_block_size,
)
from lab.training.game_identity import GameIdentity, require_same_game
from lab.training.history import History, make_final_score
from lab.training.records import (
    Event,
    PendingEvaluation,
    RunProvenance,
    Score,
    Stage,
    describe_provenance,
)
from lab.training.trainer import Trainer
from lab.training.user_code import require_code

_INTERNAL_PACKAGES = {"lab", "numpy", "neat", *sys.stdlib_module_names}
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class _State(TypedDict):
    id: str
    settings: dict[str, Value]
    stage: Stage
    decisions: Count
    actor: bytes
    history: object
    origin: str
    demos: list[bytes]
    parent: bytes | None
    own_levels: list[tuple[str, str]]
    stages: list[Stage]
    initial: bytes | None
    scaling: Array | None
    pending: list[PendingEvaluation]
    clock: tuple[Count, _Seconds, Count, _Seconds]
    learner: Any
    rollout: Any
    recording: Any
    random: Any
    code: NotRequired[list[CodeRecord]]
    game_identity: NotRequired[GameIdentity | None]


class RunSummary(TypedDict):
    id: str
    stage: Stage
    decisions: int
    settings: dict[str, Value]
    started_from: RunProvenance
    cloning: CloningSummary | None
    events: list[Event]
    best: Score | None
    checks: list[Score]
    code: list[CodeRecord]
    game_identity: str | None


class RunData(RunSummary):
    metrics: list[Metrics]
    reports: dict[str, Report]


@dataclass(frozen=True)
class RunRecord:
    """The settings and results in a checkpoint, which can be read without restoring the run."""

    id: str
    settings: dict[str, Any]
    stage: Stage
    decisions: int
    actor: bytes
    history: History
    started_from: RunProvenance
    code: list[CodeRecord]
    game_identity: GameIdentity | None = None

    def build_summary(self) -> RunSummary:
        return {
            "id": self.id,
            "stage": self.stage,
            "decisions": self.decisions,
            "settings": self.settings,
            "started_from": self.started_from,
            "cloning": self.history.cloning,
            "events": self.history.events,
            "best": self.history.best,
            "checks": self.history.checks,
            "code": self.code,
            "game_identity": self.game_identity["identity"] if self.game_identity else None,
        }

    def to_dict(self) -> RunData:
        history = self.history
        return {
            **self.build_summary(),
            "metrics": history.metrics.read_rows(),
            "reports": history.reports,
        }


class SavedNetworks(NamedTuple):
    actor: bytes
    learner: str
    critic: LayerWeights | None
    """PPO's critic, scaled so that its values are in the game's reward units."""
    normaliser_statistics: Array | None
    """The means and standard deviations of the critic's inputs, with shape [2, features]."""


def make_run_record(run: Trainer) -> RunRecord:
    """Return the current settings and results of `run`."""
    settings, actor = run.settings.to_dict(), run.serialise_actor()
    return RunRecord(
        run.id,
        settings,
        run.stage,
        run.decisions,
        actor,
        run.history,
        run.provenance,
        run.code,
        run.game_identity,
    )


def save_run(run: Trainer) -> bytes:
    """Return the checkpoint file of `run`."""
    state: _State = {
        "id": run.id,
        "settings": run.settings.to_dict(),
        "stage": run.stage,
        "decisions": run.decisions,
        "actor": run.serialise_actor(),
        "history": run.history.save(),
        "origin": _describe_platform(),
        "demos": run.demo_files,
        "parent": run.parent_file,
        "own_levels": [(level.name, level.text) for level in run.custom_levels],
        "stages": run.stages,
        "initial": write_model(run.initial_model) if run.initial_model else None,
        "scaling": run.normaliser.statistics if run.normaliser else None,
        "pending": [
            {
                "kind": request["kind"],
                "iteration": request["iteration"],
                "decisions": request["decisions"],
                "actor": request["actor"],
            }
            for request in run.pending
        ],
        "clock": (run.iteration, run.seconds, *run.last_row_position),
        "learner": run.learner.save(),
        "rollout": run.envs.save(),
        "recording": run.recorder.save_recording(),
        "random": run.rng.bit_generator.state,
        "code": run.code,
        "game_identity": run.game_identity,
    }
    return write_checkpoint(state)


def read_record(file_bytes: bytes, source_name: str = "The checkpoint") -> RunRecord:
    """Return the settings and results in the checkpoint `file_bytes`. Errors name `source_name`."""
    with _open_checkpoint(file_bytes, source_name) as (state, _):
        return RunRecord(
            uuid.UUID(state["id"]).hex,
            load_stored_settings(state["settings"]).to_dict(),
            state["stage"],
            state["decisions"],
            state["actor"],
            History.restore(state["history"]),
            describe_provenance(
                state["parent"], state["demos"], (text for _, text in state["own_levels"])
            ),
            state.get("code", []),
            state.get("game_identity"),
        )


def read_networks(file_bytes: bytes, source_name: str) -> SavedNetworks:
    """Return the actor in the checkpoint `file_bytes`, and PPO's critic if it can be inspected."""
    with _open_checkpoint(file_bytes, source_name) as (state, _):
        settings, critic_layers, normaliser_statistics = (
            load_stored_settings(state["settings"]),
            None,
            state["scaling"],
        )
        game = resolve_stored_game(settings.game)
        if (
            isinstance(settings, PpoSettings)
            and is_playable(game)
            and settings.build_architecture(game.layout).is_sparse
            and not settings.memory
            and "observe" not in settings.hooks
            and state["stages"] == ["training"]
        ):
            shape = 2, len(game.layout.floats)
            require_valid(
                normaliser_statistics is None or normaliser_statistics.shape == shape,
                "scaling",
                f"shape {shape}",
            )
            *hidden_layers, (weight, bias) = load_critic_layers(settings, game, state["learner"])
            critic_layers = [
                *hidden_layers,
                (weight / settings.reward_scale, bias / settings.reward_scale),
            ]
        return SavedNetworks(state["actor"], settings.learner, critic_layers, normaliser_statistics)


def resume_run(
    file_bytes: bytes,
    source_name: str = "The checkpoint",
    get_max_block_size: Callable[[RunSettings], int] | None = None,
    decisions: Value | None = None,
) -> tuple[Trainer, str | None]:
    """Restore a run from a checkpoint.

    Args:
        file_bytes: The checkpoint file.
        source_name: The name of the file in error messages.
        get_max_block_size: Returns the page's limit on `block` for the stored settings. It replaces
            a larger stored value, or 0, which means the whole minibatch.
        decisions: A larger budget, with which even a finished run trains further.

    Returns:
        The run, and a warning if it will not continue exactly like an uninterrupted one.
    """
    with _open_checkpoint(file_bytes, source_name) as (state, warnings):
        stored_settings = load_stored_settings(state["settings"])
        warnings += require_code(state.get("code", []), stored_settings, source_name)
        get_settings_class(stored_settings.learner)  # This raises if the learner is not loaded.
        original_budget = stored_settings.decisions
        if decisions is not None:
            stored_settings = _extend_budget(state, stored_settings, decisions)
        settings = stored_settings
        if get_max_block_size:
            max_block_size = get_max_block_size(settings)
            if not 0 < getattr(settings, "block", 0) <= max_block_size:
                settings = set_block_size(settings, max_block_size)
        demos = [read_demonstration(demo, f"A demo in {source_name}") for demo in state["demos"]]
        custom_levels = [
            GAMES[settings.game].parse_level(text, name) for name, text in state["own_levels"]
        ]
        run_id = uuid.UUID(state["id"]).hex
    # A failure from here on can come from the user's environment, so it does not imply corruption.
    warnings += require_same_game(state.get("game_identity"), settings.game, source_name)
    # Training may continue with a corrected observe hook. A finished model needs its original one.
    if "observe" in settings.hooks and state["stage"] == "finished":
        read_model(state["actor"], source_name)
    with allow_changed_observe_hook():
        run = Trainer(settings, demos, state["parent"], custom_levels, run_id)
        with _translate_corruption_errors(source_name):
            _restore_run(run, state, source_name)
    if stored_settings.decisions != original_budget:
        run.require_checkpoint_capacity()
        run.log_event(
            f"The training budget was extended to {stored_settings.decisions:,} decisions. "
            "Schedules, such as the learning rate's decay, now end there."
        )
        run.history.events[-1]["previous_budget"] = original_budget
    saved_platform = f"{state['origin']:.200}"
    if saved_platform != _describe_platform() or settings != stored_settings:
        cause = (
            "now sums gradients with a different block size"
            if saved_platform == _describe_platform()
            else f"was saved by {saved_platform}"
        )
        warnings.append(
            f"This run {cause}, so from now on it will differ slightly from an uninterrupted run."
        )
    for warning in warnings:
        run.log_event(warning)
    return run, " ".join(warnings) or None


def _extend_budget(state: _State, stored_settings: RunSettings, decisions: Value) -> RunSettings:
    """Return `stored_settings` with more `decisions`, and drop the final report in `state`."""
    extended_settings = load_stored_settings(stored_settings.to_dict() | {"decisions": decisions})
    if extended_settings == stored_settings:
        return stored_settings
    if extended_settings.decisions <= max(stored_settings.decisions, state["decisions"]):
        raise LabError(
            "A resumed run's decisions cannot be lower than its stored value of "
            f"{stored_settings.decisions:,}.",
            "decisions",
        )
    history = History.restore(state["history"])
    history.remove_final_report()
    state["history"], state["stage"] = history.save(), state["stages"][0]
    state["pending"] = [request for request in state["pending"] if request["kind"] != "final"]
    return extended_settings


def _restore_run(run: Trainer, state: _State, source_name: str) -> None:
    run.history = history = History.restore(state["history"])
    run.iteration, run.clock.seconds, decisions, seconds = state["clock"]
    run.last_row_position = (decisions, seconds)
    for request in state["pending"]:
        if "observe" in run.settings.hooks:  # The hook may have been corrected since the save.
            model = read_model(request["actor"], f"A model in {source_name}")
            request["actor"] = write_model(model)
        run.enqueue_evaluation(request)
    if run.normaliser:
        restore_array(run.normaliser.statistics, np.asarray(state["scaling"]), field="scaling")
        require_valid(run.normaliser.statistics[1].all(), "scaling", "nonzero standard deviations")
    stages, initial_model_file = state["stages"], state["initial"]
    is_suffix = stages and stages == run.planned_stages[-len(stages) :]
    require_valid(is_suffix, "stages", f"a suffix of {run.planned_stages}", stages)
    run.begin_stages(
        stages,
        read_model(initial_model_file, f"A model in {source_name}") if initial_model_file else None,
    )
    run.envs.restore(state["rollout"])  # The learner validates its state against these.
    with run.recorder.preserve_recordings():
        run.learner.restore(state["learner"])
    run.recorder.restore_recording(state["recording"], len(run.game.actions))
    # The generator is restored last, because constructing the objects above draws from it.
    run.rng.bit_generator.state = state["random"]

    for key, expected in (("stage", run.stage), ("decisions", run.decisions)):
        require_valid(state.get(key) == expected, key, repr(expected), state.get(key))
    report_kinds = {*history.reports, *(request["kind"] for request in run.pending)}
    if run.stage == "finished" and "final" not in report_kinds:
        run.request_evaluations("final")
    history.metrics.validate_last_row()
    stored_actors = [entry["actor"] for entry in (*state["pending"], *history.snapshots)]
    for actor in {run.serialise_actor(), history.best_actor or state["actor"], *stored_actors}:
        game_name = read_model(actor, f"A model in {source_name}").game.name
        require_valid(game_name == run.game.name, "game", repr(run.game.name), game_name)


def _describe_platform() -> str:
    machine = f"{platform.system()} {platform.machine()}"
    return f"Skyline Lab {__version__} with numpy {np.__version__} on {machine}"


@contextmanager
def _open_checkpoint(file_bytes: bytes, source_name: str) -> Iterator[tuple[_State, list[str]]]:
    """Yield the migrated and validated state, and the warnings of the migration."""
    state: Any = read_checkpoint(file_bytes, source_name)
    with _translate_corruption_errors(source_name):
        warnings = migrate_checkpoint(state, make_final_score)
        validate_type(state, _State)
        yield state, warnings


@contextmanager
def _translate_corruption_errors(source_name: str) -> Iterator[None]:
    """Report an exception from reading state as corruption that the checksum did not detect."""
    try:
        yield
    except LabError, MemoryError:
        raise
    except Exception as error:
        module_names = (
            frame.f_globals.get("__name__", "lab") for frame, _ in walk_tb(error.__traceback__)
        )
        if (
            not {module_name.partition(".")[0] for module_name in module_names}
            <= _INTERNAL_PACKAGES
        ):
            raise  # It came from a user's environment, which replays its episodes when restored.
        raise LabError(f"{source_name} is damaged: {error!r:.200}.") from error
