from pathlib import Path

import pytest

from lab import api
from lab.errors import LabError
from lab.experiments.config import create_configured_run
from lab.training.config import load_stored_settings, resolve_run_settings
from lab.training.trainer import Trainer
from tests.training_runs import train_to_end

CART_POLE = {"game": "gym:CartPole-v1"}
INAPPLICABLE_CASES = [
    (CART_POLE, "difficulty", 0.9),
    (CART_POLE, "districts", 3),
    (CART_POLE, "style", "mixed"),
    (CART_POLE, "lives", 3),
    (CART_POLE, "patience", 2),
    (CART_POLE, "terrain_rate", 9),
    (CART_POLE, "retrace_weight", 2),
    (CART_POLE | {"learner": "ga"}, "mutation_size", 2),
    ({"game": "gym:Pendulum-v1"}, "kickstart", 2),
    ({"game": "gym:FrozenLake-v1"}, "normalise", True),
    ({"game": "flappy"}, "patience", 2),
    ({"game": "flappy"}, "focus", 9),
    ({}, "picture_size", 84),
    ({}, "brightest", 9),
    ({"network": "cnn"}, "number_rate", 9),
    ({"learner": "jerk"}, "order", "replay"),
]


def train_weights(overrides):
    run = Trainer(resolve_run_settings(overrides | {"decisions": 128}))
    train_to_end(run)
    model = run.learner.model()
    return [weight.tobytes() for weight, _ in getattr(model, "layers", ())] or model.actions


@pytest.mark.parametrize(("base_settings", "name", "value"), INAPPLICABLE_CASES)
def test_setting_without_effect_is_rejected(base_settings, name, value):
    with pytest.raises(LabError, match=f"{name} has no effect") as error_info:
        resolve_run_settings(base_settings | {name: value}, allow_inapplicable=False)
    assert error_info.value.setting == name
    base_settings = base_settings | {"environments": 2}
    assert train_weights(base_settings | {name: value}) == train_weights(base_settings)


@pytest.mark.parametrize(
    "overrides",
    [
        CART_POLE | {"districts": "0", "lives": 1, "number_rate": 2, "levels": 5},
        {"game": "flappy", "difficulty": 0.9, "lives": 2, "clone_epochs": 2},
        {"observation": "pixels", "picture_size": 84, "brightest": 200},
    ],
)
def test_applicable_setting_or_effective_value_is_accepted(overrides):
    values = resolve_run_settings(overrides, allow_inapplicable=False).to_dict()
    assert all(str(value) in str(values[name]) for name, value in overrides.items())


def test_stored_run_keeps_inapplicable_setting():
    assert load_stored_settings(resolve_run_settings(CART_POLE).to_dict() | {"lives": 3}).lives == 3


def test_train_rejects_inapplicable_setting(tmp_path):
    with pytest.raises(LabError, match="lives has no effect"):
        api.train("gym:CartPole-v1", tmp_path, lives=3)


def test_sweep_rejects_inapplicable_grid(tmp_path):
    sweep_config = {"seeds": [1], "settings": CART_POLE, "grid": {"difficulty": [0.1, 0.9]}}
    with pytest.raises(LabError, match="difficulty has no effect"):
        api.sweep(sweep_config, tmp_path, check=True)


def load_config(directory: Path, text, **overrides):
    (directory / "run.toml").write_text(text)
    return create_configured_run(directory / "run.toml", overrides, None, None, None).run.settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gamma = 0.5\n[settings]", "'gamma' outside"),
        ("[settings]\n[ppo]\nclip = 1", "'ppo' outside"),
        ("seeds = [1, 2]\n[settings]", "several seeds"),
        ("seeds = [1]\n[settings]\nseed = 2", "both seeds and seed"),
        ("[settings]\n[grid]\ngamma = [0.5, 0.6]", "several values of gamma"),
        ("[settings]\n[[variants]]\nname = 'a'", "defines variants"),
        ("format_version = 9\n[settings]", "version"),
    ],
)
def test_config_rejects_unused_key(tmp_path, text, message):
    with pytest.raises(LabError, match=message):
        load_config(tmp_path, text)


def test_config_uses_single_values_and_lets_flags_choose_among_several(tmp_path):
    text = "seeds = [7]\n[settings]\n[grid]\nclip = [0.1]\ngamma = [0.5, 0.6]"
    settings = load_config(tmp_path, text, gamma=0.6)
    assert (settings.seed, settings.clip, settings.gamma) == (7, 0.1, 0.6)
