"""Reads a model file of any supported kind."""

from lab.errors import UnknownGame
from lab.formats.actor import Actor
from lab.formats.model import Model, read_model_as
from lab.formats.neat import NeatNetwork
from lab.formats.script import ScriptedModel
from lab.formats.sequence import ActionSequence
from lab.formats.squashed_actor import SquashedActor
from lab.formats.unavailable import UnavailableModel as UnavailableModel
from lab.formats.unavailable import read_unavailable_model
from lab.plugins import MissingCode

MODEL_TYPES: list[type[Model]] = [Actor, NeatNetwork, ActionSequence, ScriptedModel, SquashedActor]


def read_model(file_bytes: bytes, source_name: str = "The model") -> Model:
    """Parse the model file `file_bytes`. `source_name` names it in error messages."""
    return read_model_as(MODEL_TYPES, file_bytes, source_name)


def read_stored_model(file_bytes: bytes, source_name: str = "The model") -> Model:
    """Like `read_model`, but return an UnavailableModel if required code is not loaded."""
    try:
        return read_model(file_bytes, source_name)
    except (UnknownGame, MissingCode) as error:
        return read_unavailable_model(file_bytes, source_name, str(error))
