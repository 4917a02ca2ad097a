"""The steps of build_wasm.py. This package is not distributed."""
