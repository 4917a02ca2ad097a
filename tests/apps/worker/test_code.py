"""The Code view's calls: loading code, validating the sandbox's results, and rendering tasks."""

import json
import shlex

import gymnasium
import numpy as np
import pytest

from lab.apps.cli import main
from lab.apps.worker.code import UserCode
from lab.apps.worker.code_checks import CodeChecks
from lab.apps.worker.compare import Compare
from lab.apps.worker.episodes import replay_actions
from lab.apps.worker.evaluation import EvaluationJobs
from lab.apps.worker.sketches import HEIGHT, SKETCHES, WIDTH
from lab.apps.worker.training import Training
from lab.errors import LabError
from lab.games.catalogue import GAMES
from lab.library.item_formats import validate_any_file
from lab.plugins import CodeError
from lab.training.evaluation_jobs import execute_request

TINY_SETTINGS = "decisions=256 environments=4 horizon=16 levels=5 validation_levels=2"
COUNTER_SOURCE = """
import gymnasium

class Counter(gymnasium.Env):
    metadata = {"render_modes": MODES}
    observation_space = gymnasium.spaces.Box(0, 9, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, seed=None, options=None):
        self.count = 0
        return [7, 0], {}

    def step(self, action):
        self.count += action
        return [7, self.count], action, self.count > 3, False, {}

    def render(self):
        if self.render_mode == "ansi":
            return "\\x1b[41m" + "#" * self.count
        return [[[self.count, 0, 0]] * 3] * 2

gymnasium.register("Counter-v0", Counter, max_episode_steps=9)
"""


def train_checkpoint(text, settings=TINY_SETTINGS):
    with UserCode() as user_code:
        plan, training = user_code.load_code("mine.py", text, "", settings), Training()
        opened_run = training.prepare_and_start(plan["overrides"] | {"game": plan["game"]})
        training.advance_turbo()
        return opened_run["id"], training.export_file("checkpoint")


def test_policy_ignores_training_settings_and_rejects_unknown_ones(capsys):
    source = "def policy(observation): return 'right'"
    with UserCode() as user_code:
        plan = user_code.load_code(
            "mine.py", source, "", "decisions=100000 epochs=2 difficulty=0.1"
        )
        user_code.dry_run(plan)
        assert plan["overrides"] == {"difficulty": "0.1"}
        assert "do not apply: decisions, epochs" in capsys.readouterr().out
        with pytest.raises(LabError, match="dificulty"):
            user_code.dry_run(user_code.load_code("mine.py", source, "", "dificulty=0.1"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def rewards(step): return 1.0", "Did you mean reward"),
        ("def reward(step): return 1.0\ndef obsreve(x): return x", "Did you mean observe"),
        ("def compute_bonus(step): return 1.0", "mine.py"),
        (
            COUNTER_SOURCE.replace("gymnasium.register", "#").replace("MODES", "[]"),
            "not registered",
        ),
    ],
)
def test_code_that_would_have_no_effect_is_rejected(source, message):
    with UserCode() as user_code, pytest.raises(CodeError, match=message):
        user_code.load_code("mine.py", source, "", "")


def test_run_with_pending_evaluations_continues_with_corrected_observe():
    settings = "decisions=4096 environments=4 horizon=16 evaluate_every=1"
    training = Training()
    with UserCode() as user_code:
        plan = user_code.load_code(
            "mine.py", "def observe(x): return x[:2]", "gym:CartPole-v1", settings
        )
        training.prepare_and_start(plan["overrides"] | {"game": plan["game"]})
        while not training.advance_turbo()["done"]:
            pass
        checkpoint = training.export_file("checkpoint")
    with UserCode() as user_code:
        user_code.load_code("mine.py", "def observe(x): return x[2:]", "gym:CartPole-v1", settings)
        assert "mine.py has changed" in training.open_run(checkpoint, "The run")["warning"]
        assert execute_request(training.get_next_request()["request"])["kind"] == "held-out"


def test_auto_game_is_registered_variant_of_built_in_task():
    entry_point = "gymnasium.envs.toy_text:FrozenLakeEnv"
    source = f"import gymnasium\ngymnasium.register('Lake-v0', {entry_point!r})"
    with UserCode() as user_code:
        assert user_code.load_code("mine.py", source, "", "")["game"] == "gym:Lake-v0"


@pytest.mark.parametrize(
    ("source", "game", "settings", "expected"),
    [
        (
            f"MODES = []{COUNTER_SOURCE}",
            "",
            "decisions=64 validation_levels=1 sampled=true pin=0 label='a b'",
            "train --game gym:Counter-v0 --decisions 64 --validation-levels 1 --sampled --no-pin "
            "--label 'a b' --out runs/mine",
        ),
        (
            "def policy(observation): return 0",
            "flappy",
            "decisions=100000 wide=0",
            "eval mine.py --game flappy --wide 0",
        ),
    ],
)
@pytest.mark.usefixtures("short_final_evaluation")
def test_download_command_runs_in_terminal(tmp_path, monkeypatch, source, game, settings, expected):
    command = CodeChecks().format_command("mine.py", source, game, settings)
    assert command == f"skyline --import mine.py {expected}"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "gymnasium.envs.registration.registry", registry := dict(gymnasium.registry)
    )
    monkeypatch.setattr("gymnasium.registry", registry)
    (tmp_path / "mine.py").write_text(source)
    assert main(shlex.split(command)[1:]) == 0


@pytest.mark.parametrize(
    ("text", "needs_code"),
    [
        ("def reward(step): return 1.0", False),
        ("def observe(seen): return seen[-11:]", True),
        ("def policy(seen): return 'right'", True),
        (f"MODES = []{COUNTER_SOURCE}", True),
    ],
)
def test_plan_reports_whether_playing_needs_code(text, needs_code):
    with UserCode() as user_code:
        assert user_code.load_code("mine.py", text, "", "seed=2")["needs_code"] == needs_code


@pytest.mark.parametrize(
    "text",
    [
        "\ndef reward(step): return step.nothing",
        "\ndef policy_loss(batch): return batch.nothing",
        "\ndef policy(seen): return seen.nothing",
        "\ndef reward(step) return 1",
    ],
)
def test_dry_run_reports_line_of_error(text):
    with UserCode() as user_code, pytest.raises(CodeError) as raised:
        user_code.dry_run(user_code.load_code("mine.py", text, "", ""))
    assert raised.value.line == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [("seed", "name=value"), ("seed='1", "cannot be read"), ("sed=1", "sed")],
)
def test_invalid_settings_are_rejected(settings, message):
    with UserCode() as user_code, pytest.raises(LabError, match=message):
        user_code.load_code("mine.py", "", "", settings)


def test_stored_code_is_reopened_validated_and_diffed():
    sources = [f"def observe(seen):\n    return seen[{start}:]\n" for start in (-11, -4)]
    runs = [train_checkpoint(text) for text in sources]
    (run_id, checkpoint), code_checks, compare_service = runs[0], CodeChecks(), Compare()
    stored_code = code_checks.read_stored_code(checkpoint, "It")
    assert stored_code["text"] == sources[0] and set(TINY_SETTINGS.split()) <= set(
        stored_code["settings"].split()
    )
    with UserCode() as user_code:
        plan = user_code.load_code(
            *(stored_code[key] for key in ("name", "text", "game", "settings"))
        )
    assert plan["overrides"]["horizon"] == "16"
    metadata = validate_any_file(checkpoint, "It").metadata
    assert (metadata["code"], metadata["needs_code"]) == ("mine.py", True)

    code_checks.validate_checkpoint(checkpoint, run_id, sources[0])
    for mismatched_arguments in ((runs[1][0], sources[0]), (run_id, sources[1])):
        with pytest.raises(LabError, match="does not match this run and its code"):
            code_checks.validate_checkpoint(checkpoint, *mismatched_arguments)

    for _, file_bytes in runs:
        compare_service.add_run("A run", file_bytes)
    [difference] = compare_service.compare_runs([run[0] for run in runs])["code"]
    assert difference["lines"][-2:] == ["-    return seen[-11:]", "+    return seen[-4:]"]


def test_invalid_sandbox_report_is_rejected():
    jobs = EvaluationJobs()
    with UserCode() as user_code:
        user_code.load_code("mine.py", "def policy(seen): return 0", "flappy", "")
        job_id = jobs.evaluate(b"", "It", {"wide": "0"}, [])
        while not (report_json := jobs.advance_job(job_id)["result"]):
            pass
    CodeChecks().validate_result("evaluate", report_json)
    report = json.loads(report_json)
    oversized_rows = [report["rows"][0] | {"episodes": 10**9}, *report["rows"][1:]]
    for change in ({"rows": oversized_rows}, {"suites": []}, {"verdict": None}, {"report": 1}):
        with pytest.raises(LabError, match="invalid result"):
            CodeChecks().validate_result("evaluate", json.dumps(report | change))


@pytest.mark.parametrize("actions", [b"", b"\x63" * 500])
def test_incomplete_action_sequence_is_rejected(actions):
    with pytest.raises(LabError, match="end before the episode"):
        EvaluationJobs().play_actions("flappy", {"level": "held-out-0"}, actions)


def render_scene(modes):
    with UserCode() as user_code:
        game = GAMES[
            user_code.load_code("mine.py", f"MODES = {modes}{COUNTER_SOURCE}", "", "")["game"]
        ]
        return replay_actions(game.generate("training", 0, 0, ""), b"\1\0\1")["scene"]


def test_custom_task_renders_as_pixels_text_or_plot():
    pixel_scene, text_scene, plot_scene = map(render_scene, (["ansi", "rgb_array"], ["ansi"], []))
    assert (pixel_scene["width"], pixel_scene["height"], pixel_scene["pixels"][::18]) == (
        3,
        2,
        b"\0\1\1\2",
    )
    assert text_scene["texts"] == ["", "#", "#", "##"]
    assert plot_scene["texts"] == ["[0] 7 to 7", "[1] 0 to 2"]
    assert list(plot_scene["frame_values"][1::2]) == [0, 0.5, 0.5, 1] and list(
        plot_scene["returns"]
    ) == [0, 1, 1, 2]


@pytest.mark.parametrize("game", SKETCHES)
def test_classic_task_replay_matches_reported_return(game):
    training, jobs = Training(), EvaluationJobs()
    training.prepare_and_start(
        {"game": game, "decisions": "512", "environments": "2", "validation_levels": "1"}
    )
    while not training.advance_turbo()["done"]:
        pass
    scene = jobs.replay_episode(training.get_new_episode())["scene"]
    strokes = np.array([*scene["static_strokes"], *scene["frame_values"]]).reshape(-1, 7)
    assert len(scene["returns"]) > 1 and strokes[:, :4].min() > 0
    assert strokes[:, [0, 2]].max() < WIDTH and strokes[:, [1, 3]].max() < HEIGHT

    actor = training.export_file("actor")
    job_id = jobs.evaluate(actor, "It", {"wide": "0", "sticky": "0", "episodes": "1"}, [])
    while not (report_json := jobs.advance_job(job_id)["result"]):
        pass
    report = json.loads(report_json)
    episode = {"hash": report["model"]["hash"], "settings": report["settings"], "sticky": 0}
    level = {key: report["suites"][-1]["levels"][0][key] for key in ("name", "text")}
    replayed_scene = jobs.replay_report_episode(actor, episode | {"level": level, "number": 0})[
        "scene"
    ]
    assert replayed_scene["returns"][-1] == pytest.approx(report["rows"][0]["return"], rel=1e-5)


def test_slow_network_estimate_scales_with_budget():
    def estimate_seconds(**overrides):
        training = Training()
        training.prepare_run(
            {"overrides": {"levels": "20", **overrides}, "demos": [], "levels": []}
        )
        while not (estimate := training.estimate_time())["done"]:
            pass
        return estimate["seconds"]

    assert estimate_seconds() is None
    short_seconds, long_seconds = (
        estimate_seconds(network="cnn", decisions=budget) for budget in ("100000", "100000000")
    )
    assert 100 < long_seconds / short_seconds < 10_000
