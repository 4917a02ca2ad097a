"""Reads a search file, and validates every range before any trial starts."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any, Final, Literal

import msgspec

from lab.errors import InapplicableSetting, LabError
from lab.experiments.sweep.job import SweepJob
from lab.experiments.sweep.manifest import ResolvedSettings, read_resolved_settings
from lab.experiments.sweep.plan import (
    INPUT_KEYS,
    MAX_RUNS,
    Table,
    build_jobs,
    flatten_value,
    load_document,
    validate_seeds,
)
from lab.games.catalogue import GAMES
from lab.learners.interface import BudgetSettings
from lab.settings import Value, build_settings

type Objective = Literal["score", "decisions", "seconds"]
type Parameters = dict[str, Value]
"""One value for each range that applies to a trial."""

WINNER_DIRECTORY: Final = "winner"
"""The sweep that trains the best trial on fresh seeds. Its manifest stores the search's presets."""

_TOP_LEVEL_KEYS = (
    "format_version", "seeds", "trials", "objective", "target", "prune", "test_seeds", "settings",
    "ranges",
)  # fmt: skip
_FIXED_SETTINGS = (
    "game", "seed", "label", "sampled", "validation_levels", "validate_every", "evaluate_every",
)  # fmt: skip
"""These define the measurement, so they must be the same in every trial."""
_TEST_SEED_COUNT = 3
_MAX_COMBINATIONS = 12
"""The number of random combinations in which a value must fail to be rejected."""


class Interval(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """An inclusive range of numbers. It contains integers if its bounds are integers."""

    low: int | float
    high: int | float
    log: bool = False
    step: int | float | None = None


type Range = Interval | list[Value]


@dataclass(frozen=True)
class Search:
    seeds: list[int]
    test_seeds: list[int]
    trial_count: int
    objective: Objective
    target: float | None
    prune: bool
    settings: Table
    """The file's `[settings]`."""
    ranges: dict[str, Range]
    inputs: Path
    resolved: ResolvedSettings
    range_input_digests: tuple[str, ...] = ()
    """A hash of the demos, model and levels of each choice in a range of `INPUT_KEYS`."""

    def build_jobs(
        self, parameters: Mapping[str, Value], seeds: list[int] | None = None
    ) -> list[SweepJob]:
        """Return a job for each of `seeds`, by default the search's. Raise LabError if invalid."""
        values, resolved = self.settings | dict(parameters), replace(self.resolved, variants={})
        return build_jobs("best", values, seeds or self.seeds, self.inputs, resolved)

    def select_applicable(self, parameters: Parameters, required_name: str = "") -> Parameters:
        """Return `parameters` without those that have no effect together with the others.

        Raises:
            LabError: The remaining values are invalid, or `required_name` has no effect.
        """
        try:
            self.build_jobs(parameters)
        except InapplicableSetting as error:
            if error.setting not in parameters.keys() - {required_name}:
                raise
            remaining = {name: value for name, value in parameters.items() if name != error.setting}
            return self.select_applicable(remaining, required_name)
        return parameters

    @cached_property
    def reference_job(self) -> SweepJob:
        """The job whose settings define the validation levels of every trial.

        It uses no range if possible, so that a trial cannot score higher on easier levels.
        """
        try:
            return self.build_jobs({})[0]
        except LabError:  # A fixed setting may be valid only together with a range.
            parameters = {name: _list_extremes(values)[0] for name, values in self.ranges.items()}
            return self.build_jobs(self.select_applicable(parameters))[0]

    @cached_property
    def validation_interval(self) -> int:
        """The number of decisions between a trial's evaluations."""
        settings = self.reference_job.settings
        if "validate_every" in self.settings:
            return int(settings["validate_every"])
        budgets = _list_extremes(self.ranges.get("decisions", [settings["decisions"]]))
        max_decisions = max(
            build_settings(BudgetSettings, {"decisions": item}).decisions for item in budgets
        )
        return max(max_decisions // (5 if self.objective == "score" else 10), 1)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that makes two trials comparable."""
        job = self.reference_job
        definition: list[object] = [
            job.fingerprint,
            job.code,
            job.game_identity,
            self.seeds,
            self.ranges,
        ]
        definition += [self.objective, self.target, self.validation_interval]
        definition += self.range_input_digests
        canonical_json = json.dumps(msgspec.to_builtins(definition), sort_keys=True)
        return hashlib.sha256(canonical_json.encode()).hexdigest()[:12]


def read_search(
    source: Path | Mapping[str, Any], output_directory: Path, inputs: Path | None
) -> Search:
    """Return the validated search in the file or mapping `source`. Raise LabError if invalid.

    `inputs` defaults to the file's directory or, for a mapping, to the working directory.
    """
    document, source_name = load_document(source, "search", _TOP_LEVEL_KEYS)
    seeds = validate_seeds(document.get("seeds"), source_name)
    fresh_seeds = [max(seeds) + offset for offset in range(1, _TEST_SEED_COUNT + 1)]
    if (test_seeds := document.get("test_seeds", fresh_seeds)) != []:
        validate_seeds(test_seeds, source_name, "test_seeds")
    if reused_seeds := sorted(set(seeds) & set(test_seeds)):
        raise LabError(f"test_seeds must not overlap seeds, but {reused_seeds[0]} is in both.")
    trial_count, prune = document.get("trials"), document.get("prune", True)
    if type(trial_count) is not int or not 1 <= trial_count <= MAX_RUNS:
        raise LabError(
            f"{source_name} needs a top-level budget of 1 to {MAX_RUNS:,} trials, "
            "such as trials = 20."
        )
    if not isinstance(prune, bool):
        raise LabError(f"prune must be true or false, not {prune!r}.")
    settings, range_values = document.get("settings", {}), document.get("ranges")
    if not (isinstance(settings, dict) and isinstance(range_values, dict) and range_values):
        raise LabError(
            f"{source_name} needs a [ranges] table with at least one range. "
            "Fixed values go in a [settings] table."
        )
    for name in range_values:
        if name in settings:
            raise LabError(f"{name} is both in [settings] and in [ranges].")
        if name in _FIXED_SETTINGS:
            raise LabError(f"{name} cannot have a range: it must be the same in every trial.")
    search = Search(
        seeds,
        test_seeds,
        trial_count,
        *_parse_objective(document),
        prune,
        settings,
        {name: _parse_range(name, value) for name, value in range_values.items()},
        inputs or (source.parent if isinstance(source, Path) else Path()),
        read_resolved_settings(output_directory / WINNER_DIRECTORY),
    )
    game_name = str(search.reference_job.settings["game"])
    if GAMES[game_name].has_goal and search.target is not None and not 0 < search.target <= 1:
        raise LabError(f"target must be a clear rate above 0 and at most 1, not {search.target}.")
    ranges, input_digests = {}, []
    for name, values in search.ranges.items():
        jobs = [_build_valid_job(search, name, value) for value in _list_extremes(values)]
        ranges[name] = _convert_bounds(name, values, type(jobs[0].settings.get(name, 0)))
        if any(job.settings["game"] != game_name for job in jobs):
            raise LabError(
                f"The range of {name} changes the game from {game_name}, but every trial must "
                "play the same game. Set game in [settings]."
            )
        if name in INPUT_KEYS:
            input_digests += [job.inputs.compute_digest({"game": game_name}) for job in jobs]
    return replace(search, ranges=ranges, range_input_digests=tuple(input_digests))


def _parse_objective(document: Table) -> tuple[Objective, float | None]:
    target = document.get("target")
    objective = document.get("objective", "score" if target is None else "seconds")
    if objective not in ("score", "decisions", "seconds"):
        raise LabError(f"objective must be score, decisions or seconds, not {objective!r}.")
    if objective == "score" and target is not None:
        raise LabError("target applies only to the objectives decisions and seconds.")
    if objective != "score" and not (isinstance(target, int | float) and math.isfinite(target)):
        raise LabError(
            f"The objective {objective} needs a validation score to reach, such as target = 0.9."
        )
    return objective, target


def _parse_range(name: str, value: object) -> Range:
    if isinstance(value, list) and value:
        choices = [flatten_value(name, choice) for choice in value]
        if len(set(choices)) < len(choices):
            raise LabError(f"The range of {name} lists a value twice.")
        return choices
    try:
        interval = msgspec.convert(value, Interval)
    except msgspec.ValidationError as error:
        raise LabError(
            f"The range of {name} must be a list of values, or a table such as "
            f"{{low = 0.001, high = 0.1, log = true}}. {error}."
        ) from None
    low, high, log, step = msgspec.structs.astuple(interval)
    requirements = {
        "finite bounds with low < high": -math.inf < low < high < math.inf,
        "low > 0, because log is true": not log or low > 0,
        "either log or step, not both": not log or step is None,
        "a positive step that divides high - low": step is None
        or (
            0 < step <= high - low < math.inf and abs(math.remainder(high - low, step)) < step / 1e9
        ),
    }
    for requirement, is_met in requirements.items():
        if not is_met:
            raise LabError(f"The range of {name} needs {requirement}. It is {value}.")
    return interval


def find_in_range(value: Value | None, values: Range) -> Value | None:
    """Return the element of `values` that equals `value`, or None. Sizes may be stored as text."""
    if not isinstance(values, Interval):
        return next((item for item in values if value in (item, str(item))), None)
    if isinstance(value, str) and value.isdecimal():
        value = int(value)
    if not (isinstance(value, int | float) and values.low <= value <= values.high):
        return None
    step = values.step or int(isinstance(values.low, int))
    return value if not step or abs(math.remainder(value - values.low, step)) < step / 1e9 else None


def _list_extremes(values: Range) -> list[Value]:
    return [values.low, values.high] if isinstance(values, Interval) else values


def _convert_bounds(name: str, values: Range, setting_type: type) -> Range:
    """Return the range `values` of the setting `name`, with bounds of type `setting_type`."""
    if not isinstance(values, Interval):
        return values
    number_type = float if setting_type is float else int
    numbers = values.low, values.high, values.step or 1
    if setting_type is bool or any(number_type(number) != number for number in numbers):
        raise LabError(
            f"The range of {name} must be a list of values, or have integer bounds and step."
        )
    step = values.step and number_type(values.step)
    return Interval(number_type(values.low), number_type(values.high), values.log, step)


def _build_valid_job(search: Search, name: str, value: Value) -> SweepJob:
    """Return a job with `value`, alone or else combined with values from the other ranges."""
    rng, errors, parameters = Random(0), [], {name: value}
    for _ in range(1 + _MAX_COMBINATIONS):
        try:
            parameters = search.select_applicable(parameters, name)
            return search.build_jobs(parameters, [*search.seeds, *search.test_seeds])[0]
        except LabError as error:
            errors.append(error)
        parameters = {key: rng.choice(_list_extremes(item)) for key, item in search.ranges.items()}
        parameters[name] = value
    raise LabError(f"In the range of {name}: {errors[0]}")
