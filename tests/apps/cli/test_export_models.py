"""Tests `skyline export --model`, and the replay files of the embedded player."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest

from lab import api
from lab.apps.server.export import read_named_models
from lab.apps.worker import replays
from lab.evaluation.suites import build_evaluation_settings
from lab.formats.model_files import read_model_bytes
from lab.games.catalogue import GAMES
from lab.games.skyline.playthrough import POSE_FIELDS
from tests.actor_examples import FIXTURES, make_random_actor
from tests.examples import make_example_game

SHORT_PROTOCOL = {"wide": 2, "episodes": 1}


@pytest.fixture(autouse=True)
def shorten_protocol(monkeypatch):
    """Shorten the evaluation of users' models, without leaving its results in the caches."""
    build_replay = replays.build_default_replay

    def build_short_replay(file_bytes, name, use_quick_protocol):
        if use_quick_protocol:
            return build_replay(file_bytes, name, use_quick_protocol)
        settings = build_evaluation_settings(replays.read_model(file_bytes).game, SHORT_PROTOCOL)
        report = replays.Evaluator(file_bytes, settings).run_to_completion()
        return replays.build_replay(file_bytes, name, report)

    monkeypatch.setattr("lab.apps.server.export.build_default_replay", build_short_replay)


def parse_replay(file_bytes):
    return json.loads(gzip.decompress(file_bytes))


def read_replay(name):
    return parse_replay(Path(f"site/models/{name}.bin").read_bytes())


def read_site_metadata():
    return json.loads(re.search(r'id="shipped">(.*?)<', Path("site/index.html").read_text())[1])


def write_model(path, source):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(read_model_bytes(source))


def test_replay_shows_report_episodes_including_failures():
    report = api.evaluate("trap-ppo", difficulty=0.1, **SHORT_PROTOCOL)
    replay = parse_replay(replays.build_replay(read_model_bytes("trap-ppo"), "trap", report))
    assert f"{replay['headline']} {replay['details']}".startswith(report["verdict"])
    rows = {(row["level"], row["sticky"]): row for row in report["rows"]}
    outcomes = []
    for episode in replay["episodes"]:
        row = rows[episode["level"], episode["sticky"]]
        deltas = np.reshape(episode["trajectory"]["values"]["typed_array"], (-1, len(POSE_FIELDS)))
        outcomes.append(deltas.sum(0)[POSE_FIELDS.index("completed")])
        assert (outcomes[-1], episode["exposure"]) == (row["clears"], row["exposure"])
        assert episode["ending"]["progress"] == row["progress"]
    assert len(outcomes) == 5 * 2 + 8 and set(outcomes) == {0, 1}


def test_replay_omits_last_episodes_to_fit_size_limit(monkeypatch):
    file_bytes, report = read_model_bytes("random"), api.evaluate("random", **SHORT_PROTOCOL)
    all_episodes = parse_replay(replays.build_replay(file_bytes, "random", report))["episodes"]
    monkeypatch.setattr(replays, "MAX_REPLAY_BYTES", 8000)
    replay_file = replays.build_replay(file_bytes, "random", report)
    episodes = parse_replay(replay_file)["episodes"]
    assert len(replay_file) <= 8000 and episodes and episodes == all_episodes[: len(episodes)]


def test_blindfolded_headline_includes_result():
    report = api.evaluate("robust", blindfold="blank", **SHORT_PROTOCOL)
    replay = parse_replay(replays.build_replay(read_model_bytes("robust"), "robust", report))
    assert re.fullmatch(r"Blindfolded: .* of 10 unseen episodes cleared\.", replay["headline"])


def test_export_publishes_every_model_kind(skyline):
    kinds = ("gru", "cnn", "gaussian", "squashed", "neat", "sequence", "script")
    write_model("runs/my.bird/actor.safetensors", "flappy")
    paths = ["runs/my.bird/", *(FIXTURES / f"{kind}.safetensors" for kind in kinds)]
    status, output = skyline("export site", *(f"--model={path}" for path in paths))
    assert status == 0 and "embed.html?model=my.bird" in output
    metadata = read_site_metadata()
    for name, path in zip(("my.bird", *kinds), paths, strict=True):
        assert Path(f"site/models/{name}.safetensors").read_bytes() == read_model_bytes(str(path))
        assert metadata[name]["published"] and "evaluate" in metadata[name]["capabilities"]
        replay = read_replay(name)
        assert len(replay["episodes"]) >= 5 and replay["runs_in_browser"]


def test_export_replaces_only_earlier_export(skyline):
    write_model("mine.safetensors", "hold-right")
    assert skyline("export site")[0] == skyline("export site --model mine.safetensors")[0] == 0
    assert "mine" in read_site_metadata()
    Path("site/embed.html").write_text("edited")
    status, output = skyline("export site")
    assert status == 1 and "embed.html cannot be overwritten" in output
    assert "mine" in read_site_metadata()


@pytest.mark.parametrize("path", ["b/mine.safetensors", "b/MINE.safetensors", "Robust.safetensors"])
def test_export_rejects_name_clash_before_writing(skyline, path):
    write_model("a/mine/actor.safetensors", "random")
    write_model(path, "hold-right")
    status, output = skyline("export site --model a/mine --model", path)
    assert status == 1 and "would both be named" in output and not Path("site").exists()


@pytest.mark.parametrize(
    ("stem", "expected_name"),
    [
        ("Zoë #1 100%", "Zoë #1 100%"),
        ("lr=0.1,<b>", "lr=0.1--b-"),
        *((stem, f"model-{stem}") for stem in ("live", "file-a", "__proto__", ".a", "f" * 32)),
    ],
)
def test_model_name_is_adjusted_only_where_necessary(stem, expected_name):
    write_model(path := f"{stem}.safetensors", "random")
    assert list(read_named_models([path, path])) == [expected_name]


@pytest.mark.usefixtures("short_final_evaluation")
def test_plugin_model_is_published_without_running_in_browser(skyline):
    Path("plugin.py").write_text("def observe(observation):\n    return observation[:-1]\n")
    api.train("skyline", "mine", decisions=256, validation_levels=1, imports=["plugin.py"])
    status, output = skyline("export site --model mine")
    assert status == 1 and "--import" in output and not Path("site").exists()
    status, output = skyline("--import plugin.py export site --model mine")
    assert status == 0 and "needs custom code" in output
    replay = read_replay("mine")
    assert replay["episodes"] and not replay["runs_in_browser"]
    assert "evaluate" not in read_site_metadata()["mine"]["capabilities"]


def test_game_without_renderer_has_only_verdict():
    file_bytes = make_random_actor("catch", [2, 3], "tanh")
    with GAMES.register_temporarily(make_example_game()):
        replay = parse_replay(replays.build_default_replay(file_bytes, "mine", True))
    assert replay["headline"].startswith("Mean return") and "cannot show" in replay["details"]
    assert not replay["episodes"] and not replay["runs_in_browser"]
