"""Reads a sweep file, and validates all of its runs before any starts."""

import math
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path, PurePath
from typing import Any, Final

from lab.errors import LabError
from lab.experiments.seeds import compute_first_level, get_seed_overrides
from lab.experiments.stored_run import RunInputs, list_identities
from lab.experiments.sweep.job import SweepJob
from lab.experiments.sweep.manifest import ResolvedSettings
from lab.experiments.sweep.resolve import hash_request, resolve_settings
from lab.formats.demonstrations import write_demonstration
from lab.formats.documents import require_format_version
from lab.formats.files import load_demonstrations, read_file, read_levels
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model
from lab.games.catalogue import GAMES
from lab.settings import Value
from lab.training.config import RunSettings, load_stored_settings
from lab.training.game_identity import get_game_identity
from lab.training.user_code import collect_code_records

FORMAT_VERSION: Final = 1
MAX_BYTES: Final = 1 << 20
MAX_LINE_LENGTH: Final = 1000
"""Parsing a dotted TOML key takes time quadratic in its length."""
MAX_RUNS: Final = 1000

_TOP_LEVEL_KEYS = ("format_version", "seeds", "settings", "grid", "variants")
INPUT_KEYS: Final = ("demos", "demo_count", "init", "own_levels")

Table = dict[str, Any]
"""A parsed TOML table that has not been validated."""


def read_plan(
    sweep: Path | Mapping[str, Any], inputs: Path, resolved: ResolvedSettings | None = None
) -> list[SweepJob]:
    """Return the jobs of a sweep, ordered by seed and then by variant.

    Args:
        sweep: A sweep file, or a mapping with the same structure.
        inputs: The directory that must contain every file that the sweep names.
        resolved: The settings that the sweep has stored. New variants are added to it.

    Raises:
        LabError: The sweep is invalid, or two variants are identical.
    """
    document, source_name = load_document(sweep, "sweep", _TOP_LEVEL_KEYS)
    seeds = validate_seeds(document.get("seeds"), source_name)
    resolved = resolved or ResolvedSettings()
    # In version 1, the seeds share their levels and pin environment 0.
    legacy_defaults = {"first_level": 0, "pin": True} if resolved.legacy_version == 1 else {}
    variant_jobs, jobs_by_fingerprint = [], dict[str, SweepJob]()
    for name, values in _expand_variants(document, len(seeds)):
        try:
            variant_jobs.append(build_jobs(name, legacy_defaults | values, seeds, inputs, resolved))
        except LabError as error:
            raise LabError(f"In the variant {name}: {error}") from None
        for job in variant_jobs[-1]:
            if (duplicate := jobs_by_fingerprint.setdefault(job.fingerprint, job)) is not job:
                raise LabError(
                    f"The variants {duplicate.variant} and {name} have identical settings."
                )
    return [job for jobs in zip(*variant_jobs, strict=True) for job in jobs]


def validate_seeds(seeds: object, source_name: str, key: str = "seeds") -> list[int]:
    """Return `seeds`. Raise LabError unless it is a non-empty list of distinct integers."""
    if not (isinstance(seeds, list) and seeds and all(type(seed) is int for seed in seeds)):
        raise LabError(f"{source_name} needs a top-level list of seeds, such as {key} = [1, 2, 3].")
    if len(set(seeds)) < len(seeds):
        raise LabError(f"{source_name} lists a seed twice.")
    return seeds


def load_document(
    source: Path | Mapping[str, Any], kind: str, allowed_keys: Sequence[str]
) -> tuple[Table, str]:
    """Return the top-level table of a sweep or search, and its name for error messages."""
    document: Table = read_toml(source) if isinstance(source, Path) else _to_toml_value(source)
    source_name = str(source) if isinstance(source, Path) else f"The {kind}"
    require_format_version(document.get("format_version", 1), FORMAT_VERSION, source_name)
    for key in document.keys() - allowed_keys:
        raise LabError(
            f"{source_name} has the unknown top-level key {key!r:.40}; expected only "
            f"{', '.join(allowed_keys)}."
        )
    return document, source_name


def _to_toml_value(value: Any) -> Any:
    """Return a copy of `value` in which paths, ranges, tuples and arrays have TOML's types."""
    if isinstance(value, Mapping):
        return {str(key): _to_toml_value(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, str | PurePath):
        return str(value)
    return list(map(_to_toml_value, value)) if isinstance(value, Iterable) else value


def read_toml(path: Path) -> Table:
    """Parse the TOML file at `path`. Raise LabError if it is invalid or too large."""
    try:
        text = read_file(path, MAX_BYTES, "sweep").decode("utf-8-sig")
        if any(len(line) > MAX_LINE_LENGTH for line in text.split("\n")):
            raise LabError(
                f"{path} has a line longer than the limit of {MAX_LINE_LENGTH:,} characters."
            )
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise LabError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise LabError(f"{path} is nested too deeply.") from None
    except tomllib.TOMLDecodeError as error:
        raise LabError(f"{path} is not valid TOML: {error}.") from None


def _expand_variants(document: Table, seed_count: int) -> list[tuple[str, Table]]:
    """Return the name and the values of each named variant at each point of the grid."""
    base_settings, grid = document.get("settings", {}), document.get("grid", {})
    named_variants = document.get("variants", [{"name": ""}])
    if not (isinstance(base_settings, dict) and isinstance(grid, dict)):
        raise LabError("settings and grid must be tables: [settings] and [grid].")
    if not (
        isinstance(named_variants, list)
        and named_variants
        and all(isinstance(item, dict) for item in named_variants)
    ):
        raise LabError("Each variant must be a table under [[variants]].")
    names = [variant.pop("name", variant.get("label")) for variant in named_variants]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise LabError(
            'Each variant needs a name or a label that is unique, such as name = "wide".'
        )
    for key, values in grid.items():
        if not (isinstance(values, list) and values):
            raise LabError(f"In the grid, {key} must be a list of the values to try.")
        if any(key in variant for variant in named_variants):
            raise LabError(f"{key} is both in the grid and in a variant.")
    if seed_count * len(named_variants) * math.prod(map(len, grid.values())) > MAX_RUNS:
        raise LabError(f"The sweep has more runs than the limit of {MAX_RUNS:,}.")

    variants = []
    for (name, variant), grid_point in product(
        zip(names, named_variants, strict=True), product(*grid.values())
    ):
        grid_values = dict(zip(grid, grid_point, strict=True))
        values = base_settings | variant | grid_values
        name_parts = [str(values.get("label", "")).strip(), name.strip()]
        name_parts += [
            f"{key}={flatten_value(key, value)}"
            for key, value in grid_values.items()
            if key != "label"
        ]
        variants.append((", ".join(dict.fromkeys(filter(None, name_parts))) or "base", values))
    return variants


def flatten_value(key: str, value: object) -> Value:
    """Return `value` as a scalar. A list or a table becomes comma-separated text."""
    if isinstance(value, list) and all(type(item) in (int, str) for item in value):
        return ",".join(map(str, value))
    if isinstance(value, dict) and all(type(item) in (int, float) for item in value.values()):
        return ",".join(f"{name}={weight}" for name, weight in value.items())
    if not isinstance(value, str | int | float):
        raise _make_scalar_error(key)
    return value


def _make_scalar_error(key: str) -> LabError:
    return LabError(
        f"{key} must be one value. To try several values, list them in [grid], or in a search's "
        "[ranges]."
    )


def build_jobs(
    variant_name: str, values: Table, seeds: list[int], directory: Path, resolved: ResolvedSettings
) -> list[SweepJob]:
    """Return one variant's job for each of `seeds`, and store its settings in `resolved`."""
    for key in values.keys() & {"seed", "seeds"}:
        raise LabError(f"{key} is not a setting here. List the seeds at the top of the file.")
    parent_source = _resolve_parent_model(directory, values)
    parent_bytes = read_model_bytes(parent_source) if parent_source else None
    overrides = {
        key: flatten_value(key, value) for key, value in values.items() if key not in INPUT_KEYS
    }
    request_hash = hash_request(overrides, parent_bytes)
    variant = resolved.variants.get(request_hash)
    if variant:
        variant_settings = variant["settings"]
    else:
        parent_model = None if parent_bytes is None else read_model(parent_bytes, parent_source)
        variant_settings = resolve_settings(overrides, parent_model, resolved)
    settings = load_stored_settings(variant_settings)
    for key, value in settings.to_dict().items():
        if isinstance(values.get(key), list) and not isinstance(value, str):
            raise _make_scalar_error(key)  # As text, [1, 100] would be parsed as 1,100.
    levels_path = resolve_input_path(directory, values, "own_levels")
    levels = read_levels(GAMES[settings.game], levels_path) if levels_path else []
    inputs = RunInputs(
        _load_demos(directory, values, settings),
        parent_bytes,
        [[level.name, level.text] for level in levels],
    )
    if not variant:
        varies_levels = "first_level" in get_seed_overrides(
            settings, levels, 0, "first_level" not in values
        )
        variant = {"settings": variant_settings, "draws_levels": varies_levels}
        resolved.variants[request_hash] = variant
    jobs, code_records = [], collect_code_records(settings)
    if resolved.legacy_version:
        for record in code_records:
            resolved.legacy_identities.setdefault(record["hash"], record["identity"])
    game_record = get_game_identity(settings.game)
    game_identity = game_record["identity"] if game_record else None
    for seed in seeds:
        level_override = (
            {"first_level": compute_first_level(seed)} if variant["draws_levels"] else {}
        )
        job_settings = variant_settings | {"seed": seed} | level_override
        load_stored_settings(job_settings)  # This validates the seed.
        jobs.append(
            SweepJob(
                variant_name, job_settings, inputs, list_identities(code_records, {}), game_identity
            )
        )
    jobs[0].create_run()  # This detects errors beyond the settings, such as having no levels.
    return jobs


def _resolve_parent_model(directory: Path, values: Table) -> str:
    """Return the path or the shipped model's name that `init` gives, or an empty string."""
    if not (init_path := resolve_input_path(directory, values, "init")):
        return ""
    is_shipped = not init_path.exists() and not Path(values["init"]).exists()
    return str(values["init"] if is_shipped else init_path)


def _load_demos(directory: Path, values: Table, settings: RunSettings) -> list[bytes]:
    path = resolve_input_path(directory, values, "demos")
    if path and not path.exists():
        raise LabError(f"There are no demos at {path}.")
    demos = load_demonstrations(path, GAMES[settings.game], settings) if path else []
    return list(map(write_demonstration, select_demos(demos, values.get("demo_count"))))


def select_demos[T](demos: Sequence[T], demo_count: object) -> Sequence[T]:
    """Return the first `demo_count` of `demos`, or all of them if it is None."""
    if demo_count is None:
        return demos
    if type(demo_count) is not int or not 0 <= demo_count <= len(demos):
        raise LabError(
            f"demo_count must be an integer up to the {len(demos)} demos, not {demo_count!r}."
        )
    return demos[:demo_count]


def resolve_input_path(directory: Path, values: Table, key: str) -> Path | None:
    """Return the path that `values[key]` names, or None. It must be inside `directory`."""
    name = values.get(key, "")
    if not (isinstance(name, str) and name.isprintable()):
        raise LabError(f"{key} must be the name of a file or a directory, not {name!r}.")
    if PurePath(name).anchor or ".." in PurePath(name).parts:
        raise LabError(f"{key} must be inside {directory}. Choose another directory with --inputs.")
    return directory / name if name else None
