"""Names runs by the settings that distinguish them from other runs."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from lab.training.checkpoints import RunRecord

RunInputs = Mapping[str, str]
"""A run's settings and initial data as text, from `get_run_inputs`."""

_LEADING_SETTINGS: Final = ("game", "learner", "recipe", "label")
_INITIAL_DATA: Final = {"init": "started_from", "demos": "demos", "own_levels": "own_levels"}
_PER_SEED_SETTINGS: Final = ("seed", "first_level")
_MAX_LISTED_SETTINGS: Final = 3
_MAX_VALUE_LENGTH: Final = 100


def get_run_inputs(record: RunRecord) -> dict[str, str]:
    """Return everything that determines the run's result, the most significant first."""
    initial_data = dict(record.started_from)
    inputs = (
        {name: record.settings.get(name, "") for name in _LEADING_SETTINGS}
        | {title: initial_data[name] for name, title in _INITIAL_DATA.items()}
        | {"code": " ".join(sorted(code["hash"] for code in record.code))}
        | record.settings
    )
    return {name: str(value)[:_MAX_VALUE_LENGTH] for name, value in inputs.items()}


def format_name_prefix(inputs: RunInputs) -> str:
    """Return the start of a default name, such as "PPO fast on flappy"."""
    label_prefix = f"{inputs['label']}: " if inputs["label"] else ""
    game_suffix = "" if inputs["game"] == "skyline" else f" on {inputs['game']}"
    return f"{label_prefix}{inputs['learner'].upper()} {inputs['recipe']}{game_suffix}"


def format_run_name(inputs: RunInputs, description: str = "") -> str:
    """Return a default name, such as "PPO fast, learning_rate 0.014, seed 1"."""
    parts = (format_name_prefix(inputs), description, f"seed {inputs['seed']}")
    return ", ".join(filter(None, parts))


def is_default_name(name: str, inputs: RunInputs) -> bool:
    """Return whether the library, and not a user, gave `name` to the run with `inputs`."""
    prefix, seed = re.escape(format_name_prefix(inputs)), re.escape(inputs["seed"])
    return bool(re.fullmatch(rf"{prefix}(, .+)?, seed {seed}( \(\d+\))?", name))


def describe_variants(runs: Sequence[RunInputs]) -> list[str]:
    """Describe each run by the settings in which `runs` differ, such as "learning_rate 0.014".

    Returns one description per run. Runs that differ only in their seed share a description, and
    it is empty if all of them do. `first_level` counts only where one seed has two values of it.
    """
    setting_names = _select_settings(runs)
    descriptions = [_format_settings(run, setting_names) for run in runs]
    first_levels: dict[tuple[str, str], set[str]] = {}
    for description, run in zip(descriptions, runs, strict=True):
        first_levels.setdefault((description, run["seed"]), set()).add(run["first_level"])
    ambiguous_descriptions = {key[0] for key, values in first_levels.items() if len(values) > 1}
    return [
        _format_settings(run, [*setting_names, "first_level"])
        if description in ambiguous_descriptions
        else description
        for description, run in zip(descriptions, runs, strict=True)
    ]


def describe_new_run(inputs: RunInputs, stored_runs: Iterable[RunInputs]) -> str:
    """Describe a run relative to the stored runs that have the same name prefix.

    `stored_runs` is ordered from oldest to newest. The oldest is the baseline, and runs with its
    settings get an empty description.
    """
    prefix = format_name_prefix(inputs)
    related_runs = [*(run for run in stored_runs if format_name_prefix(run) == prefix), inputs]
    return (
        describe_variants(related_runs)[-1] if _select_settings([related_runs[0], inputs]) else ""
    )


def _select_settings(runs: Sequence[RunInputs]) -> list[str]:
    """Return all differing settings if they are few, and otherwise enough to separate variants."""

    def count_variants(names: Sequence[str]) -> int:
        return len({tuple(map(run.get, names)) for run in runs})

    differing_names = [
        name
        for name in dict.fromkeys(name for run in runs for name in run)
        if name not in _PER_SEED_SETTINGS and len({run[name] for run in runs if name in run}) > 1
    ]
    if len(differing_names) <= _MAX_LISTED_SETTINGS:
        return differing_names
    selected_names: list[str] = []
    for name in differing_names:
        if count_variants([*selected_names, name]) > count_variants(selected_names):
            selected_names.append(name)
    return selected_names


def _format_settings(run: RunInputs, names: Iterable[str]) -> str:
    return ", ".join(f"{name} {run[name] or 'none'}" for name in names if name in run)
