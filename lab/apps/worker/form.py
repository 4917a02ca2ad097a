"""Describes a learner and its settings for the Train view."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Literal, TypedDict

from lab.apps.worker.charts import ChartSpec
from lab.apps.worker.sketches import SKETCHES
from lab.errors import LabError
from lab.formats.model import Model
from lab.formats.model_types import MODEL_TYPES
from lab.games.catalogue import GAMES
from lab.games.interface import is_editable, is_solvable
from lab.learners.catalogue import METHODS
from lab.settings import FieldSpec
from lab.training.config import describe_run_settings, list_inapplicable, resolve_run_settings
from lab.training.preset_loader import get_hidden_presets

_SELECTOR_SETTINGS = (
    "game",
    "learner",
    "recipe",
    "environments",
    "observation",
    "network",
    "memory",
    "start_states",
)
"""The settings on which the defaults of others depend."""


class MethodInfo(TypedDict):
    title: str
    explanation: str
    charts: list[ChartSpec]
    demos: Literal["cloned first", "its own way", "refused", "start states"]
    parent_kinds: list[str]
    """The kinds of model that the learner can start from."""
    packages: tuple[str, ...]


class Form(TypedDict):
    fields: list[FieldSpec]
    learners: dict[str, str]
    method: MethodInfo
    game: str


def build_form(overrides: Mapping[str, str], parent: Model | None) -> Form:
    """Return the form, in which each field's `default` is its value given `overrides`.

    An invalid choice is ignored, so that there is always a form in which to correct it.
    """
    accepted_overrides: dict[str, str] = {}
    settings = resolve_run_settings(accepted_overrides, parent, is_displayed=True)
    for name in filter(overrides.__contains__, _SELECTOR_SETTINGS):
        with suppress(LabError):
            settings = resolve_run_settings(
                accepted_overrides | {name: overrides[name]}, parent, is_displayed=True
            )
            accepted_overrides[name] = overrides[name]
    game = GAMES[settings.game]
    is_hidden = dict.fromkeys(("block", "hooks", *list_inapplicable(settings)), True)
    is_hidden |= dict.fromkeys(("network", "convolutions"), not game.layout.grid)
    is_hidden["observation"] = not game.layout.make_pixel_layout
    hidden_choices = {
        "learner": [name for name, method in METHODS.items() if method.find_incompatibility(game)],
        "order": [] if is_editable(game) else ["evolve"],
        "start_states": [] if is_solvable(game) else ["solver"],
        # A preset that a link or a stored run names stays in the menu.
        "recipe": list(get_hidden_presets(settings.learner) - {settings.to_dict()["recipe"]}),
    }
    fields = [
        field for field in describe_run_settings(settings) if not is_hidden.get(field["name"])
    ]
    for field in fields:
        hidden_values = hidden_choices.get(field["name"], [])
        field["choices"] = [choice for choice in field["choices"] if choice not in hidden_values]
        if field["name"] == "game":
            field["choices"] += SKETCHES
    method_info = describe_method(settings.learner)
    if settings.starts_from_demos:
        method_info["demos"] = "start states"
    return {
        "fields": fields,
        "learners": {name: method.title for name, method in METHODS.items()},
        "method": method_info,
        "game": game.name,
    }


def describe_method(learner: str) -> MethodInfo:
    """Return the title, explanation, charts and accepted inputs of `learner`."""
    method = METHODS[learner]
    return {
        "title": method.title,
        "explanation": method.explanation,
        "charts": [
            ChartSpec(metric=metric, title=title, description=description, is_fraction=False)
            for metric, title, description in method.charts
        ],
        "demos": method.demos,
        "parent_kinds": [
            kind
            for model_type in MODEL_TYPES
            if issubclass(model_type, method.starts_from)
            for kind in model_type.kinds
        ],
        "packages": method.packages,
    }
