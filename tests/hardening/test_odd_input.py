"""Tests unusual but valid input, and oversized input."""

import json
import tracemalloc

import gymnasium
import numpy as np
import pytest
import safetensors.numpy
from ml_dtypes import bfloat16

from lab.errors import LabError
from lab.evaluation.evaluator import Evaluator
from lab.evaluation.suites import WIDE, EvaluationSettings, Suite
from lab.evaluation.verdict import format_details
from lab.formats.actor import read_actor
from lab.formats.demo import read_demo
from lab.formats.documents import MAX_JSON_VALUES
from lab.formats.model import write_model
from lab.formats.model_types import read_model
from lab.formats.safetensors import read_tensors, write_tensors
from lab.games.spaces import MAX_OBSERVATION_SIZE
from lab.library.item_formats import validate_any_file
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer
from tests.hardening.mutators import is_rejected
from tests.library.samples import make_demo


def test_bfloat16_actor_loads(random_actor):
    tensors, metadata = read_tensors(write_model(random_actor()), "The actor")
    bfloat16_tensors = {name: tensor.astype(bfloat16) for name, tensor in tensors.items()}
    weight, _ = read_actor(safetensors.numpy.save(bfloat16_tensors, metadata)).layers[0]
    assert np.array_equal(weight, bfloat16_tensors["layers.0.weight"].astype(np.float32))


def test_format_version_accepts_integral_float():
    assert read_demo(make_demo(format_version=1.0, engine_version=1.0)).deaths == 0
    assert all(
        is_rejected(read_demo, make_demo(format_version=version)) for version in (1.5, 10, True)
    )


@pytest.mark.parametrize("name", ["👩\u200d🚀", "می\u200cروم", "屋上\u3000一", "<b>=1+1/'\""])
def test_level_name_preserves_unicode(name):
    assert read_demo(make_demo(level_name=name)).level.name == name
    assert read_demo(make_demo(level_name=f"{name}\x1b[2J")).level.name == "unnamed"


@pytest.mark.parametrize(
    ("clears", "expected"), [(0, 0), (1, 0.5), (90, 45), (199, 99.5), (200, 100)]
)
def test_percentage_never_rounds_to_0_or_100(clears, expected):
    row = {"suite": WIDE, "sticky": 0, "exposure": "unseen", "episodes": 1, "progress": 0}
    rows = [
        row | {"level": str(index), "clears": index < clears, "flawless": 0} for index in range(200)
    ]
    assert f": {expected}%," in next(format_details(rows, EvaluationSettings(), True, "mlp"))


@pytest.mark.filterwarnings("ignore")
def test_incompatible_actor_is_rejected_for_every_registered_task(random_actor):
    incompatible_actor = random_actor((2,), frames=2)
    tensors, metadata = read_tensors(write_model(incompatible_actor), "The actor")
    metadata["frames"] = "1"
    gymnasium.make("lab.gym:Skyline-v0")  # registers it, whichever tests ran before
    for name in [*gymnasium.registry, "os:system", "", "factory.x"]:
        assert is_rejected(read_model, write_tensors(tensors, metadata | {"game": f"gym:{name}"}))


def assert_rejected_early(cause, operation, *arguments):
    tracemalloc.start()
    try:
        with pytest.raises(LabError, match=cause):
            operation(*arguments)
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()


def test_header_with_too_many_values_is_rejected_unparsed():
    header = json.dumps({"a": [[]] * MAX_JSON_VALUES}, separators=",:").encode()
    assert_rejected_early(
        "more values", validate_any_file, len(header).to_bytes(8, "little") + header, "It"
    )


def test_excessive_episode_count_is_rejected_early(random_actor, game):
    suite = Suite("own", game.campaign() * 10_000, 100)
    assert_rejected_early(
        "episodes", Evaluator, write_model(random_actor()), EvaluationSettings(), [suite]
    )


class WideEnv(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (MAX_OBSERVATION_SIZE,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, **_):
        return np.zeros(MAX_OBSERVATION_SIZE), {}


@pytest.mark.parametrize(
    ("cause", "values"),
    [
        ("weight count", {"hidden": "1024,1024", "frames": 8}),
        ("weight count", {"learner": "dqn", "hidden": "1024,1024,1024"}),
        ("minibatch", {"hidden": "1024", "minibatch": 65_536, "horizon": 1024}),
        ("observation size", {"game": "gym:Wide-v0", "horizon": 1024, "environments": 64}),
        ("population", {"game": "gym:Wide-v0", "learner": "ga", "population": 512}),
        ("replay", {"game": "gym:Wide-v0", "learner": "dqn", "replay": 10**6}),
    ],
)
def test_oversized_setting_combination_is_rejected_early(monkeypatch, cause, values):
    spec = gymnasium.envs.registration.EnvSpec("Wide-v0", WideEnv)
    monkeypatch.setitem(gymnasium.registry, "Wide-v0", spec)
    overrides = {} if values.get("learner") == "ga" else {"normalise": False}
    assert_rejected_early(cause, lambda: Trainer(resolve_run_settings(values | overrides)))
