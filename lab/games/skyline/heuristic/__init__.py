"""Skyline Run's rule-based policy. It uses the physics engine, but reads only the observation."""
