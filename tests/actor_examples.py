"""The actor files on which the examples of docs/actors.md are checked, and the lab's actions."""

from pathlib import Path

import gymnasium
import numpy as np

from lab import api
from lab.formats.model_files import read_model_bytes
from lab.formats.safetensors import read_tensors, write_tensors

ACTOR_PATH = Path("actor.safetensors")
FIXTURES = Path(__file__).parent / "fixtures" / "0.4.0"
STEP_COUNT = 40
ENV_IDS = {
    "skyline": "lab.gym:Skyline-v0",
    "flappy": "lab.gym:Flappy-v0",
    "gym:Pendulum-v1": "Pendulum-v1",
}


def make_random_actor(game, sizes, activation, frames=1, memory=0):
    """Return an actor file with random weights. `sizes` runs from the observation to the output."""
    rng, is_continuous = np.random.default_rng(0), game == "gym:Pendulum-v1"
    input_sizes = [frames * sizes[0], *sizes[1:-1]]
    input_sizes[-1] += memory
    shapes = {
        f"layers.{index}.{{}}": shape
        for index, shape in enumerate(zip(sizes[1:], input_sizes, strict=True))
    }
    if memory:
        shapes |= {"gru.{}_ih_l0": (3 * memory, sizes[-2]), "gru.{}_hh_l0": (3 * memory, memory)}
    tensors = {"log_std": np.zeros(sizes[-1], "f4")} if is_continuous else {}
    for name, shape in shapes.items():
        tensors[name.format("weight")] = rng.normal(0, shape[1] ** -0.5, shape).astype("f4")
        tensors[name.format("bias")] = rng.normal(0, 0.03, shape[0]).astype("f4")
    metadata = {"format_version": "1", "engine_version": "1", "game": game, "frames": str(frames)}
    kind = "gru" if memory else "gaussian" if is_continuous else "mlp"
    return write_tensors(tensors, metadata | {"activation": activation, "kind": kind})


def make_supported_actors():
    return {
        **{name: read_model_bytes(name) for name in ("champion", "robust", "flappy")},
        "linear": make_random_actor("skyline", [443, 8], "tanh"),
        "relu with frames": make_random_actor("skyline", [443, 16, 16, 8], "relu", frames=3),
        "continuous gelu": make_random_actor("gym:Pendulum-v1", [3, 16, 16, 1], "gelu"),
        "continuous gru": make_random_actor("gym:Pendulum-v1", [3, 16, 1], "tanh", 2, memory=5),
    }


def make_unsupported_actors():
    tensors, metadata = read_tensors(read_model_bytes("robust"), "robust")
    kinds = ("cnn", "squashed", "neat", "sequence", "script")
    return {kind: (FIXTURES / f"{kind}.safetensors").read_bytes() for kind in kinds} | {
        key: write_tensors(tensors, metadata | {key: "required"})
        for key in ("action_mask", "observe", "spaces")
    }


def record_lab_episode():
    """Return the observations and actions of the lab's own policy for the file at ACTOR_PATH."""
    game = read_tensors(ACTOR_PATH.read_bytes(), "The actor")[1]["game"]
    model, env = api.load(ACTOR_PATH), gymnasium.make(ENV_IDS[game])
    observations, actions = [env.reset(seed=3)[0]], []
    for _ in range(STEP_COUNT):
        actions.append(model.predict(observations[-1]))
        observation, _, terminated, truncated, _ = env.step(actions[-1])
        observations.append(observation)
        if terminated or truncated:
            break
    assert len(np.unique(actions)) > 1, "Constant actions would not test the example."
    return observations[:-1], actions


def compute_actions(act, observations):
    actions, state = [], None
    for observation in observations:
        action, state = act(observation, state)
        actions.append(action)
    return actions
