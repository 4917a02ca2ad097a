"""Defines small sweep files, and reads their results."""

import tomllib
from pathlib import Path

from lab.experiments.sweep.sweep_directory import read_manifest

BASE = """seeds = [1]
[settings]
environments = 4
horizon = 16
minibatch = 32
districts = 0
validation_levels = 2
evaluate_every = 1000
"""
SMALL = tomllib.loads(BASE)["settings"] | {"decisions": 64}
NAME = "=<script>1</script>"
STUDY = f"""{BASE}levels = 500
decisions = 64
[[variants]]
name = "fresh"
[[variants]]
name = "{NAME}"
init = "robust"
learning_rate = 1e-5
"""


def list_run_directories(sweep):
    return [directory for _, directory in read_manifest(Path(sweep)).runs]


def read_actor_files(sweep):
    return [
        (run_directory / "actor.safetensors").read_bytes()
        for run_directory in list_run_directories(sweep)
    ]
