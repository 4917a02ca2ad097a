"""The trainer, its callbacks, its configuration and its checkpoints."""
