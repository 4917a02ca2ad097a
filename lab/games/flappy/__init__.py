"""The game Flappy. Only its renderer imports numpy."""
