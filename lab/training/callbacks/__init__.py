"""The callbacks that the trainer calls: evaluation, checkpointing and progress reporting."""
