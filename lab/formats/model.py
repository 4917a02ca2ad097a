"""The base class of all models, and the safetensors file that stores one with its provenance."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Final, Self

from lab import plugins
from lab.errors import LabError, UnknownGame
from lab.formats.documents import require_format_version, require_size
from lab.formats.identify import STATE_DICT_HINT, require_kind
from lab.formats.limits import MAX_MODEL_BYTES as MAX_MODEL_BYTES
from lab.formats.observe_identity import apply_observe_hook, get_observe_metadata
from lab.formats.safetensors import read_tensors, write_tensors
from lab.games.catalogue import resolve_file_game
from lab.games.interface import Game
from lab.games.seen_levels import LevelSeries, SeenLevels
from lab.nn import Array

FORMAT_VERSION: Final = 1


FIRST_CHAMPIONS_SERIES: Final = LevelSeries("training", "mixed", 0.7, 0.4, 1)
FIRST_CHAMPIONS_SEEDS: Final = range(36_000)
_FIRST_CHAMPIONS_HASH: Final = "f6aad3d128867810e19202993f3fec89dd2386cab8bd6180723730b48aae281f"
"""The hash of the 36,008 digests in old `champion` and `robust` files. Recovery is slow."""

_PREVIOUS_HASHES: Final = {
    "b2e21d8e90983c53c9b7ad648993099892b79e95ff148015d54772d3015daba5": (
        "c9b23753344479b679742744e666fb1d6a485d8c8ee38d6a6257e48f5d2d7c57"
    )
}
"""The hash that `robust` had before its record of seen levels was compacted, by its present one."""

ModelContents = tuple[dict[str, Array], dict[str, str]]
"""Tensors and metadata."""


@dataclass(frozen=True, eq=False)
class Model(ABC):
    kinds: ClassVar[tuple[str, ...]]
    """The values of `kind` that a file of this class can have."""

    game: Game
    seen_levels: SeenLevels | None = field(default=None, kw_only=True)
    """Every level that was used to train or select the weights, or None if that is unknown."""
    decisions: int | None = field(default=None, kw_only=True)
    plugins: str = field(default="", kw_only=True)
    """The names and hashes of the plugins used in training, such as mine.py@0123456789ab."""
    requires_action_mask: bool = field(default=False, kw_only=True)
    """It was trained with action masks, so its outputs for illegal actions are meaningless."""

    @property
    def kind(self) -> str:
        return self.kinds[0]

    @abstractmethod
    def to_contents(self) -> ModelContents:
        """Return the tensors and metadata that are specific to this kind of model."""

    @classmethod
    @abstractmethod
    def from_contents(cls, game: Game, contents: ModelContents, source_name: str) -> Self:
        """Build a model from a file's `contents`. Raise LabError if they are invalid."""


def hash_model(file_bytes: bytes) -> str:
    return hashlib.sha256(file_bytes).hexdigest()


def write_model(model: Model) -> bytes:
    """Return the content of the safetensors file for `model`."""
    tensors, kind_metadata = model.to_contents()
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "game": model.game.name,
        "engine_version": str(model.game.engine_version),
        "kind": model.kind,
        **kind_metadata,
    }
    if model.seen_levels is not None:
        metadata["trained_on"] = model.seen_levels.to_text()
    if model.decisions is not None:
        metadata["decisions"] = str(model.decisions)
    if model.plugins:
        metadata["plugins"] = model.plugins
    if model.requires_action_mask:
        metadata["action_mask"] = "required"
    if model.game.serialised_spaces:
        metadata["spaces"] = model.game.serialised_spaces
    return write_tensors(tensors, metadata | get_observe_metadata(model.game))


def read_model_as[M: Model](
    model_types: Sequence[type[M]], file_bytes: bytes, source_name: str
) -> M:
    """Parse the model file `file_bytes`. Raise LabError unless it is a valid one of
    `model_types`.
    """
    require_kind(file_bytes, source_name, "model")
    require_size(file_bytes, MAX_MODEL_BYTES, source_name)
    _, metadata = contents = read_tensors(file_bytes, source_name)
    if "format_version" not in metadata:
        raise LabError(f"{source_name} has no format_version in its metadata. {STATE_DICT_HINT}")
    types_by_kind = {name: model_type for model_type in model_types for name in model_type.kinds}
    kind = metadata.get("kind", "mlp")
    if kind not in types_by_kind:
        expected_kinds = " or ".join(types_by_kind)
        raise LabError(
            f"{source_name} is a model of the kind {kind!r:.40}; expected {expected_kinds}."
        )
    require_format_version(metadata.get("format_version"), FORMAT_VERSION, source_name)
    game = resolve_model_game(metadata, source_name)
    return replace(
        types_by_kind[kind].from_contents(game, contents, source_name),
        seen_levels=_parse_seen_levels(game, metadata.get("trained_on", "unknown")),
        decisions=parse_count(metadata.get("decisions", "")),
        plugins=metadata.get("plugins", ""),
        requires_action_mask=metadata.get("action_mask") == "required",
    )


def resolve_model_game(metadata: Mapping[str, str], source_name: str) -> Game:
    """Return the model's game, with its observe hook applied.

    Raises UnknownGame or MissingCode if the user's code that it requires is not loaded.
    """
    try:
        game = resolve_file_game(source_name, metadata.get("game"), metadata.get("engine_version"))
    except UnknownGame as error:
        if not (plugin_names := re.findall(r"([^,@]+)@", metadata.get("plugins", ""))):
            raise
        hint = plugins.format_import_hint(" --import ".join(plugin_names))
        raise UnknownGame(f"{error} It was made with a plugin. {hint}") from None
    return apply_observe_hook(game, metadata, source_name)


def add_seen_levels(file_bytes: bytes, extra_levels: SeenLevels) -> bytes:
    """Return the model file with `extra_levels` marked as seen. An unknown record stays unknown."""
    tensors, metadata = read_tensors(file_bytes, "The model")
    if seen_levels := SeenLevels.from_text(metadata.get("trained_on", "unknown")):
        metadata["trained_on"] = (seen_levels | extra_levels).to_text()
    return write_tensors(tensors, metadata)


def matches_hash(file_bytes: bytes, expected_hash: object) -> bool:
    """Return whether `file_bytes` has `expected_hash`, either now or before its migration.

    A report of version 0.1.0 has the hash from before `add_validation_levels`.
    """
    tensors, metadata = read_tensors(file_bytes, "The model")
    if seen_levels := SeenLevels.from_text(metadata.get("trained_on", "unknown")):
        metadata["trained_on"] = SeenLevels(legacy_digests=seen_levels.legacy_digests).to_text()
    hashes = (hash_model(file_bytes), hash_model(write_tensors(tensors, metadata)))
    return expected_hash in (*hashes, _PREVIOUS_HASHES.get(hashes[0], hashes[0]))


def parse_count(text: str) -> int | None:
    """Return `text` as a non-negative integer, or None if it is not one."""
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else None


def _parse_seen_levels(game: Game, text: str) -> SeenLevels | None:
    if hash_model(text.encode(errors="replace")) != _FIRST_CHAMPIONS_HASH:
        return SeenLevels.from_text(text)
    seen_levels = SeenLevels()
    seen_levels.add(*game.campaign())
    seen_levels.add_generated(FIRST_CHAMPIONS_SERIES, FIRST_CHAMPIONS_SEEDS)
    return seen_levels
