"""Gradient-free baselines: a genetic algorithm, NEAT and JERK."""
