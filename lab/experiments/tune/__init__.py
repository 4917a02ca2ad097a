"""Searches ranges of settings with Optuna, for `skyline tune` and `api.tune`."""
