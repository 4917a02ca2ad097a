"""Builds command-line flags from a command's options dataclass and from settings."""

import dataclasses
from copy import copy
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

import tyro

from lab.distributed.process import count_usable_cores, validate_worker_count
from lab.errors import LabError
from lab.settings import FieldSpec, Settings, describe_settings

_METAVARS = {"integer": "N", "number": "X", "text": "NAME", "sizes": "N,N"}
_METAVARS_BY_TYPE = {int: "N", float: "X", Path: "PATH"}
_METAVARS_BY_NAME = {
    "init": "MODEL",
    "teacher": "MODEL",
    "decisions": "N",
    "x": "SETTING",
    "action_format": "FORMAT",
    "public_url": "URL",
    "scheduler": "ADDRESS",
}


def parse_options[T](options: type[T], command: str, arguments: list[str]) -> T:
    """Parse `arguments` into an instance of the dataclass `options`."""
    return tyro.cli(_add_help_hints(options), args=arguments, prog=f"skyline {command}")


def parse_subcommand(command: str, arguments: list[str], **choices: Any) -> Any:
    """Parse `arguments` into one of the dataclasses in `choices`, selected by its keyword."""
    choices = {name: _add_help_hints(options) for name, options in choices.items()}
    return tyro.extras.subcommand_cli_from_dict(choices, args=arguments, prog=f"skyline {command}")


def parse_with_settings[T](
    options: type[T],
    settings: type[Settings],
    command: str,
    arguments: list[str],
    field_specs: list[FieldSpec] | None = None,
) -> tuple[T, dict[str, str | bool]]:
    """Return the parsed `options`, and the `settings` that `arguments` set, still as text.

    `field_specs` replaces the description of `settings`, for defaults that depend on other flags.
    """
    groups = []
    for group_name, specs in groupby(
        field_specs or describe_settings(settings), itemgetter("group")
    ):
        group_class = dataclasses.make_dataclass(group_name, map(_make_flag_field, specs))
        groups.append((group_name.lower().replace(" ", "_"), group_class))
    options_group = _add_help_hints(options, is_group=True)
    flags_class = dataclasses.make_dataclass("Flags", [(command, options_group), *groups])
    parsed_flags: Any = tyro.cli(
        flags_class,
        args=arguments,
        prog=f"skyline {command}",
        description=options.__doc__,
        config=(tyro.conf.OmitArgPrefixes,),
    )
    setting_items = [
        item for name, _ in groups for item in vars(getattr(parsed_flags, name)).items()
    ]
    return getattr(parsed_flags, command), {
        key: value for key, value in setting_items if value is not None
    }


def _add_help_hints[T](options: type[T], is_group: bool = False) -> type[T]:
    """Return a subclass of `options` whose help names each value and omits empty defaults.

    With `is_group` it has no description, which would repeat that of the command.
    """
    hints, plain_hints = get_type_hints(options, include_extras=True), get_type_hints(options)
    fields = []
    for name, field in vars(options)["__dataclass_fields__"].items():
        value_type = (get_args(plain_hints[name]) or [plain_hints[name]])[0]
        metavar = _METAVARS_BY_TYPE.get(value_type) or _METAVARS_BY_NAME.get(name, name.upper())
        annotation = tyro.conf.arg(
            metavar=None if value_type is bool else metavar, help_behavior_hint=_format_default
        )
        fields.append((name, Annotated[hints[name], annotation], copy(field)))
    namespace = {"__doc__": None if is_group else options.__doc__}
    return dataclasses.make_dataclass(
        options.__name__, fields, bases=(options,), namespace=namespace
    )


def _format_default(default: str) -> str:
    return "" if default in ("", "''", "None", "False", "[]") else f"(default: {default})"


def _make_flag_field(field: FieldSpec) -> tuple[str, object, None]:
    """Return the dataclass field for one setting's flag, with the default None.

    Values stay text, so that the settings parse them in the same way for every interface.
    """
    default_hint = _format_default(str(field["default"]))
    if field["kind"] == "switch":
        annotation = tyro.conf.arg(help=field["help"], help_behavior_hint=default_hint)
        return field["name"], Annotated[bool | None, tyro.conf.DisallowNone, annotation], None
    metavar = "|".join(field["choices"]) or _METAVARS[field["kind"]]
    annotation = tyro.conf.arg(help=field["help"], metavar=metavar, help_behavior_hint=default_hint)
    return field["name"], Annotated[str | None, annotation], None


def validate_count(name: str, value: int, maximum: int) -> int:
    """Return `value`. Raise LabError, naming `name`, unless it is from 1 to `maximum`."""
    if not 1 <= value <= maximum:
        raise LabError(f"{name} must be between 1 and {maximum:,}, not {value}.")
    return value


def resolve_worker_count(requested: int | None) -> int:
    """Return `requested` after validating it, or the number of usable cores if it is None."""
    return count_usable_cores() if requested is None else validate_worker_count(requested)
