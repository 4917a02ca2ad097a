"""Extracts actors and records from stored runs, and converts actors."""

import json
from typing import Literal

from lab.formats.conversion import convert_actor_to_onnx
from lab.library.errors import NotFoundError
from lab.training.checkpoints import read_record

ActorFormat = Literal["safetensors", "onnx"]
ActorChoice = Literal["last", "best"]


def extract_actor(checkpoint: bytes, which: ActorChoice) -> bytes:
    """Return the last or the best actor file in `checkpoint`."""
    record = read_record(checkpoint)
    if which == "last":
        return record.actor
    if record.history.best is None or record.history.best_actor is None:
        raise NotFoundError("This run has no best actor: it has not been validated yet.")
    return record.history.best_actor


def serialise_run_record(checkpoint: bytes) -> str:
    """Return the record in `checkpoint` as strict JSON, with null for non-finite numbers."""
    record_json = json.dumps(read_record(checkpoint).to_dict())
    # Python writes NaN and Infinity, which JSON lacks.
    return json.dumps(json.loads(record_json, parse_constant=lambda _: None))


def convert_actor(actor: bytes, file_format: ActorFormat) -> bytes:
    return convert_actor_to_onnx(actor) if file_format == "onnx" else actor
