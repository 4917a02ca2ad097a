"""Converts a stored actor to ONNX without running the code that it was trained with."""

from dataclasses import replace
from importlib.util import find_spec

from lab.formats.actor import Actor, read_actor
from lab.formats.actor_kinds import ACTOR_KINDS
from lab.formats.model import Model
from lab.formats.model_types import UnavailableModel, read_stored_model
from lab.formats.onnx import write_onnx


def has_stored_spaces(model: Model) -> bool:
    """Return whether `model` is an actor of an absent task whose file declares its input space.

    An `observe` hook replaces that space, so an actor with one does not qualify.
    """
    if not isinstance(model, UnavailableModel) or model.kind not in ACTOR_KINDS:
        return False
    metadata = model.stored_contents[1]
    return bool(metadata.get("spaces")) and "observe" not in metadata


def convert_actor_to_onnx(file_bytes: bytes, file_name: str = "The model") -> bytes:
    """Return the ONNX file for the actor file `file_bytes`.

    Raises LabError, naming `file_name`, if `file_bytes` is not an actor or if its input shape
    depends on code that is not loaded.
    """
    model = read_stored_model(file_bytes, file_name)
    if not (has_stored_spaces(model) and find_spec("gymnasium")):
        return write_onnx(read_actor(file_bytes, file_name))
    from lab.games.gymnasium_adapter import make_task_from_spaces

    contents = model.to_contents()
    task = make_task_from_spaces(model.game.name, contents[1]["spaces"], file_name)
    actor = Actor.from_contents(task, contents, file_name)
    actor = replace(actor, requires_action_mask=contents[1].get("action_mask") == "required")
    return write_onnx(replace(actor, seen_levels=model.seen_levels, decisions=model.decisions))
