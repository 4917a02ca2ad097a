"""Skyline Lab trains policies and evaluates them on levels that they have never seen."""

__version__ = "0.6.0"
