"""Derives the operations that a model or a run supports. This module imports without numpy."""

from lab.formats.actor_kinds import ACTOR_KINDS
from lab.games.catalogue import GAMES
from lab.library.items import Capability, Item, ItemMetadata


def get_capabilities(metadata: ItemMetadata) -> list[Capability]:
    """Return the operations that support the model or run that `metadata` describes."""
    is_actor = metadata.get("kind", "mlp") in ACTOR_KINDS
    is_loadable = not metadata.get("needs_code")
    support_by_capability: dict[Capability, bool] = {
        "evaluate": is_loadable,
        "play": is_loadable and metadata.get("game") in list(GAMES),
        "train": is_loadable and is_actor,
        "onnx": is_actor and (is_loadable or metadata.get("has_spaces", False)),
    }
    return [
        capability for capability, is_supported in support_by_capability.items() if is_supported
    ]


def add_capabilities(metadata: ItemMetadata) -> ItemMetadata:
    """Return a copy of a model's or run's `metadata` with `capabilities`."""
    return {**metadata, "capabilities": get_capabilities(metadata)}


def describe_item(item: Item) -> Item:
    """Return the stored `item` as clients receive it.

    Capabilities are derived on every read, so items that an earlier version stored have them too.
    """
    has_model = item["kind"] in ("models", "runs")
    return {**item, "facts": add_capabilities(item["facts"])} if has_model else item
