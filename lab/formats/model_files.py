"""Finds a model by its path, its run directory or its name."""

from pathlib import Path
from typing import Any

from lab.errors import LabError
from lab.formats.actor import read_actor
from lab.formats.checkpoint import MAX_CHECKPOINT_BYTES
from lab.formats.documents import read_json_object
from lab.formats.files import read_file, write_new_file
from lab.formats.identify import FileKind, identify_file
from lab.formats.migrations.model import migrate_best_actor
from lab.formats.model import MAX_MODEL_BYTES
from lab.formats.onnx import write_onnx
from lab.formats.onnx_reader import add_action_format, embed_external_data, get_action_format
from lab.formats.output_paths import require_suffix
from lab.formats.unavailable import register_stub_task
from lab.games.action_outputs import require_known_action_format

ACTOR_FILE, BEST_ACTOR_FILE, SUMMARY_FILE = "actor.safetensors", "best.safetensors", "run.json"
_SHIPPED_DIRECTORY = Path(__file__).parent.parent / "models"


def find_shipped_models() -> dict[str, Path]:
    """Return the path of each model that is shipped with the lab, by name."""
    return {file.stem: file for file in sorted(_SHIPPED_DIRECTORY.glob("*.safetensors"))}


def read_model_bytes(model: str, *other_kinds: FileKind) -> bytes:
    """Return the model's content. An ONNX model is returned with its external data embedded."""
    shipped_models = find_shipped_models()
    for path in (Path(model), Path(model) / ACTOR_FILE, shipped_models.get(model)):
        if path and path.is_file():
            file_bytes = read_file(path, MAX_MODEL_BYTES, "model", *other_kinds)
            if identify_file(file_bytes).kind == "onnx":
                return embed_external_data(file_bytes, path.resolve().parent, model)
            if path.name == BEST_ACTOR_FILE:
                return migrate_best_actor(file_bytes, read_run_summary(path.parent).get("settings"))
            return file_bytes
    hint = f" The shipped models are {', '.join(shipped_models)}." if shipped_models else ""
    raise LabError(f"There is no model file or run directory at {model}.{hint}")


def convert_to_onnx(model: str, output_path: Path, action_format: str = "") -> None:
    """Write an actor as ONNX, or copy an ONNX file with `action_format` in its metadata."""
    require_suffix(output_path, ".onnx")
    file_bytes = read_model_bytes(model, "onnx") if action_format else read_model_bytes(model)
    if not action_format:
        with register_stub_task(file_bytes, model):
            write_new_file(output_path, write_onnx(read_actor(file_bytes, model)))
        return
    require_known_action_format(action_format)
    if identify_file(file_bytes).kind != "onnx" or get_action_format(file_bytes, model):
        raise LabError(f"action_format does not apply to {model}, which states its own.")
    write_new_file(output_path, add_action_format(file_bytes, action_format, model))


def get_unfinished_warning(model: str) -> str | None:
    """Return a warning if `model` belongs to a run directory whose run is unfinished."""
    path = Path(model)
    directory = path.parent if path.name in (ACTOR_FILE, BEST_ACTOR_FILE) else path
    match read_run_summary(directory):
        case {
            "stage": stage,
            "decisions": int(decision_count),
            "settings": {"decisions": int(budget)},
        }:
            if stage != "finished":
                return (
                    f"The run {directory} is unfinished, "
                    f"at {decision_count:,} of {budget:,} decisions."
                )
    return None


def read_run_summary(directory: Path) -> dict[str, Any]:
    """Return the directory's run.json, or {}. It is unvalidated, and may be another program's."""
    try:
        return read_json_object(
            read_file(directory / SUMMARY_FILE, MAX_CHECKPOINT_BYTES), SUMMARY_FILE
        )
    except OSError, LabError:
        return {}
