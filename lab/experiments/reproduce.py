"""Repeats a stored run from its `run.json`, for `skyline train --config`.

The file has the resolved settings, and hashes of the inputs and of the user's code. The inputs
themselves are in the checkpoint beside it. Code is only compared with what the user has imported.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

from lab import plugins
from lab.errors import LabError
from lab.experiments.stored_run import RunInputs, StoredRun, list_identities
from lab.experiments.sweep.job import SweepJob, read_run
from lab.formats.checkpoint import MAX_CHECKPOINT_BYTES
from lab.formats.documents import read_json_object
from lab.formats.files import read_file
from lab.formats.safetensors import read_tensors
from lab.games.applicability import reject_inapplicable
from lab.learners.catalogue import METHODS
from lab.settings import Value
from lab.state import validate_type
from lab.training.applicability import get_run_restrictions
from lab.training.config import RunSettings, load_stored_settings
from lab.training.game_identity import get_game_identity
from lab.training.records import Event, describe_provenance
from lab.training.run_directory import CHECKPOINT_FILE
from lab.training.start import resume_from_path
from lab.training.trainer import Trainer
from lab.training.user_code import collect_code_records, require_code

_PRESET_SELECTORS = ("learner", "game", "recipe")


class RunSummary(TypedDict):
    """The keys of `run.json` that determine a run. Early releases stored fewer."""

    id: str
    stage: str
    decisions: int
    settings: dict[str, Value]
    events: list[Event]
    started_from: NotRequired[dict[str, str]]
    code: NotRequired[list[plugins.CodeRecord]]
    game_identity: NotRequired[str | None]
    final: NotRequired[Any]


class Segment(NamedTuple):
    """A part of a run with one budget. A run has several if it was resumed with a larger one."""

    budget: int
    stop_decisions: int | None
    """The decision count at which it ended, if that was before the budget."""


@dataclass
class ConfiguredRun:
    """A new run, with the stops and extensions of the run that it repeats, if any."""

    run: Trainer
    segments: list[Segment] = field(default_factory=list)
    """The current segment, followed by the later ones."""
    original: tuple[Path, bytes] | None = None
    """The directory and the final model of the run that this one must equal."""

    def iterate_segments(self, output_directory: Path) -> Iterator[Trainer]:
        """Yield a trainer for each segment. Train it to completion in `output_directory`."""
        yield self.run
        while len(self.segments) > 1:
            del self.segments[0]
            overrides = {"decisions": self.segments[0].budget}
            self.run, _ = resume_from_path(output_directory, None, overrides)
            yield self.run

    def stop_if_scheduled(self) -> None:
        """Stop the run where the original was stopped. Call it at the end of each iteration."""
        stop_decisions = self.segments[0].stop_decisions if self.segments else None
        if stop_decisions is not None and self.run.decisions >= stop_decisions:
            self.run.stop()

    def compare_with_original(self) -> tuple[bool, str]:
        """Return whether the weights equal the original's, and a message, or "" without one."""
        if not self.original:
            return True, ""
        directory, actor = self.original
        expected, actual = (
            {
                name: array.tobytes()
                for name, array in read_tensors(file_bytes, "The actor")[0].items()
            }
            for file_bytes in (actor, self.run.serialise_actor())
        )
        if expected == actual:
            return True, f"The weights are identical to those of {directory}."
        return False, (
            f"The weights differ from those of {directory}. A run repeats exactly only on the same "
            "platform, and another version of the lab or of a library may change it."
        )


def read_summary(path: Path) -> RunSummary:
    """Read the `run.json` at `path`. Raise LabError if its code is not imported or has changed."""
    summary: Any = read_json_object(read_file(path, MAX_CHECKPOINT_BYTES), str(path))
    try:
        validate_type(summary, RunSummary)
    except ValueError as error:
        raise LabError(f"{path} is not a run's run.json: {error}") from None
    settings, recorded_code = load_stored_settings(summary["settings"]), summary.get("code", [])
    changes = []
    if list_identities(recorded_code, {}) != list_identities(collect_code_records(settings), {}):
        changes += require_code(recorded_code, settings, str(path))
    if (identity := summary.get("game_identity")) and (game := get_game_identity(settings.game)):
        changes += plugins.describe_change(settings.game, identity, game["identity"])
    if changes:
        raise LabError(f"{path} cannot be repeated with this code. {' '.join(changes)}")
    result: RunSummary = summary
    return result


def repeat_run(
    path: Path, overrides: Mapping[str, Any], create_inputs: Callable[[RunSettings], RunInputs]
) -> ConfiguredRun:
    """Return a new run with the settings and inputs of the `run.json` at `path`.

    Args:
        path: The file.
        overrides: Settings that replace the stored ones.
        create_inputs: Loads the inputs that the user named. They replace those in the checkpoint.

    Raises:
        LabError: An input or the user's code is missing, or differs from the original.
    """
    summary = read_summary(path)
    stored_values = load_stored_settings(summary["settings"]).to_dict()
    for name in _PRESET_SELECTORS:
        if overrides.get(name, stored_values[name]) != stored_values[name]:
            raise LabError(f"{path} has resolved settings, so {name} cannot change.", name)
    settings = load_stored_settings(stored_values | dict(overrides))
    restrictions = get_run_restrictions(
        settings, settings.get_observed_game(), METHODS[settings.learner]
    )
    reject_inapplicable(settings, overrides, restrictions)

    original_run = read_run(path.parent) if (path.parent / CHECKPOINT_FILE).is_file() else None
    original_run = (
        original_run if original_run and original_run.record.id == summary["id"] else None
    )
    inputs = _select_inputs(path, summary, original_run, create_inputs(settings))
    if settings.to_dict() != stored_values:
        return ConfiguredRun(SweepJob("", settings.to_dict(), inputs).create_run())
    segments = _list_segments(summary, settings.decisions)
    run = SweepJob("", stored_values | {"decisions": segments[0].budget}, inputs).create_run()
    has_final_model = original_run and "final" in original_run.record.history.reports
    return ConfiguredRun(
        run,
        segments,
        (path.parent, original_run.record.actor) if original_run and has_final_model else None,
    )


def _select_inputs(
    path: Path, summary: RunSummary, original_run: StoredRun | None, named_inputs: RunInputs
) -> RunInputs:
    """Return each input from `named_inputs` or else from `original_run`, after checking its
    hash.
    """
    if not (original_run or "started_from" in summary):
        raise LabError(f"{path} does not list its inputs, so it needs {CHECKPOINT_FILE} beside it.")
    stored_inputs = original_run.inputs if original_run else RunInputs([], None, [])
    inputs = RunInputs(
        named_inputs.demos or stored_inputs.demos,
        named_inputs.parent or stored_inputs.parent,
        named_inputs.custom_levels or stored_inputs.custom_levels,
    )
    expected_inputs = _describe_inputs(stored_inputs) if original_run else summary["started_from"]
    for key, actual in _describe_inputs(inputs).items():
        expected, flag = expected_inputs.get(key, ""), f"--{key.replace('_', '-')}"
        if expected and not actual:
            raise LabError(
                f"{path} needs its input {key}: {expected}. Put the run's {CHECKPOINT_FILE} "
                f"beside it, or pass {flag}."
            )
        if actual != expected:
            raise LabError(
                f"{flag} has changed: it is {actual}, but {path} used {expected or 'none'}."
            )
    return inputs


def _describe_inputs(inputs: RunInputs) -> dict[str, str]:
    level_texts = (text for _, text in inputs.custom_levels)
    provenance = describe_provenance(inputs.parent, inputs.demos, level_texts)
    return {key: str(value) for key, value in provenance.items()}


def _list_segments(summary: RunSummary, final_budget: int) -> list[Segment]:
    """Return the segments of a run. One that was interrupted is repeated to its budget."""
    ends = [
        # Earlier releases stored no budget, but a finished segment ends at or just after it.
        (event.get("previous_budget", event["decisions"]), event["decisions"])
        for event in summary["events"]
        if "previous_budget" in event or event["text"].startswith("The run goes on to ")
    ]
    is_stopped = summary["stage"] != "finished" and summary.get("final")
    ends.append((final_budget, summary["decisions"] if is_stopped else final_budget))
    return [Segment(budget, end if end < budget else None) for budget, end in ends]
