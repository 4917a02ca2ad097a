"""Trains the champion. Each numbered TOML file is one stage, which starts from the one before."""
