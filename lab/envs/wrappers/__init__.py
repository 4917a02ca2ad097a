"""Wrappers between a learner and a game's environments, one per module."""
