"""The values of `kind` in an actor file. This module imports without numpy."""

from typing import Final

ACTOR_KINDS: Final = ("mlp", "gru", "cnn", "gaussian")
