"""Reads and writes `search.json`, which holds a search's trials."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Final

import msgspec

from lab.errors import LabError
from lab.experiments.tune.search import Search, find_in_range
from lab.experiments.tune.trial import Trial
from lab.formats.documents import read_json_object, require_format_version
from lab.formats.files import read_file, register_file, write_file

FORMAT_VERSION: Final = 1
STATE_FILE: Final = "search.json"
_MAX_STATE_BYTES = 64 << 20


def read_trials(directory: Path, search: Search) -> list[Trial]:
    """Return the stored trials, or none if no trial has ended without an error.

    Raises:
        LabError: The file is damaged, or its search is not comparable with `search`.
    """
    path = directory / STATE_FILE
    if not path.exists():
        return []
    document = read_json_object(read_file(path, _MAX_STATE_BYTES), str(path))
    require_format_version(document.get("format_version"), FORMAT_VERSION, str(path))
    try:
        trials = msgspec.convert(document.get("trials"), list[Trial])
    except msgspec.ValidationError as error:
        raise LabError(f"{path} does not list a search's trials: {error}.") from None
    register_file(path)
    if not any(trial.result and trial.result.curve for trial in trials):
        return []
    if document.get("fingerprint") != search.fingerprint:
        raise LabError(
            f"{directory} contains a search with other settings, ranges, seeds, inputs, code or "
            "objective. Only trials, prune and test_seeds may change. Choose another --out."
        )
    for trial_number, trial in enumerate(trials, 1):
        is_valid = trial.number == trial_number and set(trial.parameters) <= set(search.ranges)
        is_valid = is_valid and all(
            find_in_range(value, search.ranges[name]) == value
            for name, value in trial.parameters.items()
        )
        if not is_valid:
            raise LabError(
                f"{path} is damaged: trial {trial_number} is outside the search's ranges."
            )
    return trials


def write_trials(directory: Path, fingerprint: str, trials: Sequence[Trial]) -> None:
    """Store `trials` atomically."""
    document = {"format_version": FORMAT_VERSION, "fingerprint": fingerprint, "trials": trials}
    write_file(directory / STATE_FILE, json.dumps(msgspec.to_builtins(document)))
