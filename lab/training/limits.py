"""Rejects, before it starts, a run that would be too large to finish or to reopen."""

from collections.abc import Sequence
from typing import Final

from lab.errors import LabError
from lab.formats.checkpoint import BYTES_PER_JSON_VALUE, MAX_CHECKPOINT_BYTES
from lab.games.catalogue import GAMES
from lab.games.interface import Level
from lab.learners.catalogue import METHODS
from lab.settings import require_at_most
from lab.training.config import RunSettings

MAX_REPORTED_LEVELS: Final = 10_000
MAX_REPORTED_TEXT: Final = 32 << 20
"""A report evaluates and embeds every demo level, or every custom level."""
MAX_PENDING: Final = 16
MAX_PENDING_BYTES: Final = 16 << 20
"""Training waits while this many evaluations are pending, or their actors are this large."""

_MAX_STORED_ACTORS: Final = 10
"""The last, best, parent and initial actors, the snapshots, and one iteration's requests."""
_PACKED_ROW_BYTES: Final = 150
_SCORE_BYTES: Final = 10 * BYTES_PER_JSON_VALUE
_DEMO_BYTES: Final = 10 * BYTES_PER_JSON_VALUE
_REPORTED_LEVEL_BYTES: Final = 120 * BYTES_PER_JSON_VALUE


def require_reportable(levels: Sequence[Level], description: str) -> int:
    """Return the bytes that a report on `levels` needs. Raise LabError if they exceed a limit."""
    text_length = sum(len(level.text) for level in levels)
    require_at_most(MAX_REPORTED_LEVELS, len(levels), f"The number of {description}")
    require_at_most(
        MAX_REPORTED_TEXT, text_length, f"The total number of characters in {description}"
    )
    return text_length + len(levels) * _REPORTED_LEVEL_BYTES


def require_checkpoint_capacity(
    settings: RunSettings,
    input_bytes: int,
    demo_count: int,
    actor_bytes: int,
    pretraining_bytes: int,
) -> None:
    """Raise LabError if an upper bound on the checkpoint's size exceeds the limit.

    Args:
        settings: The run's settings.
        input_bytes: The size of the demos and custom levels, including their reports.
        demo_count: The number of demos.
        actor_bytes: The size of one model file.
        pretraining_bytes: The size of the pretraining stage's state.
    """
    footprint = METHODS[settings.learner].footprint(settings, GAMES[settings.game])
    row_count = settings.decisions // footprint.decisions_per_iteration
    held_out_bytes = row_count // settings.evaluate_every * _SCORE_BYTES
    validation_bytes = min(row_count, settings.decisions // settings.validate_every) * _SCORE_BYTES
    model_bytes = _MAX_STORED_ACTORS * actor_bytes + min(
        MAX_PENDING * actor_bytes, MAX_PENDING_BYTES
    )
    size_estimates = [
        (input_bytes + demo_count * _DEMO_BYTES, "Use fewer demos or levels.", None),
        (
            row_count * _PACKED_ROW_BYTES,
            "Train for fewer decisions, or in larger iterations.",
            "decisions",
        ),
        (held_out_bytes, "Raise evaluate_every.", "evaluate_every"),
        (validation_bytes, "Raise validate_every.", "validate_every"),
        (
            model_bytes + max(footprint.state_bytes, pretraining_bytes),
            "Choose a smaller network, batch, replay or population.",
            None,
        ),
    ]
    if (total_bytes := sum(size for size, _, _ in size_estimates)) > MAX_CHECKPOINT_BYTES:
        _, hint, setting_name = max(size_estimates, key=lambda estimate: estimate[0])
        raise LabError(
            f"This run's checkpoint could grow to {total_bytes >> 20:,} MB, and the limit is "
            f"{MAX_CHECKPOINT_BYTES >> 20} MB. {hint}",
            setting_name,
        )
