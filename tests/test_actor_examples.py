"""The manual's standalone actors choose the lab's actions. `make verify` runs the PyTorch one."""

import json
import subprocess
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from safetensors.numpy import save_file

from lab import api
from lab.errors import LabError
from lab.formats.model_files import read_model_bytes
from tests.actor_examples import (
    ACTOR_PATH,
    compute_actions,
    make_supported_actors,
    make_unsupported_actors,
    record_lab_episode,
)
from tests.examples import read_examples, run_example
from tests.test_manual import ROOT, extract_code_blocks

NUMPY_EXAMPLE, EPISODE_EXAMPLE, TORCH_EXAMPLE = read_examples("actors.md")
[JS_EXAMPLE] = extract_code_blocks(ROOT / "docs" / "actors.md", "js")
JS_DRIVER = """
let action, state;
const observations = JSON.parse(readFileSync(0));
console.log(JSON.stringify(observations.map((x) => ([action, state] = act(x, state))[0])));
"""
SUPPORTED_ACTORS, UNSUPPORTED_ACTORS = make_supported_actors(), make_unsupported_actors()


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_javascript(observations):
    Path("example.mjs").write_text(JS_EXAMPLE + JS_DRIVER)
    input_json = json.dumps(np.array(observations).tolist())
    return subprocess.run(["node", "example.mjs"], input=input_json, capture_output=True, text=True)


def test_examples_have_at_most_20_lines():
    assert max(code.count("\n") for code in (NUMPY_EXAMPLE, TORCH_EXAMPLE, JS_EXAMPLE)) <= 20


@pytest.mark.parametrize("name", SUPPORTED_ACTORS)
def test_examples_match_lab_actions(name):
    ACTOR_PATH.write_bytes(SUPPORTED_ACTORS[name])
    observations, expected_actions = record_lab_episode()
    numpy_actions = compute_actions(run_example(NUMPY_EXAMPLE)["act"], observations)
    np.testing.assert_allclose(numpy_actions, expected_actions, atol=1e-5)
    js_actions = json.loads(run_javascript(observations).stdout)
    np.testing.assert_allclose(js_actions, expected_actions, atol=1e-5)


@pytest.mark.parametrize("name", UNSUPPORTED_ACTORS)
def test_examples_reject_unsupported_actor(name):
    ACTOR_PATH.write_bytes(UNSUPPORTED_ACTORS[name])
    with pytest.raises(AssertionError, match="Unsupported"):
        run_example(NUMPY_EXAMPLE)
    assert "Error: Unsupported actor" in run_javascript([]).stderr


def test_javascript_example_rejects_wrong_observation_size():
    ACTOR_PATH.write_bytes(read_model_bytes("robust"))
    assert "Error: Unsupported input size 4" in run_javascript([[0] * 4]).stderr


def test_champion_clears_level_in_numpy_example():
    ACTOR_PATH.write_bytes(read_model_bytes("champion"))
    assert run_example(NUMPY_EXAMPLE + EPISODE_EXAMPLE)["info"]["is_success"]


def test_state_dict_is_rejected_with_pointer_to_save_actor():
    state_dict = {"0.weight": np.zeros((8, 443), "f4"), "0.bias": np.zeros(8, "f4")}
    save_file(state_dict, "plain.safetensors")
    save_file(state_dict, "tagged.safetensors", {"format": "pt"})
    with ZipFile("weights.pt", "w") as archive:
        archive.writestr("weights/data.pkl", b"\x80\x02}.")
    Path("legacy.pth").write_bytes(b"\x80\x02}.")
    for path in ("plain.safetensors", "tagged.safetensors", "weights.pt", "legacy.pth"):
        for open_model in (api.load, api.evaluate):
            with pytest.raises(LabError, match=r"api\.save_actor"):
                open_model(path)
    with pytest.raises(LabError, match="layers is a state_dict"):
        api.save_actor(state_dict, "out.safetensors")
