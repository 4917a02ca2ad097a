"""The kinds of file that the library stores, and the validator of each."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from lab.errors import LabError
from lab.formats.actor import Actor
from lab.formats.conversion import has_stored_spaces
from lab.formats.demo import MAX_DEMO_BYTES, read_demo
from lab.formats.documents import compute_content_id
from lab.formats.identify import decode_level_text, require_kind
from lab.formats.limits import MAX_CHECKPOINT_BYTES, MAX_MODEL_BYTES
from lab.formats.model import Model
from lab.formats.model_types import UnavailableModel, read_stored_model
from lab.games.skyline.level import parse_level
from lab.library.items import BestValidation, ItemMetadata, Kind, ValidatedFile
from lab.library.run_names import format_run_name, get_run_inputs
from lab.training.checkpoints import read_record
from lab.training.source_code import remove_private_source


@dataclass(frozen=True)
class ItemFormat:
    """The file name suffix, media type, size limit and validator of one kind of item."""

    suffix: str
    media_type: str
    max_bytes: int
    validate: Callable[[bytes, str], ValidatedFile]
    """Takes the file's contents, and its name for error messages."""


def _validate_demo(file_bytes: bytes, source_name: str) -> ValidatedFile:
    demo = read_demo(file_bytes, source_name)
    metadata: ItemMetadata = {
        "game": demo.game.name,
        "level": demo.level.name,
        "level_digest": demo.level.digest,
        "ticks": len(demo.inputs),
        "deaths": demo.deaths,
        "source": demo.source,
    }
    return ValidatedFile(
        "demos",
        compute_content_id(file_bytes),
        demo.level.name.strip() or "unnamed",
        metadata,
        file_bytes,
    )


def _validate_model(file_bytes: bytes, source_name: str) -> ValidatedFile:
    model, model_id = read_stored_model(file_bytes, source_name), compute_content_id(file_bytes)
    metadata: ItemMetadata = {
        "game": model.game.name,
        "kind": model.kind,
        "hidden": list(model.architecture.hidden) if isinstance(model, Actor) else [],
        "parameters": sum(tensor.size for tensor in model.to_contents()[0].values()),
        "decisions": model.decisions,
    }
    metadata |= _get_code_requirements(model)
    return ValidatedFile("models", model_id, f"Model {model_id[:6]}", metadata, file_bytes)


def _validate_run(file_bytes: bytes, source_name: str) -> ValidatedFile:
    record = read_record(file_bytes, source_name)
    if record.code:
        file_bytes = remove_private_source(file_bytes, source_name)
    settings, history = record.settings, record.history
    try:
        json.dumps(record.to_dict())
        inputs = get_run_inputs(record)
        last_actor = read_stored_model(record.actor, f"{source_name}'s last actor")
        for snapshot in history.snapshots:
            read_stored_model(
                snapshot["actor"], f"{source_name}'s actor at {snapshot['decisions']:d} decisions"
            )
        best_validation: BestValidation | None = None
        if history.best is not None:
            read_stored_model(history.best_actor or b"", f"{source_name}'s best actor")
            best_validation = {
                "clears": int(history.best["clears"]),
                "episodes": int(history.best["episodes"]),
            }
    except LookupError, TypeError, ValueError, OverflowError, RecursionError:
        raise LabError(
            f"{source_name} is damaged: its history or its actors cannot be read."
        ) from None
    metadata: ItemMetadata = {
        "game": settings["game"],
        "learner": settings["learner"],
        "recipe": settings["recipe"],
        "seed": settings["seed"],
        "stage": record.stage,
        "decisions": record.decisions,
        "budget": settings["decisions"],
        "best": best_validation,
        "kind": last_actor.kind,
        "digest": compute_content_id(file_bytes),
        "inputs": inputs,
    }
    metadata |= _get_code_requirements(last_actor)
    if record.code:
        metadata["code"] = f"{record.code[0]['name']:.80}"
    return ValidatedFile("runs", record.id, format_run_name(inputs), metadata, file_bytes)


def _get_code_requirements(model: Model) -> ItemMetadata:
    if not _needs_code(model):
        return {}
    if has_stored_spaces(model):
        return {"needs_code": True, "has_spaces": True}
    return {"needs_code": True}


def _needs_code(model: Model) -> bool:
    """Return whether `model` needs user code to play.

    If Gymnasium is not loaded, this is also true of a model of a built-in task that has plugins.
    """
    return isinstance(model, UnavailableModel) and bool(
        model.plugins or "observe" in model.stored_contents[1]
    )


def _validate_level(file_bytes: bytes, source_name: str) -> ValidatedFile:
    level = parse_level(decode_level_text(file_bytes, source_name, "skyline"), "in this file")
    metadata: ItemMetadata = {"game": level.game, "digest": level.digest, "importer": 2}
    metadata |= {"width": level.width, "height": level.height}
    return ValidatedFile(
        "levels", compute_content_id(file_bytes), f"Level {level.digest[:6]}", metadata, file_bytes
    )


BINARY_MEDIA_TYPE: Final = "application/octet-stream"
ITEM_FORMATS: Final[dict[Kind, ItemFormat]] = {
    "demos": ItemFormat(".json", "application/json", MAX_DEMO_BYTES, _validate_demo),
    "models": ItemFormat(".safetensors", BINARY_MEDIA_TYPE, MAX_MODEL_BYTES, _validate_model),
    "runs": ItemFormat(
        ".checkpoint.safetensors", BINARY_MEDIA_TYPE, MAX_CHECKPOINT_BYTES, _validate_run
    ),
    "levels": ItemFormat(".txt", "text/plain", 1 << 20, _validate_level),
}
MAX_FILE_BYTES: Final = max(item_format.max_bytes for item_format in ITEM_FORMATS.values())


def validate_any_file(file_bytes: bytes, source_name: str) -> ValidatedFile:
    """Detect the kind of the file `file_bytes` and validate it. Errors name `source_name`."""
    file_type = require_kind(
        file_bytes, source_name, "demo", "level", "model", "checkpoint", game="skyline"
    )
    if file_type.kind == "unknown":  # The reader of a malformed text file names the error.
        return (_validate_demo if b"{" in file_bytes[:1024] else _validate_level)(
            file_bytes, source_name
        )
    validators = {"demo": _validate_demo, "level": _validate_level, "model": _validate_model}
    return validators.get(file_type.kind, _validate_run)(file_bytes, source_name)
