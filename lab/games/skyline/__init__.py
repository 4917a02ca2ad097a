"""The game Skyline Run. Only its renderers import numpy."""
