"""Runs the manual's Stable-Baselines3 example unchanged."""

from collections.abc import Iterator
from contextlib import chdir, redirect_stdout
from io import StringIO
from statistics import fmean
from tempfile import TemporaryDirectory

from bench.figures import Figure
from bench.plan import Plan
from lab import api
from tests.examples import read_examples, run_example


def verify_sb3_page(_: Plan) -> Iterator[Figure]:
    """The saved actor must beat holding right, and play just as the peer's own `predict` does."""
    with TemporaryDirectory() as directory, chdir(directory), redirect_stdout(StringIO()):
        namespace = run_example(read_examples("stable-baselines3.md")[0])

        def predict(observation: object) -> object:
            return namespace["model"].predict(observation, deterministic=True)[0]

        saved_rows, original_rows = (
            api.evaluate(model, wide=10, episodes=1, sticky=0)["rows"]
            for model in ("sb3.safetensors", predict)
        )
    percentages = {row["model"]: 100 * row["share"] for row in namespace["ranking"]["ranking"]}
    percent_difference = percentages["sb3.safetensors"] - percentages["hold-right"]
    yield Figure(
        "Its clears, less those of holding right", "points", [percent_difference], min_target=10
    )
    matches = [
        saved_row["progress"] == original_row["progress"]
        for saved_row, original_row in zip(saved_rows, original_rows, strict=True)
    ]
    yield Figure(
        "Episodes in which both go equally far", "%", [100 * fmean(matches)], min_target=95
    )
