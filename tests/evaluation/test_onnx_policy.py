"""External ONNX models act as their own framework would."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest
from gymnasium import spaces
from onnx import helper, numpy_helper

from lab import api
from lab.apps.cli import main
from lab.evaluation.policies.onnx import read_onnx
from lab.formats.actor import Actor
from lab.formats.model import write_model
from lab.games.catalogue import GAMES
from tests.games.tasks import Echo

pytest.importorskip("onnxruntime")

CARTPOLE, PENDULUM = "gym:CartPole-v1", "gym:Pendulum-v1"
BALANCING_WEIGHT = np.array([[0, 0], [0, 0], [-1, 1], [-1, 1]], "f4")
SMALL_EVALUATION = {"wide": 0, "episodes": 1}
VECTOR_SPACE = spaces.Box(-1, 1, (3,))


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build_model(nodes, inputs, **constants):
    """`inputs` maps a name to (element type, shape without the batch axis)."""
    graph = helper.make_graph(
        nodes,
        "policy",
        [
            helper.make_tensor_value_info(name, element_type, ["batch", *shape])
            for name, (element_type, shape) in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(nodes[-1].output[0])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])


def build_linear_model(weight, shape=None, *operators, input_type=onnx.TensorProto.FLOAT):
    """Compute flatten(observation) @ weight, followed by `operators`."""
    nodes = [
        helper.make_node("Cast", ["observation"], ["floats"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Flatten", ["floats"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weight"], ["linear"]),
    ]
    for operator in operators:
        nodes.append(helper.make_node(operator, nodes[-1].output, [operator]))
    inputs = {"observation": (input_type, [len(weight)] if shape is None else shape)}
    return build_model(nodes, inputs, weight=np.asarray(weight, "f4"))


def build_constant_model(output):
    node = helper.make_node("Identity", ["constant"], ["output"])
    inputs = {"observation": (onnx.TensorProto.FLOAT, [3])}
    return build_model([node], inputs, constant=np.array([output]))


def load_model(model, observation_space, action_space=None, **options):
    onnx.save(model, "model.onnx")
    return api.load("model.onnx", lambda: Echo(observation_space, action_space), **options)


def save_with_external_data(model, path):
    Path(path).parent.mkdir(exist_ok=True)
    options = {"location": "weights.data", "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, path, save_as_external_data=True, **options)


def evaluate_cartpole(path):
    report = api.evaluate(path, CARTPOLE, **SMALL_EVALUATION)
    return report["results"][0]["return"], report["model"]["hash"]


def test_external_data_is_read_from_model_directory_and_hashed():
    onnx.save(build_linear_model(BALANCING_WEIGHT), "embedded.onnx")
    save_with_external_data(build_linear_model(BALANCING_WEIGHT), "trained/model.onnx")
    save_with_external_data(build_linear_model(-BALANCING_WEIGHT), "model.onnx")
    assert Path("model.onnx").read_bytes() == Path("trained/model.onnx").read_bytes()
    trained_return, trained_hash = evaluate_cartpole("trained/model.onnx")
    other_return, other_hash = evaluate_cartpole("model.onnx")
    assert trained_return == evaluate_cartpole("embedded.onnx")[0] > 10 * other_return
    assert trained_hash != other_hash


def test_external_data_in_node_attribute_is_embedded():
    constant = helper.make_node(
        "Constant", [], ["w"], value=numpy_helper.from_array(BALANCING_WEIGHT)
    )
    nodes = [constant, helper.make_node("MatMul", ["observation", "w"], ["logits"])]
    model = build_model(nodes, {"observation": (onnx.TensorProto.FLOAT, [4])})
    save_with_external_data(model, "trained/model.onnx")
    assert api.load("trained/model.onnx", CARTPOLE).predict(np.ones(4)) == 1


def test_model_from_bytes_reads_no_file():
    save_with_external_data(build_linear_model(BALANCING_WEIGHT), "model.onnx")
    with pytest.raises(api.LabError, match="must be opened by its path"):
        read_onnx(Path("model.onnx").read_bytes(), "The upload", CARTPOLE)


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("../weights.data", "outside the model's directory"),
        ("{directory}/weights.data", "outside the model's directory"),
        ("link.data", "outside the model's directory"),
        ("weights.data", "missing"),
        ("short.data", "has 3 bytes; expected 32"),
    ],
)
def test_invalid_external_data_is_rejected(tmp_path, location, message):
    save_with_external_data(model := build_linear_model(BALANCING_WEIGHT), "model.onnx")
    model.graph.initializer[0].external_data[0].value = location.format(directory=tmp_path)
    Path("inner").mkdir()
    Path("inner/model.onnx").write_bytes(model.SerializeToString())
    Path("inner/link.data").symlink_to(tmp_path / "weights.data")
    Path("inner/short.data").write_bytes(b"abc")
    with pytest.raises(api.LabError, match=message):
        api.load("inner/model.onnx", CARTPOLE)


def test_truncated_file_is_rejected():
    Path("model.onnx").write_bytes(build_linear_model(BALANCING_WEIGHT).SerializeToString()[:-20])
    with pytest.raises(api.LabError, match="not a valid ONNX file"):
        api.load("model.onnx", CARTPOLE)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(
    ("shape", "arrange_frames"),
    [
        ((6, 7, 3), lambda old_frame, new_frame: new_frame),
        ((6, 7, 3), lambda old_frame, new_frame: new_frame.transpose(2, 0, 1)),
        ((3, 6, 7), lambda old_frame, new_frame: new_frame.transpose(1, 2, 0)),
        ((6, 7, 3), lambda old_frame, new_frame: np.stack([old_frame, new_frame])),
        ((6, 7, 3), lambda old_frame, new_frame: np.dstack([old_frame, new_frame])),
        (
            (6, 7, 3),
            lambda old_frame, new_frame: np.dstack([old_frame, new_frame]).transpose(2, 0, 1),
        ),
        ((6, 7), lambda old_frame, new_frame: new_frame[None]),
        ((6, 7), lambda old_frame, new_frame: np.stack([old_frame, new_frame])),
        ((6, 7), lambda old_frame, new_frame: np.dstack([old_frame, new_frame])),
    ],
)
def test_image_is_arranged_to_match_input_shape(shape, arrange_frames, dtype):
    rng = np.random.default_rng(0)
    old_frame, new_frame = rng.integers(0, 256, (2, *shape)).astype(dtype)
    expected_input = arrange_frames(old_frame, new_frame)
    weight = rng.integers(-3, 4, (expected_input.size, 2))
    model = load_model(
        build_linear_model(weight, expected_input.shape),
        spaces.Box(0, 255, shape, dtype),
        spaces.Box(-np.inf, np.inf, (2,)),
    )
    model.predict(old_frame)
    np.testing.assert_array_equal(model.predict(new_frame), expected_input.ravel() @ weight)


def test_image_input_with_unrelated_axes_is_rejected():
    with pytest.raises(api.LabError, match="takes observations of the shape"):
        load_model(build_linear_model(np.ones((126, 3)), (7, 6, 3)), spaces.Box(0, 1, (6, 7, 3)))


@pytest.mark.parametrize(
    ("space", "observation", "shape", "input_type", "expected_input"),
    [
        (spaces.Discrete(4, start=2), 5, (), onnx.TensorProto.INT64, [5]),
        (spaces.Discrete(4), 3, (1,), onnx.TensorProto.FLOAT, [3]),
        (spaces.Discrete(4, start=2), 3, (4,), onnx.TensorProto.FLOAT, [0, 1, 0, 0]),
        (spaces.MultiDiscrete([2, 3]), [1, 2], (2,), onnx.TensorProto.INT64, [1, 2]),
        (spaces.MultiDiscrete([2, 3]), [1, 2], (5,), onnx.TensorProto.FLOAT, [0, 1, 0, 0, 1]),
    ],
)
def test_discrete_observation_is_raw_or_one_hot_by_input_shape(
    space, observation, shape, input_type, expected_input
):
    input_size = len(expected_input)
    model = build_linear_model(np.eye(input_size), shape, input_type=input_type)
    action = load_model(model, space, spaces.Box(-9, 9, (input_size,))).predict(observation)
    assert action.tolist() == expected_input


def test_dict_entries_are_matched_to_inputs_by_name():
    node = helper.make_node("Sub", ["obs_goal", "position"], ["action"])
    inputs = dict.fromkeys(["position", "obs_goal"], (onnx.TensorProto.FLOAT, [3]))
    model = load_model(
        build_model([node], inputs),
        spaces.Dict(goal=VECTOR_SPACE, position=VECTOR_SPACE),
        VECTOR_SPACE,
    )
    action = model.predict({"goal": np.array([1, 0, 0]), "position": np.array([0, 1, 0])})
    assert action.tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    ("space", "output", "action_format", "expected"),
    [
        (spaces.Discrete(3, start=-1), -1, "", -1),
        (spaces.Discrete(3, start=1), 1, "", 1),
        (spaces.Discrete(3, start=5), [0.0, 2, 1], "", 6),
        (spaces.MultiDiscrete([2, 3], start=[1, -1]), [2, 0], "", [2, 0]),
        (spaces.MultiDiscrete([2, 3]), [0.0, 1, 5, 9, 7], "", [1, 1]),
        (spaces.MultiDiscrete([2, 3]), [0.0, 0, 1, 0, 0, 0], "", [0, 2]),
        (spaces.MultiDiscrete([2, 2]), [0.0, 3, 1, 2], "factorised", [1, 1]),
        (spaces.MultiDiscrete([2, 2]), [0.0, 3, 1, 2], "direct", [0, 1]),
        (spaces.MultiBinary(3), [1.0, 0, 1], "", [1, 0, 1]),
        (spaces.MultiBinary(3), [-0.5, 0.2, 3], "factorised", [0, 1, 1]),
    ],
)
def test_discrete_output_becomes_environment_action(space, output, action_format, expected):
    model = load_model(
        build_constant_model(output), VECTOR_SPACE, space, action_format=action_format
    )
    np.testing.assert_array_equal(model.predict(np.zeros(3)), expected)


@pytest.mark.parametrize(
    ("space", "output", "options", "message"),
    [
        (spaces.Discrete(3, start=1), 0, {}, "not an action"),
        (spaces.Discrete(3), 0, {"sampled": True}, "sampled does not apply"),
        (spaces.Discrete(3), [0.0, 1], {}, "expected 3 logits"),
        (spaces.Discrete(3), 0, {"action_format": "squashed"}, "finite bounds"),
        (spaces.Discrete(3), 0, {"action_format": "tanh"}, "expected one of"),
        (spaces.MultiDiscrete([2, 2]), [0.0, 3, 1, 2], {}, "ambiguous"),
    ],
)
def test_output_that_cannot_be_interpreted_is_rejected(space, output, options, message):
    with pytest.raises(api.LabError, match=message):
        load_model(build_constant_model(output), VECTOR_SPACE, space, **options).predict(
            np.zeros(3)
        )


@pytest.mark.parametrize(("output", "expected"), [([0.0, 1, 2], 1), (2, 2)])
def test_action_mask_applies_to_logits_but_not_to_output_actions(output, expected):
    model = load_model(build_constant_model(output), VECTOR_SPACE)
    assert model.predict(np.zeros(3), action_masks=[1, 1, 0]) == expected


def test_export_keeps_action_mask_requirement():
    actor = Actor(GAMES[CARTPOLE], [(np.ones((2, 4)), np.zeros(2))], requires_action_mask=True)
    Path("actor.safetensors").write_bytes(write_model(actor))
    model = api.load(api.onnx("actor.safetensors", "actor.onnx"))
    assert model.predict(np.zeros(4), action_masks=[0, 1]) == 1
    with pytest.raises(api.LabError, match="action_masks"):
        model.predict(np.zeros(4))


def test_softmax_output_is_sampled_with_its_probabilities():
    model = build_linear_model(np.eye(3), None, "Softmax")
    policy = load_model(model, VECTOR_SPACE, sampled=True)
    actions = [policy.predict(np.log([0.8, 0.15, 0.05])) for _ in range(500)]
    assert np.bincount(actions) / 500 == pytest.approx([0.8, 0.15, 0.05], abs=0.05)


@pytest.mark.parametrize(
    ("operators", "action_format", "expected"),
    [
        (["Tanh", "Identity"], "squashed", 3 + 2 * np.tanh(0.5)),
        (["Tanh"], "normalised", 3 + 2 * np.tanh(0.5)),
        ([], "squashed", 3 + 2 * np.tanh(0.5)),
        ([], "normalised", 4),
        (["Tanh"], "direct", 1),
    ],
)
def test_continuous_output_is_scaled_as_stated(operators, action_format, expected):
    model = build_linear_model(np.ones((3, 1)), None, *operators)
    policy = load_model(model, VECTOR_SPACE, spaces.Box(1, 5, (1,)), action_format=action_format)
    assert policy.predict([0.5, 0, 0]) == pytest.approx([expected])


def test_action_format_gives_same_report_in_python_and_terminal(capsys):
    weight = np.array([[0.5], [-1], [-0.25]], "f4")
    onnx.save(build_linear_model(weight, None, "Tanh"), "sac.onnx")
    with pytest.raises(api.LabError, match="ends in tanh"):
        api.evaluate("sac.onnx", PENDULUM)
    assert main(["onnx", "sac.onnx", "--action-format", "squashed", "--out", "stated.onnx"]) == 0
    capsys.readouterr()
    loaded_model = api.load("sac.onnx", PENDULUM, action_format="squashed")
    reports = [
        api.evaluate("sac.onnx", PENDULUM, action_format="squashed", **SMALL_EVALUATION),
        api.evaluate("stated.onnx", PENDULUM, **SMALL_EVALUATION),
        api.evaluate(loaded_model, **SMALL_EVALUATION),
    ]
    flags = f"--game {PENDULUM} --action-format squashed --wide 0 --episodes 1 --json"
    assert main(f"eval sac.onnx {flags}".split()) == 0
    reports.append(json.loads(capsys.readouterr().out))
    expected = api.evaluate(
        lambda observation: 2 * np.tanh(observation @ weight), PENDULUM, **SMALL_EVALUATION
    )
    for report in reports:
        assert report["model"] == reports[0]["model"]
        assert report["results"][0]["return"] == pytest.approx(
            expected["results"][0]["return"], rel=1e-3
        )


def test_action_format_without_effect_is_rejected():
    with pytest.raises(api.LabError, match="has no effect"):
        api.evaluate("robust", action_format="squashed")


def test_pixel_export_loads_and_acts_as_its_actor():
    rng = np.random.default_rng(0)
    layers = [
        (rng.normal(size=(2, 6, 8, 8)) / 2000, np.zeros(2)),
        (rng.normal(size=(8, 72)), np.zeros(8)),
        (rng.normal(size=(8, 8)), np.zeros(8)),
    ]
    actor = Actor(GAMES["skyline"], layers, frames=2, strides=(8,), image_size=48)
    Path("actor.safetensors").write_bytes(write_model(actor))
    models = api.load("actor.safetensors"), api.load(api.onnx("actor.safetensors", "actor.onnx"))
    space = gymnasium.make("lab.gym:Skyline-v0", observation="pixels").observation_space
    images = rng.integers(0, 256, (20, *space.shape), np.uint8)
    expected, actual = ([model.predict(image) for image in images] for model in models)
    assert actual == expected and len(set(expected)) > 1
