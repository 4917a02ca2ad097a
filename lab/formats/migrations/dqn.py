"""Migrates DQN checkpoints of versions 1 and 2, which could hold a partial minibatch."""

from typing import Any


def discard_partial_minibatch(state: dict[str, Any]) -> list[str]:
    """Remove any partial DQN minibatch from the run's `state`, and return the warnings."""
    if not state["learner"].get("updater", {}).pop("minibatch", None):
        return []
    return [
        "This run was saved by an earlier version during a minibatch. A new minibatch replaces "
        "it, so the run will differ slightly from an uninterrupted one."
    ]
