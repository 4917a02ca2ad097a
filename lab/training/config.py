"""Composes a run's settings from small dataclasses, and resolves them from presets and overrides.

The composed class is flat, so each setting has one name as a flag, a keyword and a stored key.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, make_dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from lab import plugins
from lab.envs.start_states import StartStateSettings
from lab.envs.training_levels import LevelSettings
from lab.envs.vector_env import EpisodeSettings
from lab.errors import LabError
from lab.formats.actor import Actor
from lab.formats.migrations.settings import migrate_settings
from lab.formats.model import Model
from lab.games.applicability import reject_inapplicable
from lab.games.catalogue import GAMES
from lab.games.interface import Game, resolve_style
from lab.games.task import sample_observations
from lab.games.user_spaces import make_observed_game
from lab.games.wrappers import flatten_images
from lab.learners.catalogue import METHODS
from lab.learners.cloning.config import CloningSettings
from lab.learners.dqn.config import DemoSettings, DqnSettings
from lab.learners.interface import BudgetSettings, NetworkSettings
from lab.learners.method import Method
from lab.learners.ppo.config import PpoSettings
from lab.settings import (
    FieldSpec,
    Settings,
    Value,
    build_settings,
    describe_settings,
    require_at_most,
    setting,
)
from lab.state import validate_type
from lab.training.applicability import get_run_restrictions
from lab.training.normaliser import NormaliserSettings
from lab.training.preset_loader import detect_traits, get_presets

_PROBED_DECISIONS = 200
_MAX_LABEL_LENGTH = 80


@dataclass(frozen=True)
class ScheduleSettings(Settings):
    """Evaluation during training."""

    evaluate_every: int = setting(
        20, "The number of iterations between evaluations on the held-out levels.", 1, 10**6
    )
    validate_every: int = setting(
        200_000,
        "The number of decisions between evaluations on the validation levels. One also runs at "
        "the end.",
        1,
        10**9,
    )
    validation_levels: int = setting(
        100, "The number of validation levels on which the best actor is selected.", 1, 5000
    )
    sampled: bool = setting(
        False, "In evaluations, sample each action instead of taking the most probable one."
    )


@dataclass(frozen=True)
class ChoiceSettings(Settings):
    """Method."""

    learner: str = setting(
        "ppo", "The learning algorithm.", choices=tuple(METHODS), closed=False, main=True
    )
    game: str = setting(
        "skyline",
        "The game to train on. In the terminal, it can also be a Gymnasium task, such as "
        "gym:CartPole-v1.",
        choices=tuple(GAMES),
        closed=False,
        main=True,
    )


@dataclass(frozen=True)
class CodeSettings(Settings):
    """Your own code."""

    label: str = setting(
        "", "A name that distinguishes this run's variant from others in a report."
    )
    hooks: str = setting(
        "",
        "The hooks to use, out of reward, observe and policy_loss. The default is all that your "
        "code defines.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_most(_MAX_LABEL_LENGTH, len(self.label), "The length of label", "label")
        hook_names = set(re.findall(r"[^,\s]+", self.hooks)) - {"none"}
        if not hook_names <= set(plugins.HOOK_NAMES):
            raise LabError(
                f"hooks must be none, or some of {', '.join(plugins.HOOK_NAMES)}.", "hooks"
            )
        object.__setattr__(
            self, "hooks", ",".join(filter(hook_names.__contains__, plugins.HOOK_NAMES))
        )

    def get_hook(self, name: str) -> plugins.Hook | None:
        """Return the user's hook `name`, or None if this run does not use it."""
        if name not in self.hooks.split(","):
            return None
        if not (hook := plugins.find_hook(name)):
            raise plugins.MissingCode(
                f"hooks has {name}, and no imported code defines it.", "hooks"
            )
        return hook


@dataclass(frozen=True)
class RunSettings(
    ChoiceSettings, BudgetSettings, LevelSettings, EpisodeSettings, ScheduleSettings, CodeSettings
):
    """The settings of every run. `get_settings_class` adds `recipe` and the learner's settings."""

    def get_observed_game(self) -> Game:
        """Return the game, wrapped in the `observe` hook if the run has one."""
        hook = self.get_hook("observe")
        return make_observed_game(GAMES[self.game], hook) if hook else GAMES[self.game]

    @property
    def starts_from_demos(self) -> bool:
        """Whether the demos provide start states, in which case the learner never receives them."""
        return isinstance(self, StartStateSettings) and self.start_states == "demos"


def get_settings_class(learner: str = "ppo") -> type[RunSettings]:
    """Return the dataclass with all the settings of `learner`. Raise LabError if it is unknown."""
    if learner not in METHODS:
        raise LabError(f"learner must be one of {', '.join(METHODS)}, not {learner!r}.", "learner")
    return _build_settings_class(METHODS[learner], tuple(get_presets(learner)))


@cache
def _build_settings_class(method: Method, preset_names: tuple[str, ...]) -> type[RunSettings]:
    recipe_field = setting(
        preset_names[0],
        "A named preset of settings. Any setting that you specify overrides it.",
        choices=preset_names,
        main=True,
    )
    cloning_bases = (CloningSettings,) if method.demos == "cloned first" else ()
    normaliser_bases = (NormaliserSettings,) if issubclass(method.settings, NetworkSettings) else ()
    start_bases = (StartStateSettings,) * issubclass(method.settings, (PpoSettings, DqnSettings))
    return make_dataclass(
        "MethodSettings",
        [("recipe", str, recipe_field)],
        bases=(RunSettings, method.settings, *start_bases, *normaliser_bases, *cloning_bases),
        namespace={"__doc__": ChoiceSettings.__doc__},
        frozen=True,
    )


def load_stored_settings(values: Mapping[str, Any]) -> RunSettings:
    """Invert `to_dict`. No preset applies, so changing a preset never affects a stored run."""
    learner = _parse_choice_settings(values).learner
    if learner not in METHODS:
        return _load_unknown_learner_settings(migrate_settings(values, ["pin"]))
    settings_type = get_settings_class(learner)
    return build_settings(
        settings_type, migrate_settings(values, {field.name for field in fields(settings_type)})
    )


def resolve_run_settings(
    overrides: Mapping[str, Any],
    parent: Model | None = None,
    is_displayed: bool = False,
    get_preset: Callable[[str, str, str, Sequence[str]], Mapping[str, Any]] | None = None,
    allow_inapplicable: bool = True,
) -> RunSettings:
    """Apply, in order, the defaults, the preset, the parent's game and network, and `overrides`.

    Args:
        overrides: The user's values by setting name. They may be text.
        parent: The model that the run starts from.
        is_displayed: Whether environment 0 is displayed, which pins it to one level by default.
        get_preset: Maps (learner, game, recipe, traits) to values that replace the current
            preset. A stored sweep uses it.
        allow_inapplicable: If False, as for a user's new run, an override that cannot affect the
            game, observation or learner raises LabError.
    """
    requested_values = ({"game": parent.game.name} if parent else {}) | dict(overrides)
    choice_settings = _parse_choice_settings(requested_values)
    settings_type, method = (
        get_settings_class(choice_settings.learner),
        METHODS[choice_settings.learner],
    )
    if "hooks" not in requested_values:
        requested_values["hooks"] = [
            recipe_name for recipe_name in plugins.HOOK_NAMES if plugins.find_hook(recipe_name)
        ]
    try:
        GAMES[choice_settings.game]
    except LabError as error:
        error.setting = "game"
        raise
    game = RunSettings(
        game=choice_settings.game, hooks=requested_values["hooks"]
    ).get_observed_game()
    recipe_choice = {key: requested_values[key] for key in requested_values.keys() & {"recipe"}}
    recipe_name = build_settings(settings_type, recipe_choice).to_dict()["recipe"]
    has_network = issubclass(settings_type, NetworkSettings)
    inherited_values = _get_parent_architecture(parent, settings_type) if has_network else {}
    traits = detect_traits(game, inherited_values | requested_values)
    recipes = get_presets(choice_settings.learner, choice_settings.game, traits)
    if recipe_name not in recipes:
        known_names = ", ".join(recipes)
        raise LabError(
            f"The recipe {recipe_name} is not for {choice_settings.game}, which has {known_names}.",
            "recipe",
        )
    defaults = _get_image_defaults(game, inherited_values | requested_values) if has_network else {}
    if requested_values.get("network") == "mlp":
        inherited_values["convolutions"] = defaults["convolutions"] = ""
    recipe = recipes[recipe_name]
    if get_preset:
        recipe = dict(
            get_preset(choice_settings.learner, choice_settings.game, recipe_name, traits)
        )
    settings = build_settings(
        settings_type, recipe | defaults | inherited_values | requested_values
    )
    if isinstance(settings, NetworkSettings):
        layout = (game if settings.observation == "pixels" else flatten_images(game)).layout
        settings = build_settings(
            settings_type,
            settings.to_dict()
            | settings.compute_capped_defaults(layout)
            | inherited_values
            | requested_values,
        )
    if not allow_inapplicable:
        reject_inapplicable(settings, overrides, get_run_restrictions(settings, game, method))
    if isinstance(settings, NetworkSettings):
        convolutions = settings.resolve_convolutions(layout)
        settings = build_settings(
            settings_type, settings.to_dict() | {"convolutions": convolutions}
        )
    if "shards" in requested_values:
        _require_shards(settings, requested_values["shards"])
    settings = replace(settings, style=resolve_style(game, settings.style))
    if parent and settings.decisions and isinstance(settings, DemoSettings):
        # Pretraining initialises the policy, and would overwrite what the parent has learnt.
        settings = build_settings(
            settings_type,
            settings.to_dict() | {"pretraining": requested_values.get("pretraining", 0)},
        )
    if "pin" in requested_values:
        if method.needs_pin and not settings.pin:
            raise LabError(f"pin must be on: {method.title} needs its pinned level.", "pin")
        return settings
    is_pin_explicit = settings.pinned and "pinned" in requested_values
    is_pin_preferred = (
        is_displayed or settings.pin or settings.pinned
    ) and settings.environments > 1
    return replace(settings, pin=bool(method.needs_pin or is_pin_explicit or is_pin_preferred))


def _require_shards(settings: RunSettings, requested_shards: Any) -> None:
    """Raise LabError if the user's shard count was reduced. Only a preset's count may be."""
    values = settings.to_dict()
    if values["shards"] != float(requested_shards):
        rule = f"divide environments ({values['environments']:,}) and be at most minibatch"
        raise LabError(
            f"shards must {rule} ({values['minibatch']:,}), not {requested_shards}.", "shards"
        )


def _get_parent_architecture(
    parent: Model | None, settings_type: type[RunSettings]
) -> dict[str, Any]:
    """Return the settings that reproduce the network of `parent`."""
    if not (isinstance(parent, Actor) and parent.architecture.hidden):
        return {}
    architecture = parent.architecture
    values = {key: getattr(architecture, key) for key in ("hidden", "activation", "frames")}
    values["network"] = "cnn" if architecture.kernels else "mlp"
    values["convolutions"] = ",".join(map(str, architecture.kernels))
    if parent.image_size:
        values |= {"observation": "pixels", "picture_size": parent.image_size}
    if architecture.memory and "memory" in settings_type.__dataclass_fields__:
        values["memory"] = architecture.memory
    return values


def _get_image_defaults(game: Game, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the defaults with which every preset passes an image through a CNN."""
    image = game.layout.image
    if overrides.get("observation", "pixels" if image else "tiles") != "pixels":
        return {}
    defaults: dict[str, Any] = {"observation": "pixels", "network": "cnn"}
    return defaults | ({"brightest": _probe_max_pixel_value(game)} if image else {})


@lru_cache(maxsize=4)
def _probe_max_pixel_value(game: Game) -> int:
    """Sample the largest pixel value, as a grid of small codes (MiniGrid) still declares 255."""
    observations = sample_observations(game, _PROBED_DECISIONS)
    image_byte_count = game.layout.floats_offset
    return (
        max(
            int(np.frombuffer(observation, np.uint8, image_byte_count).max())
            for observation in observations
        )
        or 255
    )


def describe_run_settings(settings: RunSettings) -> list[FieldSpec]:
    """Describe each field, with its value in `settings` as the default and the game's choices."""
    field_specs, values = describe_settings(type(settings)), settings.to_dict()
    for field in field_specs:
        field["default"] = values[field["name"]]
        if field["name"] == "style":
            field["choices"], field["closed"] = list(GAMES[settings.game].styles), True
        elif field["name"] == "recipe":
            field["choices"] = list(get_presets(settings.learner, settings.game))
    return field_specs


def list_inapplicable(settings: RunSettings) -> list[str]:
    """Return the names of the settings that cannot affect the game, observation or learner."""
    return list(
        get_run_restrictions(settings, settings.get_observed_game(), METHODS[settings.learner])
    )


def set_block_size(settings: RunSettings, block_size: int) -> RunSettings:
    """Return `settings` with `block_size`, or unchanged if the learner has no `block` setting."""
    values = settings.to_dict()
    return load_stored_settings(values | {"block": block_size}) if "block" in values else settings


def _load_unknown_learner_settings(values: Mapping[str, Any]) -> RunSettings:
    """Load the settings of a learner that is not imported, inferring types from `values`."""
    validate_type(dict(values), dict[str, Value])
    known_names = {field.name for field in fields(RunSettings)}
    extra_names = {
        name for name in values.keys() - known_names if re.fullmatch(r"[a-z]\w*", name, re.ASCII)
    }
    extra_fields = [
        (name, type(values[name]), setting(values[name], "Each learner has its own default."))
        for name in sorted(extra_names - set(dir(RunSettings)))
    ]
    namespace = {"__doc__": ChoiceSettings.__doc__}
    settings_type = make_dataclass(
        "Absent", extra_fields, bases=(RunSettings,), namespace=namespace, frozen=True
    )
    settings: RunSettings = build_settings(settings_type, values)
    return settings


def _parse_choice_settings(values: Mapping[str, Any]) -> ChoiceSettings:
    return ChoiceSettings(**{key: values[key] for key in values.keys() & {"learner", "game"}})
