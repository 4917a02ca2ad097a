"""Actor files are checked against the official safetensors library and onnxruntime."""

import contextlib

import numpy as np
import onnx
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from lab.errors import LabError
from lab.evaluation.policies import ActorPolicy
from lab.formats.actor import read_actor
from lab.formats.model import write_model
from lab.formats.onnx import write_onnx
from lab.nn.inputs import dense_view
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer
from tests.training_runs import train_to_end

METADATA = {"format_version": "1", "game": "skyline", "engine_version": "1", "activation": "tanh"}


def build_file(tensors=(), dtype="f4", **metadata):
    shapes = {"0.weight": (4, 443), "0.bias": (4,), "1.weight": (8, 4), "1.bias": (8,)}
    defaults = {f"layers.{name}": np.full(shape, 0.5, dtype) for name, shape in shapes.items()}
    return safetensors.numpy.save(defaults | dict(tensors), METADATA | metadata)


def test_exported_file_reproduces_trainer_logits(game, observations, tmp_path):
    run = Trainer(resolve_run_settings({"decisions": 3000, "levels": 5}))
    train_to_end(run)
    (tmp_path / "actor").write_bytes(run.serialise_actor())
    with safetensors.safe_open(tmp_path / "actor", "np") as file:
        assert METADATA.items() | {("frames", "1")} <= file.metadata().items()
        assert file.metadata()["decisions"] == str(run.decisions)
    tensors = safetensors.numpy.load(run.serialise_actor())
    assert [(tensors[name].shape, tensors[name].dtype) for name in sorted(tensors)] == [
        (shape, np.float32) for shape in [(48,), (48, 443), (8,), (8, 48)]
    ]
    observation_bytes, network = b"".join(observations), run.learner.network
    hidden_output = np.tanh(
        dense_view(game.layout, observation_bytes) @ tensors["layers.0.weight"].T
        + tensors["layers.0.bias"]
    )
    logits = hidden_output @ tensors["layers.1.weight"].T + tensors["layers.1.bias"]
    np.testing.assert_allclose(
        logits.T, network.forward(network.encoder.encode(observation_bytes))[0], atol=1e-5
    )


@pytest.mark.parametrize(
    ("hidden", "activation", "frame_count"),
    [((48,), "tanh", 1), ((9, 7), "relu", 2), ((16,), "gelu", 1), ((), "tanh", 1)],
)
def test_onnxruntime_matches_policy_logits(
    game, random_actor, observations, hidden, activation, frame_count
):
    onnxruntime = pytest.importorskip("onnxruntime")
    actor = read_actor(write_model(random_actor(hidden, activation, frame_count)))
    model, observation_bytes = write_onnx(actor), b"".join(observations)
    parsed_model = onnx.load_from_string(model)
    onnx.checker.check_model(parsed_model, full_check=True)
    assert parsed_model.ir_version == onnx.helper.find_min_ir_version_for(parsed_model.opset_import)
    dense_inputs = dense_view(game.layout, observation_bytes).reshape(-1, frame_count * 443)
    (logits,) = onnxruntime.InferenceSession(model).run(["logits"], {"observation": dense_inputs})
    np.testing.assert_allclose(
        logits.T, ActorPolicy(actor).compute_logits(observation_bytes), atol=1e-4
    )


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_file_from_official_library_loads(dtype):
    actor = read_actor(build_file(dtype=dtype, trained_on="my own levels"))
    assert (actor.layers[1][0] == 0.5).all()
    assert (actor.architecture.hidden, actor.seen_levels) == ((4,), None)


BAD_FILES = {
    "is empty": b"",
    "a Python pickle; expected a model": b"\x80\x04a pickle, perhaps",
    "header does not fit": build_file()[:50],
    "is truncated": build_file()[:-1],
    "bytes unused": build_file() + b"1234",
    "engine version 2": build_file(engine_version="2"),
    "format version 9": build_file(format_version="9"),
    "for the game 'chess'": build_file(game="chess"),
    "activation is 'swish'": build_file(activation="swish"),
    "frames must be": build_file(frames="-1"),
    "must take 886 inputs": build_file(frames="2"),
    "must hold floats": build_file(dtype="i4"),
    "not a finite": build_file({"layers.0.bias": np.full(4, np.nan, "f4")}),
    "nothing else": build_file({"critic": np.ones(1, "f4")}),
    "has 3 outputs": build_file({"layers.1.weight": np.ones((3, 4)), "layers.1.bias": np.ones(3)}),
    "larger than the limit": build_file() + bytes(17 << 20),
    "nested too deeply": (10**5 + 5).to_bytes(8, "little") + b'{"a":' + b"[" * 10**5,
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_invalid_actor_error_names_cause(cause):
    with pytest.raises(LabError, match=cause):
        read_actor(BAD_FILES[cause])


@given(st.lists(st.tuples(st.integers(0, 420), st.sampled_from(b'019-.e"[]{},:\0')), max_size=3))
def test_corrupt_header_is_rejected_or_preserves_shapes(byte_edits):
    file_bytes = bytearray(build_file())
    for index, byte in byte_edits:
        file_bytes[index] = byte
    with contextlib.suppress(LabError):
        assert [weight.shape for weight, _ in read_actor(bytes(file_bytes)).layers] == [
            (4, 443),
            (8, 4),
        ]
