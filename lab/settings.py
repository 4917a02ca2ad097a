"""Settings are frozen dataclasses whose fields declare their range and help text.

Flags, the page's form, URL parameters and the manual's table derive from `describe_settings`.
"""

import dataclasses
import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from lab.errors import InapplicableSetting, LabError

ValueKind = Literal["switch", "integer", "number", "text", "sizes"]
Value = bool | int | float | str

MAIN_GROUP = "Main settings"
FOREIGN_SETTING_NAMES = {
    **dict.fromkeys(("lr", "alpha"), "learning_rate"),
    **dict.fromkeys(("total_timesteps", "n_timesteps", "timesteps", "steps"), "decisions"),
    **dict.fromkeys(("n_envs", "num_envs"), "environments"),
    **dict.fromkeys(("n_steps", "num_steps"), "horizon"),
    **dict.fromkeys(("n_epochs", "update_epochs"), "epochs"),
    **dict.fromkeys(("clip_range", "clip_coef"), "clip"),
    **dict.fromkeys(("net_arch", "policy_kwargs"), "hidden"),
    **dict.fromkeys(("train_freq", "gradient_steps"), "reuse"),
    **dict.fromkeys(("env", "env_id"), "game"),
    **{"ent_coef": "entropy_weight", "vf_coef": "value_weight", "batch_size": "minibatch"},
    **{"max_grad_norm": "max_gradient_norm", "activation_fn": "activation", "policy": "network"},
    **{"buffer_size": "replay", "target_update_interval": "target_every", "algo": "learner"},
    **{"exploration_initial_eps": "epsilon_start", "exploration_final_eps": "epsilon_end"},
    **{"exploration_fraction": "exploration", "n_stack": "frames", "lstm_hidden_size": "memory"},
    **{"norm_obs": "normalise", "norm_reward": "normalise_rewards", "discount": "gamma"},
    **{"num_levels": "levels", "start_level": "first_level", "eval_freq": "validate_every"},
}
"""Maps the names in Stable-Baselines3, CleanRL and Procgen to the lab's, for error hints."""
_MAX_SIZES = 4
_THOUSANDS_PATTERN = re.compile(r"-?[1-9]\d{0,2}([,\s]\d{3})+(\.\d*)?")
_KIND_BY_TYPE: dict[type, ValueKind] = {
    bool: "switch",
    int: "integer",
    float: "number",
    str: "text",
    tuple: "sizes",
}
_KIND_DESCRIPTIONS = {
    "switch": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "text": "text",
    "sizes": f"1 to {_MAX_SIZES} whole numbers separated by commas",
}


class FieldSpec(TypedDict):
    name: str
    group: str
    kind: ValueKind
    default: Value
    help: str
    low: float | None
    high: float | None
    choices: list[str]
    closed: bool


def setting[T](
    default: T,
    help: str,
    low: float | None = None,
    high: float | None = None,
    choices: tuple[str, ...] = (),
    closed: bool = True,
    main: bool = False,
) -> T:
    """Declare a field of a Settings class.

    Args:
        default: The default value, whose type is the field's type.
        help: The description in the form, in `--help` and in the manual.
        low: The inclusive minimum.
        high: The inclusive maximum.
        choices: The values to offer.
        closed: Whether other values are rejected. If False, the class validates the value itself.
        main: Whether it is one of the few most important settings, which are listed first.
    """
    metadata = {"help": help, "low": low, "high": high, "choices": list(choices), "closed": closed}
    return dataclasses.field(default=default, metadata=metadata | {"main": main})


@dataclasses.dataclass(frozen=True)
class Settings:
    """Converts each value, including text, to its field's type, and validates its range."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _validate_value(field, getattr(self, field.name)))

    def to_dict(self) -> dict[str, Any]:
        return {name: _to_plain_value(value) for name, value in vars(self).items()}


def build_settings[S: Settings](settings_type: type[S], values: Mapping[str, Any]) -> S:
    """Return `settings_type(**values)`. Raise LabError for an unknown name or an invalid value."""
    names = [field.name for field in dataclasses.fields(settings_type)]
    for name in values:
        if name not in names:
            raise make_unknown_setting_error(name, names)
    return settings_type(**values)


def make_unknown_setting_error(name: str, names: Sequence[str]) -> LabError:
    """Return the error for the unknown setting `name`, with the closest of `names` as a hint."""
    translated_names = (
        [FOREIGN_SETTING_NAMES[name]] if FOREIGN_SETTING_NAMES.get(name) in names else []
    )
    similar_names = translated_names or difflib.get_close_matches(name, names, n=1)
    hint = f" Did you mean {similar_names[0]}?" if similar_names else ""
    return InapplicableSetting(f"There is no setting called {name!r}.{hint}", name)


def require_at_most(limit: int, size: int, description: str, setting: str | None = None) -> None:
    """Raise LabError if `size`, which may depend on several settings, exceeds `limit`."""
    if size > limit:
        raise LabError(f"{description} must be at most {limit:,}, not {size:,}.", setting)


def extract_settings[S: Settings](settings_type: type[S], settings: Settings) -> S:
    """Return the fields of `settings` that its base class `settings_type` declares."""
    return settings_type(
        **{field.name: getattr(settings, field.name) for field in dataclasses.fields(settings_type)}
    )


def describe_settings(settings_type: type[Settings]) -> list[FieldSpec]:
    """Describe each field. Its group is the first docstring line of the class that declares it."""
    fields = {field.name: field for field in dataclasses.fields(settings_type)}
    specs = [
        _describe_field(fields[name], (group.__doc__ or "").splitlines()[0].rstrip("."))
        for group in settings_type.__mro__
        if issubclass(group, Settings)
        for name in group.__annotations__
    ]
    return sorted(specs, key=lambda field: field["group"] != MAIN_GROUP)


def _describe_field(field: dataclasses.Field[Any], group: str) -> FieldSpec:
    metadata = field.metadata
    return FieldSpec(
        name=field.name,
        group=MAIN_GROUP if metadata["main"] else group,
        kind=_KIND_BY_TYPE[type(field.default)],
        default=_to_plain_value(field.default),
        help=metadata["help"],
        low=metadata["low"],
        high=metadata["high"],
        choices=metadata["choices"],
        closed=metadata["closed"],
    )


def _to_plain_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else value


def _validate_value(field: dataclasses.Field[Any], raw_value: Any) -> Any:
    kind = _KIND_BY_TYPE[type(field.default)]
    try:
        if isinstance(raw_value, list | tuple) and kind not in ("sizes", "text"):
            raise ValueError(raw_value)  # Joined by commas, [1, 100] would parse as 1,100.
        value = _parse_value(kind, str(_to_plain_value(raw_value)).strip())
    except ValueError, KeyError:
        raise LabError(
            f"{field.name} must be {_KIND_DESCRIPTIONS[kind]}, not {raw_value!r}.", field.name
        ) from None
    low, high, choices = (field.metadata[key] for key in ("low", "high", "choices"))
    if choices and field.metadata["closed"] and value not in choices:
        raise LabError(
            f"{field.name} must be one of {', '.join(choices)}, not {raw_value!r}.", field.name
        )
    numbers = value if kind == "sizes" else [value]
    if low is not None and not all(low <= number <= high for number in numbers):
        raise LabError(
            f"{field.name} must be between {low:,} and {high:,}, not {raw_value}.", field.name
        )
    return value


def _parse_value(kind: ValueKind, text: str) -> Any:
    if kind == "switch":
        return {"true": True, "false": False, "1": True, "0": False}[text.lower()]
    if kind in ("number", "integer") and _THOUSANDS_PATTERN.fullmatch(text):
        text = re.sub(r"[,\s]", "", text)
    if kind == "number":
        return float(text)
    if kind == "integer":
        number = float(text)  # This accepts 1e6 too.
        if not number.is_integer():
            raise ValueError(text)
        return int(number)
    if kind == "sizes":
        return tuple(int(size) for size in text.split(",", _MAX_SIZES - 1))
    return text
