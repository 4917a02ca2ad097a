"""Training, resuming and exporting with every kind of space and network."""

from copy import deepcopy

import numpy as np
import pytest
from gymnasium import spaces

from lab import api
from lab.errors import LabError
from lab.evaluation.policies import ActorPolicy
from lab.formats.actor import read_actor
from lab.formats.model import write_model
from lab.formats.onnx import write_onnx
from lab.games.catalogue import GAMES
from lab.games.gymnasium_adapter import make_factory_task
from lab.games.task import sample_observations
from lab.nn.inputs import dense_view
from lab.training.checkpoints import resume_run, save_run
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer
from tests.games.tasks import IMAGE, MIXED, TORQUE, Aim, Echo, Spot

SMALL_SETTINGS = {"decisions": 96, "environments": 4, "horizon": 8, "minibatch": 16, "levels": 20}
SPACE_CASES = {
    "discrete": (spaces.Discrete(7), None, {}),
    "multi": (spaces.MultiDiscrete([[2, 3]], start=[[1, -1]]), None, {"frames": 2}),
    "mixed": (MIXED, None, {"frames": 2}),
    "mixed, flat": (MIXED, None, {"network": "mlp"}),
    "mixed, as numbers": (MIXED, None, {"observation": "tiles"}),
    "channels first": (spaces.Box(0, 255, (3, 30, 30), np.uint8), None, {"memory": 4}),
    "dqn": (MIXED, None, {"learner": "dqn", "recipe": "rainbow", "learning_starts": 16}),
    "continuous": (spaces.Box(-3, 3, (2,)), TORQUE, {"memory": 3}),
    "continuous picture": (IMAGE, TORQUE, {}),
}
SKYLINE_CASES = {
    "tiles": {"network": "cnn"},
    "pixels": {"observation": "pixels", "memory": 4},
    "flat pixels": {"observation": "pixels", "network": "mlp", "picture_size": 84, "hidden": "4"},
    "dqn pixels": {"observation": "pixels", "learner": "dqn", "learning_starts": 16},
}


def make_echo_task(observation_space, action_space=None):
    return make_factory_task(lambda: Echo(deepcopy(observation_space), action_space))


def train_to_end(run, should_resume=False):
    unit_count = 0
    while run.stage != "finished":
        run.advance(1)
        if should_resume and (unit_count := unit_count + 1) % 7 == 0:
            run = resume_run(save_run(run))[0]
    return run.serialise_actor()


def assert_run_resumes_and_exports(game, overrides):
    settings = resolve_run_settings(SMALL_SETTINGS | overrides | {"game": game.name})
    actor_bytes = train_to_end(Trainer(settings))
    assert train_to_end(Trainer(settings), should_resume=True) == actor_bytes
    actor = read_actor(actor_bytes)
    assert write_model(actor) == actor_bytes

    onnxruntime = pytest.importorskip("onnxruntime")
    compact_bytes = b"".join(sample_observations(game, 3 * actor.frames))
    onnx_inputs = {
        "observation": dense_view(actor.architecture.layout, compact_bytes).reshape(3, -1)
    }
    state = None
    if actor.recurrent:
        state = np.random.default_rng(0).uniform(-1, 1, (actor.architecture.memory, 3))
        onnx_inputs["state"] = state.T.astype("f4")
    logits = onnxruntime.InferenceSession(write_onnx(actor)).run(["logits"], onnx_inputs)[0]
    expected = ActorPolicy(actor).forward(compact_bytes, state)[0][: len(game.actions)].T
    np.testing.assert_allclose(logits, expected, atol=1e-5, rtol=1e-4)
    return actor


@pytest.mark.parametrize(
    ("observation_space", "action_space", "overrides"), SPACE_CASES.values(), ids=SPACE_CASES
)
def test_task_resumes_exactly_and_exports(observation_space, action_space, overrides, monkeypatch):
    # Every resume repeats the normaliser's calibration, which would dominate the test's duration.
    monkeypatch.setattr("lab.training.normaliser._CALIBRATION_DECISIONS", 50)
    with GAMES.register_temporarily(task := make_echo_task(observation_space, action_space)):
        assert_run_resumes_and_exports(task, overrides)


@pytest.mark.parametrize("overrides", SKYLINE_CASES.values(), ids=SKYLINE_CASES)
def test_skyline_resumes_exactly_and_exports(game, overrides):
    actor = assert_run_resumes_and_exports(game, overrides)
    assert actor.kind == ("mlp" if overrides.get("network") == "mlp" else "cnn")
    assert resolve_run_settings({}, actor).build_architecture(game.layout) == actor.architecture


def test_dense_view_equals_gymnasium_flatten_without_text():
    task, numeric_space = (
        make_echo_task(MIXED),
        spaces.Dict({key: space for key, space in MIXED.items() if key != "mission"}),
    )
    for compact_bytes in sample_observations(task, 5):
        np.testing.assert_allclose(
            dense_view(task.layout, compact_bytes)[0],
            spaces.flatten(numeric_space, compact_bytes.original),
        )
    with GAMES.register_temporarily(task):
        events = Trainer(resolve_run_settings(SMALL_SETTINGS | {"game": task.name})).history.events
    assert "ignored: mission" in events[0]["text"]


def test_exported_actor_includes_observation_normalisation():
    with GAMES.register_temporarily(task := make_echo_task(MIXED)):
        run = Trainer(resolve_run_settings(SMALL_SETTINGS | {"game": task.name, "frames": 1}))
        actor, raw_observations = read_actor(train_to_end(run)), list(sample_observations(task, 4))
        network = run.learner.network
        expected = network.forward(
            network.encoder.encode(
                b"".join(map(run.normaliser.normalise_observation, raw_observations))
            )
        )[0]
    np.testing.assert_allclose(
        ActorPolicy(actor).compute_logits(b"".join(raw_observations)), expected, atol=1e-5
    )


@pytest.mark.parametrize("channels_first", [False, True])
def test_image_task_is_learned_and_reports_clear_rate(tmp_path, channels_first):
    shape = (3, 12, 12) if channels_first else (12, 12, 3)
    report = api.train(lambda: Spot(shape, channels_first), tmp_path, decisions=8000)
    result = report["results"][-1]
    assert result["clears"] == round(200 * result["return"]) > 190
    assert f"success in {result['clears']} of 200 episodes" in report["verdict"]
    assert "| clears | clear rate | interval |" in (tmp_path / "report.md").read_text()


def test_continuous_actions_are_learned_and_stored_unclipped(tmp_path):
    report = api.train(Aim, tmp_path, decisions=12_000, horizon=32, learning_rate=0.005)
    assert report["results"][-1]["return"] > -0.1
    assert "success" not in report["verdict"]
    with GAMES.register_temporarily(task := make_factory_task(Aim)):
        run = Trainer(resolve_run_settings({"game": task.name}))
        while run.iteration < 1:
            run.advance(256)
        assert run.learner.state.first_shard.shuffled_batch.actions.max() > 300


@pytest.mark.parametrize("learner", ["dqn", "ga", "neat", "jerk"])
def test_discrete_learner_rejects_continuous_actions(tmp_path, learner):
    with pytest.raises(
        LabError, match=r"needs discrete actions, and gym:factory\.Aim has continuous"
    ):
        api.train(Aim, tmp_path, learner=learner)


@pytest.mark.parametrize("learner", ["ga", "neat"])
def test_evolution_flattens_image_observations(tmp_path, learner):
    report = api.train(Spot, tmp_path, learner=learner, decisions=200, validation_levels=2)
    assert 0 < report["results"][-1]["clears"] < 200


@pytest.mark.parametrize("overrides", [{}, {"learner": "dqn"}, {"network": "mlp"}])
@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(500),
        spaces.Box(0, 1, (10_000,)),
        spaces.Box(0, 255, (210, 160, 3), np.uint8),
    ],
)
def test_defaults_accept_large_observations(space, overrides):
    with GAMES.register_temporarily(task := make_echo_task(space)):
        assert (
            Trainer(resolve_run_settings({"game": task.name, "normalise": False} | overrides)).stage
            == "training"
        )


def test_towertamers_preset_has_published_architecture(game):
    architecture = resolve_run_settings({"recipe": "towertamers"}).build_architecture(game.layout)
    assert [*architecture.feature_map_shapes[::4], architecture.hidden] == [
        (4, 84, 84, 3),
        (1, 5, 5, 64),
        (1024,),
    ]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"game": "flappy", "network": "cnn"}, "requires an image or a tile"),
        ({"game": "flappy", "observation": "pixels"}, "no image observation"),
        ({"observation": "pixels", "picture_size": 60}, "48 or 84"),
        ({"network": "cnn", "convolutions": "8x13s1"}, "do not fit a grid of 12 × 12"),
        ({"network": "cnn", "convolutions": "lots"}, "such as 32x8s4"),
        ({"convolutions": "8x3s1"}, "only if network is cnn"),
        ({"game": "gym:Pendulum-v1", "sticky": 0.2}, "sticky needs discrete actions"),
    ],
)
def test_incompatible_settings_are_rejected_with_cause(overrides, message):
    with pytest.raises(LabError, match=message):
        Trainer(resolve_run_settings(overrides))
