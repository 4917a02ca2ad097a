"""Trains a grid of settings with several seeds, in local processes or on a Dask cluster."""
