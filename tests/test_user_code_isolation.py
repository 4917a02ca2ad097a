"""User code cannot change the simulator, is identified correctly, and stays private."""

import json
import shutil
import threading
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from lab import api, plugins
from lab.apps.cli import main
from lab.formats.checkpoint import read_checkpoint, write_checkpoint
from lab.games.gymnasium_adapter import make_factory_task
from lab.games.user_spaces import to_user_observation
from lab.library.store import Library
from lab.training.source_code import remove_private_source

pytestmark = pytest.mark.usefixtures("short_final_evaluation", "skip_figure_files")

SETTINGS = {
    "environments": 2,
    "horizon": 8,
    "minibatch": 8,
    "decisions": 32,
    "validation_levels": 1,
}
FIXTURES = Path(__file__).parent / "fixtures"


class CounterEnv(gymnasium.Env):
    """Returns its mutable state as the observation and the info. The reward is `scale` × state."""

    observation_space = gymnasium.spaces.Dict({"count": gymnasium.spaces.Box(0, 9, (1,))})
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, scale=1):
        self.scale = scale

    def reset(self, *, seed=None, options=None):
        self.state = {"count": np.zeros(1, np.float32)}
        return self.state, {}

    def step(self, action):
        count = self.state["count"]
        count += 1
        return self.state, self.scale * float(count[0]), count[0] >= 3, False, self.state


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gymnasium.register("Counter-v0", CounterEnv)
    yield
    del gymnasium.registry["Counter-v0"]


def train(output_directory, game="gym:Counter-v0", **kwargs):
    return api.train(game, output_directory, **SETTINGS | kwargs)


def count_seeds_per_variant(runs, **kwargs):
    variants = [run["variant"] for run in api.report(runs, "report", wide=2, **kwargs)["runs"]]
    return sorted(map(variants.count, set(variants)))


def make_observe(offset, lock=None):
    def observe(observation):
        # No episode reaches 100, so a sample of outputs cannot reveal the offset.
        count = observation["count"]
        return count + offset * (count > 100) * (lock is None or not lock.locked())

    return observe


def test_hooks_and_policies_cannot_modify_simulator_state():
    def observe(observation):
        observation["count"] += 5
        return observation["count"]

    def reward(step):
        step.observation["count"] += 5
        step.info["count"] += 5
        rewards.add(step.reward)
        return step.reward

    rewards = set()
    training_report = train("run", observe=observe, reward=reward)
    evaluation_report = api.evaluate(
        lambda observation: int(observe(observation)[0] > 0), CounterEnv
    )
    assert rewards == {1, 2, 3}
    assert {row["return"] for row in training_report["results"] + evaluation_report["results"]} == {
        6
    }


def test_observation_is_unaffected_by_reused_buffer():
    game = make_factory_task(CounterEnv)
    environment = game.environment(game.limits)
    first_observation = environment.reset(game.generate("training", 0, 0, ""))
    environment.step(0)
    assert to_user_observation(game, first_observation)["count"] == [0]


def test_report_pools_only_identical_hooks():
    for seed, weights in enumerate(([1], [1], [2])):
        train(f"run{seed}", seed=seed, reward=lambda step, weights=weights: weights[0])
    assert count_seeds_per_variant(["run0", "run1", "run2"]) == [1, 2]


def test_report_separates_hooks_that_cannot_be_compared():
    observe = make_observe(1, threading.Lock())
    for seed in range(2):
        train(f"run{seed}", seed=seed, observe=observe)
    study = api.report(["run0", "run1"], "report", wide=2, observe=observe)
    assert len({run["variant"] for run in study["runs"]}) == 2
    assert any("could not be compared" in note for note in study["notes"])
    assert not any("not evaluated again" in note for note in study["notes"])


def test_report_pools_only_identical_factories():
    for seed, scale in enumerate((1, 1, 2)):
        train(f"run{seed}", partial(CounterEnv, scale), seed=seed)
    assert count_seeds_per_variant(["run0", "run1", "run2"]) == [1, 2]


def test_resume_rejects_different_factory():
    train("run", lambda: CounterEnv(2))
    for factory in (CounterEnv, lambda: gymnasium.wrappers.TimeLimit(CounterEnv(2), 2)):
        with pytest.raises(api.LabError, match="different factory"):
            api.resume("run", factory, decisions=64)
    for decisions, factory in ((64, lambda: CounterEnv(2)), (96, partial(CounterEnv, scale=2))):
        assert api.resume("run", factory, decisions=decisions)["model"]["decisions"] == decisions


def test_model_rejects_edited_observe_function():
    train("run", observe=make_observe(1))
    assert api.evaluate("run", observe=make_observe(1), wide=1)["results"]
    loaders = api.evaluate, api.load, api.resume, partial(api.onnx, out="actor.onnx")
    for load in loaders:
        with pytest.raises(api.LabError, match="different observe hook"):
            load("run", observe=make_observe(2))


def test_onnx_export_rejects_edited_observe_function():
    pytest.importorskip("onnxruntime")
    train("run", observe=make_observe(1))
    api.onnx("run", "actor.onnx", observe=make_observe(1))
    assert api.evaluate("actor.onnx", observe=make_observe(1), wide=1)["results"]
    with pytest.raises(api.LabError, match="different observe hook"):
        api.evaluate("actor.onnx", observe=make_observe(2))


def test_model_accepts_plugin_edit_outside_observe(capsys):
    source = "SCALE = 1\ndef observe(observation):\n    return SCALE * observation['count']\n"
    Path("eyes.py").write_text(source)
    train("run", imports="eyes.py")
    command = ["--import", "eyes.py", "eval", "run", "--wide", "1"]
    Path("eyes.py").write_text(f"def reward(step):\n    return 0\n{source}")
    assert main(command) == 0
    Path("eyes.py").write_text(source.replace("1", "-1"))
    assert main(command) == 1
    assert "eyes.py has changed" in capsys.readouterr().err


def test_training_resumes_with_corrected_observe_hook():
    train("run", observe=make_observe(1))
    api.resume("run", observe=make_observe(2), decisions=64)
    assert "has changed" in Path("run/run.json").read_text()
    assert api.evaluate("run", observe=make_observe(2), wide=1)["model"]["decisions"] == 64


def test_sweep_retrains_after_imported_file_changes():
    def run_sweep(bonus):
        Path("bonus_module.py").write_text(f"def get_bonus():\n    return {bonus}\n")
        sweep_config = {"seeds": [1], "settings": SETTINGS | {"game": "gym:Counter-v0"}}
        return Path(api.sweep(sweep_config, "runs", imports="mine.py")["runs"][0]["folder"])

    Path("mine.py").write_text(
        "from bonus_module import get_bonus\ndef reward(step):\n    return get_bonus()\n"
    )
    first_directory, second_directory = run_sweep(1), run_sweep(2)
    assert run_sweep(1) == first_directory != second_directory
    last_row = json.loads((second_directory / "metrics.jsonl").read_text().splitlines()[-1])
    assert last_row["own_return"] == 6


def test_plugin_reads_files_beside_itself():
    source = (
        "from pathlib import Path\nimport sibling_module\n"
        "def reward(step):\n"
        "    return Path(__file__).with_name('data.txt').read_text(), sibling_module.NAME\n"
    )
    for name in ("first", "second"):
        Path(name).mkdir()
        Path(name, "mine.py").write_text(source)
        Path(name, "data.txt").write_text(name)
        Path(name, "sibling_module.py").write_text(f"NAME = {name!r}")
        with plugins.use_plugins([plugins.find_plugin(f"{name}/mine.py")]):
            assert plugins.find_hook("reward").function(None) == (name, name)


def test_plugin_without_hook_is_rejected():
    Path("typo.py").write_text("def rewards(step):\n    return 1\n")
    with pytest.raises(api.LabError, match="Did you mean reward"):
        train("run", imports="typo.py")
    assert main(["--import", "typo.py", "train", "--decisions", "1", "--out", "run"]) == 1
    assert not Path("run").exists()


def test_source_leaves_run_directory_only_on_request():
    def read_library_file(*flags):
        assert main(["library", "add", "run", "--data", "library", *flags]) == 0
        library = Library(Path("library"))
        return library.read_file("runs", library.list_items("runs")[0]["id"])[1]

    Path("mine.py").write_text("KEY = 'secret-key'\ndef reward(step):\n    return 1\n")
    train("run", imports="mine.py")
    api.report("run", "report", wide=2)
    api.onnx("run", "report/actor.onnx")
    shutil.copy("run/actor.safetensors", "report")
    Path("report/shared.safetensors").write_bytes(read_library_file())
    for path in [*Path("report").rglob("*.*"), *Path("library").rglob("*.*")]:
        assert b"secret-key" not in path.read_bytes(), path
    assert b"secret-key" in read_library_file("--include-source")


@pytest.mark.parametrize(("system", "is_retained"), [("Emscripten", True), ("Linux", False)])
def test_released_checkpoint_keeps_only_source_from_page(system, is_retained):
    state = read_checkpoint((FIXTURES / "0.3.0/gru-run.safetensors").read_bytes())
    checkpoint = write_checkpoint(state | {"origin": f"Skyline Lab on {system} wasm32"})
    assert (b"def own_reward" in remove_private_source(checkpoint, "The run")) == is_retained
