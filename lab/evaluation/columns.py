"""The report columns and suite name that the page also uses. This module imports without numpy."""

from typing import Final

WIDE: Final = "held-out-wide"
REPORT_COLUMNS: Final[dict[str, tuple[str, ...]]] = {
    "conditions": ("sticky", "exposure", "episodes"),
    "clears": ("clears", "flawless", "progress"),
    "return": ("return",),
}
"""The episodes' conditions, and their outcomes in a game with a goal (clears) or without one."""
