"""JERK, the open-loop baseline of the Retro Contest (Nichol et al., 2018)."""
