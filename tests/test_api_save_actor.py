"""`api.save_actor` converts exactly or rejects. `make verify` repeats this with real PyTorch."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from lab import api
from tests.games.tasks import Echo

OBSERVATIONS = np.random.default_rng(0).uniform(-1, 1, (20, 3)).astype("f4")
BOUNDED = spaces.Box(np.array([-2, 1], "f4"), np.array([2, 9], "f4"))
UNBOUNDED = spaces.Box(-np.inf, np.inf, (2,))


class Linear:
    def __init__(self, input_count, output_count):
        rng = np.random.default_rng([input_count, output_count])
        self.weight = rng.normal(size=(output_count, input_count))
        self.bias = rng.normal(size=output_count)

    def __call__(self, inputs):
        return inputs @ self.weight.T + self.bias


class Tanh:
    def __call__(self, inputs):
        return np.tanh(inputs)


class ReLU:
    def __call__(self, inputs):
        return np.maximum(inputs, 0)


class Identity:
    def __call__(self, inputs):
        return inputs


class Sequential(list):
    def __call__(self, inputs):
        for module in self:
            inputs = module(inputs)
        return inputs


@pytest.fixture
def predict_saved(tmp_path):
    """Save `layers`, and return the loaded actor's actions for OBSERVATIONS."""

    def predict(layers, action_space, **options):
        def make_environment():
            return Echo(spaces.Box(-1, 1, (3,)), action_space)

        path = api.save_actor(layers, tmp_path / "actor.safetensors", make_environment, **options)
        model = api.load(path)
        return np.array([model.predict(observation) for observation in OBSERVATIONS])

    return predict


@pytest.mark.parametrize(
    "layers",
    [
        Sequential([Linear(3, 5), Linear(5, 2)]),
        Sequential([Linear(3, 5), Linear(5, 4), ReLU(), Linear(4, 6), Linear(6, 2)]),
        [Sequential([Linear(3, 5), Identity()]), Linear(5, 2)],
        [Linear(3, 5), Identity(), Tanh(), Linear(5, 2)],
    ],
)
def test_modules_without_activation_convert_exactly(predict_saved, layers):
    expected = Sequential(layers)(OBSERVATIONS)
    np.testing.assert_allclose(predict_saved(layers, UNBOUNDED), expected, atol=1e-4)


def test_stated_activation_is_applied_between_listed_modules(predict_saved):
    first_layer, second_layer = Linear(3, 5), Linear(5, 2)
    actions = predict_saved([first_layer, second_layer], UNBOUNDED, activation="relu")
    np.testing.assert_allclose(
        actions, second_layer(np.maximum(first_layer(OBSERVATIONS), 0)), atol=1e-4
    )


@pytest.mark.parametrize(
    ("output_modules", "action_format", "to_unit_range"),
    [
        ([], "squashed", np.tanh),
        ([Tanh()], "squashed", np.tanh),
        ([Tanh()], "normalised", np.tanh),
        ([], "normalised", lambda outputs: outputs.clip(-1, 1)),
    ],
)
def test_actions_are_scaled_to_bounds(predict_saved, output_modules, action_format, to_unit_range):
    network = Sequential([Linear(3, 5), ReLU(), Linear(5, 2)])
    unit_actions = to_unit_range(network(OBSERVATIONS))
    expected = BOUNDED.low + (unit_actions + 1) / 2 * (BOUNDED.high - BOUNDED.low)
    actions = predict_saved([network, *output_modules], BOUNDED, action_format=action_format)
    np.testing.assert_allclose(actions, expected, atol=1e-4)


def test_stored_squashed_actor_acts_as_saved():
    """The fixture is Pendulum's, with the weight [[1, -2, 0.5]] and the bias [0.25]."""
    model = api.load(Path(__file__).parent / "fixtures/0.4.0/squashed.safetensors")
    expected = 2 * np.tanh(OBSERVATIONS @ [1, -2, 0.5] + 0.25)
    np.testing.assert_allclose(
        [model.predict(observation)[0] for observation in OBSERVATIONS], expected, atol=1e-5
    )


def test_factorised_logits_select_each_component(predict_saved):
    logits = (layer := Linear(3, 5))(OBSERVATIONS)
    expected = np.column_stack([logits[:, :2].argmax(1), logits[:, 2:].argmax(1)])
    np.testing.assert_array_equal(predict_saved([layer], spaces.MultiDiscrete([2, 3])), expected)
    np.testing.assert_array_equal(predict_saved([layer], spaces.MultiBinary(5)), logits > 0)


@pytest.mark.parametrize(
    ("layers", "action_space", "action_format", "message"),
    [
        ([Linear(3, 5), Linear(5, 2)], BOUNDED, "", "no activation between"),
        (
            [Linear(3, 5), Tanh(), Linear(5, 4), ReLU(), Linear(4, 2)],
            BOUNDED,
            "",
            "the same activation",
        ),
        ([Linear(3, 5), Tanh(), Tanh(), Linear(5, 2)], BOUNDED, "", "must directly follow"),
        ([Linear(3, 5), Tanh(), Linear(4, 2)], BOUNDED, "", "takes 4 inputs; expected 5"),
        ([Linear(3, 2), Tanh()], BOUNDED, "", "action_format='squashed'"),
        ([Linear(3, 4)], BOUNDED, "", "4 outputs; expected 2"),
        ([Linear(3, 2)], UNBOUNDED, "squashed", "finite bounds"),
        ([Linear(3, 4)], spaces.MultiDiscrete([2, 2]), "", "ambiguous"),
    ],
)
def test_inexact_conversion_is_rejected(
    predict_saved, tmp_path, layers, action_space, action_format, message
):
    with pytest.raises(api.LabError, match=message):
        predict_saved(layers, action_space, action_format=action_format)
    assert not list(tmp_path.iterdir())


def test_output_suffix_must_match_format(tmp_path):
    with pytest.raises(api.LabError, match=r"Use .*actor\.safetensors"):
        api.save_actor([Linear(3, 1)], tmp_path / "actor.onnx", "gym:Pendulum-v1")
    with pytest.raises(api.LabError, match=r"Use .*actor\.onnx"):
        api.onnx("robust", tmp_path / "actor.safetensors")
