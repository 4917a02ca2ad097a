"""Inspection of a policy's activations and input attributions, for any game and network."""
