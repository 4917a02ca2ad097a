"""Trains sweeps of many runs, and writes the reports that compare them."""
