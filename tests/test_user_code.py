"""Tests plugins and hooks through the command line and the Python API."""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import autograd.numpy as anp
import numpy as np
import pytest
from safetensors.numpy import load_file

from lab import api, plugins
from lab.apps.cli import main
from lab.formats.model_types import read_stored_model
from lab.learners.catalogue import METHODS
from lab.learners.ppo.config import PpoSettings
from lab.settings import setting
from lab.training.checkpoints import read_record, resume_run, save_run
from lab.training.config import resolve_run_settings
from lab.training.run_directory import read_checkpoint_file
from lab.training.trainer import Trainer
from tests.games.tasks import Spot

SMALL_SETTINGS = {"decisions": 1024, "environments": 8, "levels": 5, "validation_levels": 2}
SMALL_FLAGS = [
    word
    for key, value in SMALL_SETTINGS.items()
    for word in (f"--{key.replace('_', '-')}", str(value))
]
QUICK_EVAL = ["--wide", "2", "--episodes", "1"]
TASK_SOURCE = """
from dataclasses import replace

import gymnasium

from lab.learners.catalogue import METHODS
from tests.games.tasks import Spot

gymnasium.register("Spot-v0", Spot)
METHODS["mine"] = replace(METHODS["ppo"], title="Mine")
"""


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with patch.dict(METHODS):
        yield
    sys.modules.pop("mine", None)


def train_run(reload=False, settings=None, **hooks):
    with plugins.use_plugins([], **hooks):
        run = Trainer(resolve_run_settings(SMALL_SETTINGS | (settings or {})))
        while run.stage != "finished":
            run.advance(200)
            run = resume_run(save_run(run))[0] if reload else run
    return run


def get_weights(run):
    return np.concatenate(
        [array.ravel() for layer in run.learner.model().layers for array in layer]
    )


def get_last_metrics(run):
    return run.history.metrics.read_rows()[-1]


def compute_clipped_loss(batch):
    ratio, clip = batch.ratio, batch.settings.clip
    surrogate = anp.minimum(
        ratio * batch.advantages, anp.clip(ratio, 1 - clip, 1 + clip) * batch.advantages
    )
    return -surrogate - batch.settings.entropy_weight * batch.entropy


def test_identity_hooks_leave_weights_unchanged():
    plain_run, hooked_run = (
        train_run(),
        train_run(reward=lambda step: step.reward, observe=lambda observation: observation),
    )
    assert (get_weights(hooked_run) == get_weights(plain_run)).all()
    assert (
        get_last_metrics(hooked_run)["own_return"]
        == get_last_metrics(hooked_run)["return"]
        == get_last_metrics(plain_run)["return"]
    )


@pytest.mark.parametrize("game", ["skyline", "gym:Pendulum-v1"])
@pytest.mark.parametrize(
    "loss", [compute_clipped_loss, lambda batch: anp.mean(compute_clipped_loss(batch))]
)
def test_clipped_loss_hook_matches_built_in_ppo(game, loss):
    settings = {"game": game, "decisions": 256, "block": 64}
    plain_run, hooked_run = (
        train_run(settings=settings),
        train_run(settings=settings, policy_loss=loss),
    )
    np.testing.assert_allclose(get_weights(hooked_run), get_weights(plain_run), atol=2e-4)
    assert get_last_metrics(hooked_run)["loss"] == pytest.approx(
        get_last_metrics(plain_run)["loss"], 1e-3
    )


def test_reward_hook_receives_transition_fields():
    steps = []
    train_run(settings={"lives": 3}, reward=lambda step: steps.append((step, step.cleared)) or 0)
    assert any(step.died for step, _ in steps)
    for step, cleared in steps:
        assert sum(step.terms) == pytest.approx(step.reward)
        assert (step.terms.death, step.terms.goal) == (-2 * step.died, 20 * cleared)
        assert step.died or cleared or step.state.t == step.before.t + 4
        assert step.observation[432] == step.state.vx / 32
        assert (step.action == 5) == (step.action_name == "right + jump")


@pytest.mark.parametrize("learner", ["ppo", "dqn", "ga"])
def test_learner_uses_hook_reward_and_resumes_exactly(learner):
    hooks = {"reward": lambda step: -1.0, "observe": lambda observation: observation[-11:]}
    settings = {"learner": learner} | {"ga": {"population": 4, "parents": 2}}.get(learner, {})
    run = train_run(settings=settings, **hooks)
    assert (get_weights(train_run(True, settings, **hooks)) == get_weights(run)).all()
    assert get_last_metrics(run)["own_return"] < -5 < get_last_metrics(run)["return"]
    assert run.learner.model().layers[0][0].shape[1] == 11


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        (
            {"reward": lambda step: step.state.height},
            r"reward failed in test_user_code.py, line \d+",
        ),
        ({"reward": lambda step: None}, "one finite number, not None"),
        ({"reward": lambda step: float("nan")}, "one finite number"),
        ({"observe": lambda observation: "tiles"}, "observe must return"),
        (
            {"observe": lambda observation: observation[: 1 + int(observation[436])]},
            "size and dtype must be constant",
        ),
        ({"policy_loss": lambda batch: np.array(batch.log_prob, float)}, "autograd.numpy"),
        ({"policy_loss": lambda batch: 1.0}, "depends on batch.log_prob"),
        ({"policy_loss": lambda batch: batch.log_prob[:2]}, "one for each sample"),
        (
            {"policy_loss": compute_clipped_loss, "settings": {"learner": "dqn"}},
            "DQN has no policy loss",
        ),
        ({"reward": 3}, "must be a function"),
    ],
)
def test_error_names_faulty_hook(hooks, message):
    with pytest.raises(api.LabError, match=message):
        train_run(**hooks)


@pytest.mark.usefixtures("short_final_evaluation")
def test_run_resumes_after_failing_hook_is_fixed(capsys):
    hook_template = "def reward(step):\r\n    return step.reward + 1 / ({} - step.state.t)\r\n"
    Path("mine.py").write_bytes(b"\xef\xbb\xbf" + hook_template.format(120).encode())
    assert main(["--import", "mine.py", "train", "--out", "run", *SMALL_FLAGS]) == 1
    assert "reward failed in mine.py, line 2 (return step.reward" in capsys.readouterr().err
    assert main(["train", "--resume", "run"]) == 1
    assert "skyline --import mine.py" in capsys.readouterr().err

    Path("mine.py").write_text(fixed_source := hook_template.format(0.5).replace("\r", ""))
    assert main(["--import", "mine", "train", "--resume", "run"]) == 0
    assert "mine.py has changed" in capsys.readouterr().out
    assert read_record(read_checkpoint_file(Path("run"))).code[0]["text"] == fixed_source
    assert main(["eval", "run", *QUICK_EVAL]) == 0  # Evaluation does not need the reward hook.


@pytest.mark.usefixtures("short_final_evaluation")
def test_model_with_observe_hook_requires_its_plugin(capsys):
    Path("mine.py").write_text("def observe(seen):\n    return seen[-11:]\n")
    Path("other.py").write_text("def observe(seen):\n    return -seen[-11:]\n")
    api.train(out="run", imports="mine.py", **SMALL_SETTINGS)
    assert load_file("run/actor.safetensors")["layers.0.weight"].shape == (48, 11)
    for imports in ([], ["--import", "other.py"]):
        assert main([*imports, "eval", "run"]) == 1
        assert "observe hook of mine.py. Load that code" in capsys.readouterr().err
    assert (
        main(["--import=other.py", "--import=mine.py", "eval", "run", "robust", *QUICK_EVAL]) == 0
    )
    assert main(["--import", "mine.py", "render", "run", "--out", "a.gif", "--seconds", "0.2"]) == 0
    assert api.load("run", imports="mine.py").predict(np.zeros(443)) in range(8)
    assert read_stored_model(Path("run/actor.safetensors").read_bytes()).decisions == 1024


@pytest.mark.usefixtures("short_final_evaluation")
def test_run_of_plugin_task_and_learner_is_readable_without_plugin(capsys):
    gymnasium = pytest.importorskip("gymnasium")
    Path("mine.py").write_text(TASK_SOURCE)
    flags = ["--game", "gym:Spot-v0", "--learner", "mine", "--decisions", "500", "--out", "run"]
    assert main(["--import", "mine.py", "train", *flags]) == 0
    assert main(["--import", "mine.py", "onnx", "run", "--out", "a.onnx"]) == 0
    del METHODS["mine"], gymnasium.registry["Spot-v0"], sys.modules["mine"]
    plugins.load_source("empty.py", "")

    assert read_record(read_checkpoint_file(Path("run"))).settings["network"] == "cnn"
    for command in (["eval", "run"], ["train", "--resume", "run"]):
        assert main(command) == 1
        assert "skyline --import mine.py" in capsys.readouterr().err


@pytest.mark.usefixtures("short_final_evaluation")
def test_opening_run_never_executes_its_code():
    Path("mine.py").write_text("open('ran', 'a').close()\ndef observe(seen):\n    return seen\n")
    api.train(out="run", imports="mine.py", **SMALL_SETTINGS)
    Path("ran").unlink()
    del sys.modules["mine"]
    assert main(["eval", "run"]) == main(["train", "--resume", "run"]) == 1
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = (\n", "line 1"),
        ("import os\nos.nothing\n", "line 2 (os.nothing)"),
        (None, "no plugin file"),
    ],
)
def test_plugin_load_error_names_cause(capsys, text, message):
    if text:
        Path("mine.py").write_text(text)
    assert main(["--import", "mine.py", "eval", "robust"]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("game", ["skyline", "flappy", "gym:Pendulum-v1"])
def test_derived_learner_inherits_presets_except_redefined_defaults(game):
    @dataclass(frozen=True)
    class CustomSettings(PpoSettings):
        """Mine."""

        clip: float = setting(0.4, "Looser.", 0, 1)

    METHODS["mine"] = replace(METHODS["ppo"], settings=CustomSettings)
    base_settings = resolve_run_settings({"game": game}).to_dict()
    assert resolve_run_settings({"game": game, "learner": "mine"}).to_dict() == base_settings | {
        "learner": "mine",
        "clip": 0.4,
    }


@pytest.mark.parametrize("name", ["reinforce", "a2c", "unclipped"])
def test_example_loss_learns(name):
    # Without a probability ratio, a second epoch makes the policy collapse after it has learnt.
    report = api.train(
        Spot, "run", imports=f"lab.examples.{name}", decisions=16_000, epochs=1, minibatch=128
    )
    assert report["results"][-1]["return"] > 0.8


@pytest.mark.usefixtures("short_final_evaluation")
def test_disabled_hooks_are_recorded_and_not_called():
    Path("mine.py").write_text("def reward(step):\n    return 0\n")
    api.train(out="run", imports=["mine.py"], hooks="none", label="plain", **SMALL_SETTINGS)
    summary = json.loads(Path("run/run.json").read_text())
    assert (summary["settings"]["hooks"], summary["code"][0]["name"]) == ("", "mine.py")
    assert "own_return" not in Path("run/metrics.jsonl").read_text()
