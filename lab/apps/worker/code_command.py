"""The Code view's settings field, and the terminal command that does what Run does."""

import shlex
from dataclasses import fields
from pathlib import Path

from lab.errors import LabError
from lab.evaluation.suites import EvaluationSettings
from lab.games.source_analysis import dump_definitions, find_registrations
from lab.learners.catalogue import METHODS
from lab.settings import Settings, describe_settings
from lab.training.config import get_settings_class


def parse_overrides(settings: str) -> dict[str, str]:
    """Return the overrides in `settings`, which has the form "seed=1 clip=0.1"."""
    try:
        assignments = [token.partition("=") for token in shlex.split(settings)]
    except ValueError as error:
        raise LabError(f"The settings cannot be read: {error}.") from None
    for name, separator, _ in assignments:
        if not separator:
            raise LabError(f"Write each setting as name=value, such as seed=1, not {name!r:.40}.")
    return {name.replace("-", "_"): value for name, _, value in assignments}


def remove_training_settings(overrides: dict[str, str]) -> dict[str, str]:
    """Return `overrides` without those that only training uses. Unknown names are retained."""
    training_names = {
        field.name for learner in METHODS for field in fields(get_settings_class(learner))
    }
    training_only_names = training_names - {field.name for field in fields(EvaluationSettings)}
    return {name: value for name, value in overrides.items() if name not in training_only_names}


def format_command(file_name: str, source: str, game: str, settings: str) -> str:
    """Return the shell command for the plugin `file_name`, without running its `source`.

    A blank `game` is the last task that `source` registers, or else Skyline Run.
    """
    overrides = parse_overrides(settings)
    env_ids = [env_id or "YOUR-TASK-ID" for _, env_id in find_registrations(source)]
    game = overrides.pop("game", game or (f"gym:{env_ids[-1]}" if env_ids else "skyline"))
    if dump_definitions(source, "policy"):
        arguments, overrides = ["eval", file_name], remove_training_settings(overrides)
    else:
        arguments, overrides["out"] = ["train"], f"runs/{Path(file_name).stem}"
    settings_classes: list[type[Settings]] = [EvaluationSettings, *map(get_settings_class, METHODS)]
    specs = (
        field for settings_class in settings_classes for field in describe_settings(settings_class)
    )
    boolean_names = {field["name"] for field in specs if field["kind"] == "switch"}
    for name, value in {"game": game, **overrides}.items():
        flag = name.replace("_", "-")
        if name in boolean_names:
            arguments.append(f"--{flag}" if value.lower() in ("true", "1") else f"--no-{flag}")
        else:
            arguments += [f"--{flag}", value]
    return shlex.join(["skyline", "--import", file_name, *arguments])
