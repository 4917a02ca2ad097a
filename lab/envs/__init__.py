"""The vector environment, its wrappers and the samplers of its training levels."""
