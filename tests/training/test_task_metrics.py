"""A task has a clear rate only if it reports `is_success`."""

import json

import gymnasium
import pytest

from lab import api


class OneStepEnv(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(2)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, final_info):
        self.final_info = final_info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return int(self.np_random.integers(2)), {}

    def step(self, action):
        return 0, 5e-4, True, False, dict(self.final_info)


@pytest.mark.parametrize("final_info", [{}, {"is_success": False}])
def test_clear_rate_is_logged_only_with_is_success(final_info, tmp_path):
    event_accumulator = pytest.importorskip(
        "tensorboard.backend.event_processing.event_accumulator"
    )
    settings = {"decisions": 256, "validation_levels": 2, "tensorboard": True}
    report = api.train(lambda: OneStepEnv(final_info), tmp_path, **settings)
    assert report["verdict"].startswith("Mean return 0.000500 ")
    last_row = json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-1])
    assert ("clear_rate" in last_row) == bool(final_info)
    [log_directory] = (tmp_path / "tensorboard").iterdir()
    tags = set(event_accumulator.EventAccumulator(str(log_directory)).Reload().Tags()["tensors"])
    assert "validation/return" in tags
    expected = {f"{group}/clear_rate" for group in ("training", "validation", "held-out")}
    assert tags & expected == (expected if final_info else set())
