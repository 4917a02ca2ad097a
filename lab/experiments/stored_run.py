"""Reads a run's record and inputs from its checkpoint."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from lab.formats.checkpoint import read_checkpoint
from lab.formats.demonstrations import read_demonstration, write_demonstration
from lab.formats.unavailable import resolve_stored_game
from lab.games.interface import Game, Level
from lab.plugins import CodeRecord
from lab.settings import Value
from lab.training.checkpoints import RunRecord, read_record


def list_identities(code: Sequence[CodeRecord], legacy_identities: Mapping[str, str]) -> list[str]:
    """Return a list that is equal for the same code, whatever its files are called.

    Release 0.3.0 stored only a `hash`, which `legacy_identities` may translate to an identity.
    """
    return sorted(
        entry.get("identity") or legacy_identities.get(entry["hash"], entry["hash"])
        for entry in code
    )


class RunInputs(NamedTuple):
    """The demos, parent model and custom levels that a run was created with."""

    demos: list[bytes]
    parent: bytes | None
    custom_levels: Sequence[Sequence[str]]
    """The name and the text of each level."""

    def parse_levels(self, game: Game) -> list[Level]:
        return [game.parse_level(text, name) for name, text in self.custom_levels]

    def compute_digest(self, settings: Mapping[str, Value]) -> str:
        """Return a hash of these inputs and `settings`, which together determine the model."""
        file_hashes = [
            hashlib.sha256(content).hexdigest() for content in (*self.demos, self.parent or b"")
        ]
        if not resolve_stored_game(str(settings["game"])).styles:
            settings = {**settings, "style": ""}
        canonical_json = json.dumps(
            [settings, file_hashes, [text for _, text in self.custom_levels]], sort_keys=True
        )
        return hashlib.sha256(canonical_json.encode()).hexdigest()[:12]


class StoredRun(NamedTuple):
    record: RunRecord
    inputs: RunInputs

    @classmethod
    def from_checkpoint(cls, file_bytes: bytes, source_name: str) -> Self:
        """Parse the checkpoint `file_bytes`. `source_name` identifies it in error messages."""
        record, state = (
            read_record(file_bytes, source_name),
            read_checkpoint(file_bytes, source_name),
        )
        demos = [
            write_demonstration(read_demonstration(demo, source_name)) for demo in state["demos"]
        ]
        return cls(record, RunInputs(demos, state["parent"], state["own_levels"]))
